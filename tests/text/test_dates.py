from datetime import date

import pytest

from clickwise.text.dates import named_dates


@pytest.mark.parametrize(
    "text",
    [
        *("on 3 March 2026.", "March 3rd, 2026", "Mar. 3 2026", "the 3rd of March, 2026", "2026-03-03T10:00"),
        *("/news/2026/03/03/story", "am 3. März 2026", "03.03.2026", "3 de marzo de 2026", "2026年3月3日"),
        *("3 марта 2026", "Tuesday, March 3", "3 March", "3月3日に", "3월 3일"),
    ],
)
def test_ways_to_write_a_date(text):
    assert named_dates(text, date(2026, 4, 1)) == [date(2026, 3, 3)]


@pytest.mark.parametrize(
    "text", ["03/04/2026", "20 may die", "31 February 2026", "in March 2026", "1234-56-78", ""]
)
def test_what_is_no_date(text):
    assert named_dates(text, date(2026, 4, 1)) == []


def test_a_stated_year_is_not_read_a_second_time_as_missing():
    assert named_dates("2019年5月2日, 2019년 5월 2일", date(2026, 4, 1)) == [date(2019, 5, 2)]


def test_a_missing_year_is_the_nearest():
    assert named_dates("December 30 and January 5", date(2026, 1, 2)) == [
        date(2025, 12, 30),
        date(2026, 1, 5),
    ]
    assert named_dates("December 30") == []
