"""What calamine does not tell about a sheet: its size, hidden rows, merged cells and number formats.

The layout is read first. calamine holds a whole sheet in memory, so it must never get one that is too large.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_ROWS,
    check_area,
    column_letters,
    too_many_columns,
    too_many_rows,
)

MAX_CHARACTERS = 60_000_000
MAX_XML_DEPTH = 100
MAX_XML_ELEMENTS = 3 * MAX_CELLS
NO_RESULT = "its formula has no stored result. Open the file in a spreadsheet program, and save it again."
MAX_FORMULA_LENGTH = 200

# Matches SUM(B2:B9) and SUBTOTAL(109,Table1[Amount]), and SUM([.B2:.B9]) in an ODS file.
_SUMMARY = re.compile(
    r"(?:of:)?[=+]*(?:ROUND\()?(?:SUM|AVERAGE|COUNTA?|SUBTOTAL)\((?:\d+[,;])?"
    r"(?:(?P<column>[A-Z]+)(?P<first>\d+):(?P=column)(?P<last>\d+)|\w*\[[^\[\]@]+\])\)"
)

# Rows and columns count from 0 in a layout.
Position = tuple[int, int]


@dataclass
class Layout:
    name: str
    height: int = 0
    width: int = 0
    hidden_rows: set[int] = field(default_factory=set)
    merged: list[tuple[Position, Position]] = field(default_factory=list)  # The first and last cell of each range.
    formats: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))  # By column, then by row.
    problems: dict[Position, str] = field(default_factory=dict)
    # The sheet exceeds a limit. That may not matter if another sheet is the one to read.
    error: ValidationError | None = None
    _filled_rows: int = 0
    _characters: int = 0

    def add_value(self, row: int, column: int, characters: int) -> None:
        """Call it for each cell that is not empty. It raises as soon as the sheet exceeds a limit."""
        if column >= self.width:
            if column >= MAX_COLUMNS:
                raise too_many_columns(row + 1)
            self.width = column + 1
            check_area(self.height, self.width)
        if row >= self.height:
            self.height = row + 1
            self._filled_rows += 1
            if self._filled_rows > MAX_ROWS:
                raise too_many_rows()
            check_area(self.height, self.width)
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise too_much_text()

    def add_merged(self, first: Position, last: Position) -> None:
        self.merged.append((first, last))
        if len(self.merged) > MAX_ROWS:
            raise ValidationError(f"The sheet has more than {MAX_ROWS:,} ranges of merged cells.")


def find_total(formula: str, position: Position) -> str:
    """Returns the problem of a cell whose formula sums up the cells above it. For any other cell it returns ""."""
    match = _SUMMARY.match(re.sub(r"\$|\[\.|(?<=:)\.|(?<=\d)\](?=\))", "", formula))
    if not match:
        return ""
    row, column = position
    if match["column"]:
        is_total = match["column"] == column_letters(column) and int(match["first"]) < int(match["last"]) <= row
    else:
        is_total = "SUBTOTAL(10" in formula  # Excel writes this in the total row of a table.
    # A formula that goes on, as in SUM(B2:B9)+1, calculates something else.
    is_whole = re.fullmatch(r"([,;]\d\))?", match.string[match.end() :])
    return "its formula makes a total of the rows above. Delete the row." if is_total and is_whole else ""


def too_much_text() -> ValidationError:
    return ValidationError(f"The file has more than {MAX_CHARACTERS:,} characters of text.")


class XmlReader:
    """Reads XML without building a tree. Tags come without their prefix, so strict workbooks look like others."""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        pass

    def end(self, tag: str) -> None:
        pass

    def text(self, text: str) -> None:
        pass

    def read(self, file: IO[bytes], max_elements: int = MAX_XML_ELEMENTS) -> None:
        depth = 0
        elements = 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth, elements
            depth += 1
            elements += 1
            if depth > MAX_XML_DEPTH or elements > max_elements:
                raise ValidationError(
                    f"The file has more than {max_elements:,} XML elements, or nests them too deeply."
                )
            self.start(tag.rpartition(":")[2], attributes)

        def end(tag: str) -> None:
            nonlocal depth
            depth -= 1
            self.end(tag.rpartition(":")[2])

        def refuse_doctype(*_: object) -> None:
            raise ValueError("No workbook has a DOCTYPE, and its entities could expand without limit.")

        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        parser.EndElementHandler = end
        parser.CharacterDataHandler = self.text
        parser.StartDoctypeDeclHandler = refuse_doctype
        parser.ParseFile(file)
