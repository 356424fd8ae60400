"""Counting days on which people work."""

from dataclasses import dataclass, field
from datetime import date, timedelta


@dataclass
class Calendar:
    """Weekends and holidays."""

    weekend: frozenset = frozenset({5, 6})
    holidays: set = field(default_factory=set)

    def is_workday(self, day):
        return day.weekday() not in self.weekend and day not in self.holidays

    def add(self, day, count):
        """Move forward by `count` workdays, or back if it is negative."""
        step = timedelta(days=1 if count > 0 else -1)
        remaining = abs(count)
        while remaining:
            day += step
            if self.is_workday(day):
                remaining -= 1
        return day

    def between(self, start, end):
        days = (start + timedelta(days=n) for n in range((end - start).days))
        return sum(1 for day in days if self.is_workday(day))


def last_weekday(year, month, weekday):
    """The last Monday of May, for instance."""
    day = date(year + month // 12, month % 12 + 1, 1) - timedelta(days=1)
    return day - timedelta(days=(day.weekday() - weekday) % 7)
