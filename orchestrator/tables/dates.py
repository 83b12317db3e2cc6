"""Dates as a spreadsheet shows them in any country."""

import re
from collections.abc import Iterable
from datetime import datetime

from dateutil import parser
from django.core.exceptions import ValidationError

from orchestrator.times import notation

_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])\s?(\d{1,2})\2\s?(\d{4}|\d{2})(?!\d)")


class DateSpelling:
    """Whether 01/02/2027 is in January is decided by the file's other dates, or not at all."""

    def __init__(self, all_dates: Iterable[str]) -> None:
        found = [match for text in all_dates if (match := _YEAR_LAST.match(text.strip()))]
        self.day_first = any(int(match[1]) > 12 for match in found)
        self.month_first = any(int(match[3]) > 12 for match in found)

    def to_iso(self, text: str) -> str:
        """Text with no time of day stays without one."""
        typed = " ".join(text.split())
        try:
            notation.parse_datetime(typed)
        except ValidationError:
            moment = self._parse(typed)
            return moment.isoformat() if ":" in typed else moment.date().isoformat()
        return typed

    def _parse(self, text: str) -> datetime:
        day_first = False
        if match := _YEAR_LAST.match(text):
            first, second = int(match[1]), int(match[3])
            if len(match[4]) == 2 and match[2] != ".":
                raise ValidationError(f"{text!r} is ambiguous: write its year with four digits.")
            is_open = first != second and max(first, second) <= 12 and match[2] != "."
            if is_open and self.day_first == self.month_first:
                raise ValidationError(f"{text!r} is ambiguous: day or month first? Write it as 2027-01-31.")
            day_first = match[2] == "." or self.day_first
        try:
            # Two defaults, since the library fills in whatever is missing.
            one, other = (
                parser.parse(text, dayfirst=day_first, default=datetime(year, month, month), tzinfos=_no_names)
                for year, month in ((2000, 1), (2004, 3))
            )
        except (ValueError, OverflowError):
            one, other = datetime.min, datetime.max  # noqa: DTZ901
        if one != other or text.isdigit():
            raise ValidationError(f"{text!r} is not a whole date. Write it as 2027-01-31.")
        return one


def _no_names(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("An abbreviation such as CST names several zones.")
    return offset
