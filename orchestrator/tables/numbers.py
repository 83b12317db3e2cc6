"""Reads numbers the way spreadsheets write them in different countries."""

import re
from decimal import Decimal

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import stored_number

MAX_PLAIN_DIGITS = 11  # By default, Excel saves a longer number in a CSV file as 1.23457E+11.

_SCIENTIFIC = re.compile(r"([-+]?\d(?:[.,]\d{1,30})?)[eE]([-+]?\d{1,2})")


def parse_number(cell: str) -> int | float:
    """Accepts a point or a comma as the decimal mark, and the usual thousands separators."""
    stored = stored_number(cell)
    if stored is not None:
        return int(stored) if stored == int(stored) else stored
    text = cell.strip()
    # Remove the spaces and apostrophes that separate thousands, and replace the typographic minus sign.
    compact = re.sub(r"[\s'\u2019]", "", text).replace("\u2212", "-")

    scientific = _SCIENTIFIC.fullmatch(compact)
    if scientific:
        check_digits_kept(compact)
        number = Decimal(compact.replace(",", "."))
        return int(number) if number == int(number) else float(number)

    # 1.250 is more than a thousand in Denmark, and a little more than one in England.
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", compact):
        raise ValidationError(f"{text!r} is ambiguous. Write it without a thousands mark, or with 2 or 4 decimals.")
    for thousands_mark, decimal_mark in ((",", "."), (".", ",")):
        grouped_digits = rf"[1-9]\d{{0,2}}(?:\{thousands_mark}\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?:{grouped_digits}|\d{{1,30}})(?:\{decimal_mark}\d+)?", compact):
            normalized = compact.replace(thousands_mark, "").replace(decimal_mark, ".")
            return float(normalized) if "." in normalized else int(normalized)
    raise ValidationError(f"{text!r} is not a number.")


def check_digits_kept(text: str) -> None:
    """Refuses a long number that Excel has shortened, such as 1.23457E+11."""
    if not _SCIENTIFIC.fullmatch(text):
        return
    number = Decimal(text.replace(",", "."))
    digits_before_point = number.adjusted() + 1
    written_digits = len(number.as_tuple().digits)
    if digits_before_point > max(written_digits, MAX_PLAIN_DIGITS):
        raise ValidationError(
            f"{text!r} has lost its last digits. Format the column as a number, and save the file again."
        )
