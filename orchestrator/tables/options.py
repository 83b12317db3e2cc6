"""What a user can say about a table file, in place of a guess."""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from django.core.exceptions import ValidationError

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}


@dataclass(frozen=True)
class TableOptions:
    """What is left empty is found from the file."""

    encoding: str = ""
    delimiter: str = ""
    header_row: int | None = None
    sheet: str = ""

    @classmethod
    def from_values(cls, values: Mapping[str, object]) -> Self:
        """Takes the options from a command's arguments or a form's cleaned data."""
        header_row = values.get("header_row")
        return cls(
            encoding=str(values.get("encoding") or ""),
            delimiter=_parse_delimiter(str(values.get("delimiter") or "")),
            header_row=header_row if isinstance(header_row, int) else None,
            sheet=str(values.get("sheet") or ""),
        )


NO_OPTIONS = TableOptions()


def _parse_delimiter(text: str) -> str:
    # A tab is hard to type in a shell.
    delimiter = "\t" if text == r"\t" else DELIMITERS.get(text.lower(), text)
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        raise ValidationError(f"{text!r} cannot be the delimiter. Give one character, or {', '.join(DELIMITERS)}.")
    return delimiter


def add_table_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="", help="the code page of a file that is not Unicode")
    parser.add_argument("--delimiter", default="", help="what separates the cells of a CSV file, such as ';' or tab")
    parser.add_argument("--header-row", type=int, metavar="NUMBER", help="the row that has the headings, from 1")
    parser.add_argument("--sheet", default="", help="the name or number of the workbook's sheet to read")
