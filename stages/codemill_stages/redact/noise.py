"""Measures how random a text looks, from its pairs of neighbouring bytes.

A pair's weight is roughly the log-odds, in bits, that it comes from a random string and not from
a name: `th` speaks for a name, and `xq` and `7K` speak against one.
"""

import re
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import numpy as np
from numpy.typing import NDArray

#: For each letter from a to z, the letters that often follow it in the words of programs, and
#: after the slash those that sometimes do. The remaining pairs make up 2% of such words.
_FOLLOWERS = """bcdgilmnprstuy/fkvwx aelou/cijrsy aehiklortu/csy aeio/bdjlrstuy
    acdefglmnprstvx/bioquwy aeio/flrstuy eior/aghlnstu aeiot/ru acdefglmnoprstvz/bkx /aeosu e/ainsu
    adeilostuy/fpv aeiop/bdlmstu acdegiost/fklnpuvy cdlmnoprstuvw/abefgijkx aeiloprtu/cdhsy u/
    adeimnorstuy/cfgklpv acehiopstu/dfgklmnqrwy aehiorstuy/cdflmpw beilmnprst/acdfgx aei/o
    aei/hnors pt/acei /elmnoprst /ae"""
_SIGNS = "!#$%&*+?@^~"
VISIBLE = ascii_letters + digits + _SIGNS + "()[]{}<>,.:;=/|_-"  # all but quotes and backslashes
#: What stands for a secret in an example, as in `hf_xxxxxxxx`.
FILLER = re.compile(rb"(?i)01234567|12345678|abcdefg|xxxxx|example|redacted")
#: A stretch of so many pairs is noisy if it has at least this weight.
WINDOW, _NOISY = 11, 12
_BLOCK = 1 << 16  # bytes that are weighed at once, which then stay in the processor's cache

_WEIGHTS = np.full((256, 256), -8, np.int8)
for _firsts, _seconds, _weight in [
    (VISIBLE, VISIBLE, -2),
    (ascii_letters, ascii_letters, 3),
    *(
        (letter + letter.upper(), seconds + seconds.upper(), weight)
        for letter, followers in zip(ascii_lowercase, _FOLLOWERS.split(), strict=True)
        for seconds, weight in zip(followers.split("/"), (-2, 1), strict=True)
    ),
    *((ascii_lowercase, ascii_uppercase, 3), (ascii_letters + digits, _SIGNS, 3)),
    *((ascii_letters + _SIGNS, digits, 2), (digits, ascii_letters, 4)),
    *((digits, digits, 1), (_SIGNS, ascii_letters, 1)),
]:
    _WEIGHTS[np.ix_([*_seconds.encode()], [*_firsts.encode()])] = _weight


def _weighed(text: bytes | memoryview) -> NDArray[np.int8]:
    """The weight of each pair, which is read as one little-endian number."""
    return _WEIGHTS.take(np.ndarray(len(text) - 1, "<u2", text, strides=(1,)), mode="clip")


def randomness(value: bytes) -> int:
    """A score that is below 0 for most names, and grows by about 2 with each random character."""
    sums = _weighed(b" %s " % value[:300]).cumsum() + 16  # the two spaces weigh -16
    best_stretch = (sums - np.minimum.accumulate(sums)).max()
    return int(max(sums[-1], best_stretch - 16))  # a prefix such as `django-insecure-` costs little


def noisy(text: bytes | memoryview) -> NDArray[np.bool_]:
    """For each offset, whether a noisy stretch starts there."""
    found = np.zeros(len(text), np.bool_)
    for start in range(0, len(text) - WINDOW, _BLOCK):
        weights = _weighed(text[start : start + _BLOCK + WINDOW])
        twos = weights[:-1] + weights[1:]
        fours = twos[:-2] + twos[2:]
        elevens = fours[:-7] + fours[4:-3] + twos[8:-1] + weights[10:]
        found[start : start + len(elevens)] = elevens >= _NOISY
    return found
