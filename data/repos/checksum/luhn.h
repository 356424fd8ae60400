#ifndef LUHN_H
#define LUHN_H

#include <stdbool.h>

bool luhn_is_valid(const char *digits);

#endif
