"""Reads the layout of the sheets of an ODS file, the format of LibreOffice."""

import re
from itertools import product
from zipfile import ZipFile

from orchestrator.tables.cells import SHEET_COLUMNS, SHEET_ROWS, check_area, error_cell, too_many_columns
from orchestrator.tables.layout import MAX_FORMULA_LENGTH, NO_RESULT, Layout, XmlReader, find_total
from orchestrator.tables.number_formats import changes_text

MAX_SHOWN_LENGTH = 100
_CELL_TAGS = ("table-cell", "covered-table-cell")


def read_layouts(archive: ZipFile) -> list[Layout]:
    reader = _Content()
    reader.read(archive.open("content.xml"))
    return reader.layouts


class _Content(XmlReader):
    """In this format, one element can stand for many equal rows or cells."""

    def __init__(self) -> None:
        self.layouts: list[Layout] = []
        self._rows = range(0)
        self._columns = range(0)
        self._is_row_hidden = False
        self._cell: dict[str, str] = {}
        self._shown = ""  # The file has each cell's text as its author saw it.
        self._characters = 0
        self._has_paragraph = False
        self._is_in_comment = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        attributes = {name.rpartition(":")[2]: value for name, value in attributes.items()}
        if tag == "table":
            self.layouts.append(Layout(attributes.get("name", "")))
            self._rows = range(0)
        elif tag == "table-row":
            self._rows = _next_range(self._rows, attributes.get("number-rows-repeated", "1"))
            self._columns = range(0)
            self._is_row_hidden = attributes.get("visibility", "visible") != "visible"
        elif tag in _CELL_TAGS:
            self._columns = _next_range(self._columns, attributes.get("number-columns-repeated", "1"))
            if self._columns.stop > SHEET_COLUMNS:
                raise too_many_columns(self._rows.start + 1)
            self._cell = attributes
            self._shown = ""
            self._has_paragraph = False
            self._characters = len(attributes.get("string-value", ""))
        elif tag == "p":
            self._has_paragraph = True
        elif tag == "annotation":
            self._is_in_comment = True
        elif tag == "s":  # It stands for a number of spaces.
            self._characters += int(attributes.get("c", 1))

    def text(self, text: str) -> None:
        if not self._is_in_comment:
            self._shown = (self._shown + text)[:MAX_SHOWN_LENGTH]
            self._characters += len(text)

    def end(self, tag: str) -> None:
        if tag == "annotation":
            self._is_in_comment = False
        elif tag in _CELL_TAGS and self._cell.keys() & {"value-type", "formula", "value"}:
            self._add_cells(self.layouts[-1])

    def _add_cells(self, layout: Layout) -> None:
        problem = self._problem()
        number_format = self._number_format()
        height = min(int(self._cell.get("number-rows-spanned", 1)), SHEET_ROWS)
        width = int(self._cell.get("number-columns-spanned", 1))
        check_area(self._rows.stop, self._columns.stop)
        for row, column in product(self._rows, self._columns):
            layout.add_value(row, column, self._characters)
            if self._is_row_hidden:
                layout.hidden_rows.add(row)
            if problem:
                layout.problems[row, column] = problem
            if changes_text(number_format):
                layout.formats[column][row] = number_format
            if height > 1 or width > 1:
                layout.add_merged((row, column), (row + height - 1, column + width - 1))

    def _problem(self) -> str:
        shown = self._shown.strip()
        if "formula" not in self._cell:
            return ""
        if self._cell.get("value-type") == "error" or re.fullmatch(r"#[A-Z/0]+[!?]?|Err:\d+", shown):
            return error_cell(shown).problem
        # A formula whose result is empty text has no type either, but it has an empty paragraph.
        if "value-type" not in self._cell and not self._has_paragraph:
            return NO_RESULT
        return find_total(self._cell["formula"][:MAX_FORMULA_LENGTH], (self._rows.start, self._columns.start))

    def _number_format(self) -> str:
        """Returns an Excel format that gives the shown text, if that text only pads or labels a whole number."""
        shown = self._shown.strip()
        if self._cell.get("value-type") == "date" and ":" in shown:
            return "h"
        digits = re.sub(r"\D", "", shown)
        is_same_number = digits and digits.lstrip("0") == self._cell.get("value", "").lstrip("0")
        has_thousands_marks = re.search(r"(?<![\d.,])[1-9]\d{0,2}([.,'\u2019\xa0\u202f]\d{3})+(?!\d)", shown)
        if self._cell.get("value-type") != "float" or not is_same_number or has_thousands_marks:
            return ""
        if shown == self._cell["value"] or re.fullmatch(r"0[.,]0+", shown):
            return ""
        return "".join("0" if character.isdigit() else f"\\{character}" for character in shown)


def _next_range(previous: range, count: str) -> range:
    return range(previous.stop, previous.stop + int(count))
