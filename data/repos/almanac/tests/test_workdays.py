from datetime import date

from almanac.workdays import Calendar, last_weekday


def test_add_skips_the_weekend():
    assert Calendar().add(date(2024, 3, 1), 1) == date(2024, 3, 4)


def test_last_monday_of_may():
    assert last_weekday(2024, 5, 0) == date(2024, 5, 27)
