"""Dates that a text names, such as "3 March 2026", "March 3rd, 2026", "2026-03-03" and "2026年3月3日"."""

import re
from collections.abc import Iterator
from datetime import date

_MONTHS = (
    "january jan januar janvier enero gennaio janeiro januari января",
    "february feb februar février febrero febbraio fevereiro februari февраля",
    "march mar märz mars marzo março maart марта",
    "april apr avril abril aprile апреля",
    "may mai mayo maggio maio mei мая",
    "june jun juni juin junio giugno junho июня",
    "july jul juli juillet julio luglio julho июля",
    "august aug août agosto augustus августа",
    "september sep sept septembre septiembre settembre setembro сентября",
    "october oct oktober octobre octubre ottobre outubro октября",
    "november nov novembre noviembre novembro ноября",
    "december dec dezember décembre diciembre dicembre dezembro декабря",
)
_MONTH_NUMBER = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_NUMBER = re.compile(r"[0-9]+")
# Each is tried where a number starts, which is far quicker than a search through the whole text.
_YEAR_FIRST = re.compile(r"([12]\d{3})[-/年년] ?(\d\d?)[-/月월] ?(\d\d?)(?!\d)")
_NO_YEAR = re.compile(r"(?<![年년])(?<![年년] )(\d\d?)[月월] ?(\d\d?)[日号일]")
_DOTTED = re.compile(r"(\d\d?)\.(\d\d?)\.([12]\d{3})(?!\d)")
_DAY = r"(\d\d?)(?:st|nd|rd|th|er)?"
_YEAR = r"(?:,? (?:de )?([12]\d{3})(?!\d))?"
_DAY_FIRST = re.compile(rf"{_DAY}\.? (?:of |de )?([^\W\d]+)\.?{_YEAR}")
_DAY_LAST = re.compile(rf"{_DAY}\b{_YEAR}")
_WORD_BEFORE = re.compile(r"\b([^\W\d]+)\.? $")


def named_dates(text: str, written: date | None = None) -> list[date]:
    """The distinct dates in the text, earliest first.

    A date without a year is put in the year that brings it nearest to `written`, and is skipped if that is
    unknown. Dates such as 03/04/2026 have two readings, so they are skipped too.
    """
    found = set()
    for year, month, day in _date_parts(text):
        years = [int(year)] if year else range(written.year - 1, written.year + 2) if written else []
        options = [option for each in years if (option := _date(each, month, int(day)))]
        if options:
            found.add(min(options, key=lambda option: abs(option - (written or option))))
    return sorted(found)


def _date_parts(text: str) -> Iterator[tuple[str | None, int, str]]:
    for number in _NUMBER.finditer(text):
        start = number.start()
        if match := _YEAR_FIRST.match(text, start):
            yield match[1], int(match[2]), match[3]
        elif match := _NO_YEAR.match(text, start):
            yield None, int(match[1]), match[2]
        elif match := _DOTTED.match(text, start):
            yield match[3], int(match[2]), match[1]
        elif (match := _DAY_FIRST.match(text, start)) and (month := _month(match[2], match[3])):
            yield match[3], month, match[1]
        elif (
            (match := _DAY_LAST.match(text, start))
            and (before := _WORD_BEFORE.search(text, max(start - 12, 0), start))
            and (month := _month(before[1], match[2]))
        ):
            yield match[2], month, match[1]


def _month(word: str, year: str | None) -> int | None:
    """In "20 may die" and "500 march on", the word is a verb."""
    return None if word in ("may", "march", "mar") and not year else _MONTH_NUMBER.get(word.lower())


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
