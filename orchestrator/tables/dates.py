"""Reads dates the way spreadsheets write them in different countries."""

import re
from collections.abc import Iterable
from datetime import datetime

from dateutil import parser
from django.core.exceptions import ValidationError

from orchestrator.times import notation

# Matches 31/01/2027, 1-31-27 and 31. 1. 2027.
_YEAR_LAST = re.compile(
    r"(?<![\d:])(?P<first>\d{1,2})(?P<separator>[/. -])\s?(?P<second>\d{1,2})(?P=separator)\s?"
    r"(?P<year>\d{4}|\d{2})(?!\d)"
)
# dateutil knows only English weekdays. Others end with their word for "day", or are German abbreviations.
_WEEKDAY = re.compile(r"^(mo|di|mi|do|fr|sa|so|\w+(tag|dag|day|woch))\.?,? (?=\d)", re.IGNORECASE)
# Danish and Finnish write a time of day as 14.30.
_DOTTED_TIME = re.compile(r"(?<=\d )\d{1,2}\.\d\d(\.\d\d)?$")
_TIME = re.compile(r"(T\d|\d{1,2}:\d\d)[\d:.,]*( ?[a-z]{0,3} ?[-+]\d[\d:]*)?|\b\d{1,2} ?[ap]m\b", re.IGNORECASE)
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


class DateReader:
    """Reads the dates of one file.

    The file's other dates decide whether 01/02/2027 is in January or in February. If they do not
    decide it, the date is refused.
    """

    def __init__(self, all_dates: Iterable[str]) -> None:
        self._has_day_first = False
        self._has_month_first = False
        for text in all_dates:
            match = _YEAR_LAST.search(text.strip())
            if match and int(match["first"]) > 12:
                self._has_day_first = True
            if match and int(match["second"]) > 12:
                self._has_month_first = True

    def to_iso(self, text: str) -> str:
        """Returns text that `notation.parse_datetime` accepts. It does not add a time of day."""
        text = _WEEKDAY.sub("", " ".join(text.split()))
        text = _DOTTED_TIME.sub(lambda time: time[0].replace(".", ":"), text)
        # The parsers would take the further number of "24-26 December 2027" as an hour or a year.
        date_text = _TIME.sub(" ", text)
        if len(re.findall(r"\d+", date_text)) + len(_MONTH_NAME.findall(date_text)) > 3:
            raise ValidationError(f"{text!r} is not one date. Write it as 2027-01-31.")
        try:
            notation.parse_datetime(text)
        except ValidationError:
            moment = _parse_complete_date(text, day_first=self._is_day_first(text))
            return moment.isoformat() if _TIME.search(text) else moment.date().isoformat()
        return text

    def _is_day_first(self, text: str) -> bool:
        match = _YEAR_LAST.search(text)
        if not match:
            return False
        # A date with dots always has the day first.
        if match["separator"] == ".":
            return True
        if len(match["year"]) == 2:
            raise ValidationError(f"{text!r} is ambiguous: write its year with four digits.")
        first = int(match["first"])
        second = int(match["second"])
        is_ambiguous = first != second and max(first, second) <= 12
        if is_ambiguous and self._has_day_first == self._has_month_first:
            raise ValidationError(f"{text!r} is ambiguous: day or month first? Write it as 2027-01-31.")
        return self._has_day_first


def _parse_complete_date(text: str, *, day_first: bool) -> datetime:
    def parse(default: datetime) -> datetime:
        return parser.parse(text, dayfirst=day_first, default=default, tzinfos=_refuse_zone_abbreviation)

    # dateutil takes a missing year, month or day from the default. If two different defaults give
    # the same result, nothing is missing.
    try:
        moment = parse(datetime(2000, 1, 1))
        if moment == parse(datetime(2004, 3, 3)) and not text.isdigit():
            return moment
    except (ValueError, OverflowError):
        pass
    raise ValidationError(f"{text!r} is not a whole date. Write it as 2027-01-31.")


def _refuse_zone_abbreviation(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("An abbreviation such as CST names several zones.")
    return offset
