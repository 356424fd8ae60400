"""Durations as people write them."""

import re

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse(text):
    """`1h30m` is 5400 seconds."""
    parts = re.findall(r"(\d+)([dhms])", text)
    if "".join(number + unit for number, unit in parts) != text or not parts:
        raise ValueError(f"not a duration: {text!r}")
    return sum(int(number) * UNITS[unit] for number, unit in parts)


def describe(seconds):
    def parts(left):
        for unit, size in UNITS.items():
            count, left = divmod(left, size)
            if count:
                yield f"{count}{unit}"

    return "".join(parts(seconds)) or "0s"
