#include "luhn.h"

#include <ctype.h>
#include <string.h>

/* Whether the last digit is the right check digit for the others. */
bool luhn_is_valid(const char *digits)
{
    size_t length = strlen(digits);
    int sum = 0;

    for (size_t place = 0; place < length; place++) {
        unsigned char digit = digits[length - 1 - place];
        if (!isdigit(digit))
            return false;
        int value = (digit - '0') << (place % 2);
        sum = (sum + (value > 9 ? value - 9 : value)) % 10;
    }
    return length > 1 && sum == 0;
}
