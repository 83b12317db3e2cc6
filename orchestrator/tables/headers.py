"""Finds the row that has a table's headings. A wrong guess loses a row or adds one, so a doubtful one is refused."""

import re
from collections.abc import Collection
from itertools import pairwise

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import Cell, Row, column_key, stored_number

SAMPLE_ROWS = 40
CHOOSE_HEADER = "Choose the header row (--header-row)"

# A number, an amount, a date or a time, in any spelling.
_NUMBER = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+|T[\d\W]+Z?)?")
_IN_PLACE_OF_NUMBER = re.compile(
    r"^(n/?a|nan|inf|null|none|tbd|unknown|[-?]+)$|^#.|\d.*\d|\d[a-z]| \d+$", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")


def is_number(cell: str) -> bool:
    return stored_number(cell) is not None or _NUMBER.fullmatch(cell.strip()[:50]) is not None


def find_header(rows: list[Row], known_keys: Collection[str], header_row: int | None) -> int:
    """Returns the header's index in `rows`. There may be titles above it."""
    if header_row is None:
        return _Sample(rows[:SAMPLE_ROWS], known_keys).find_header()
    for index, row in enumerate(rows):
        if row.number == header_row:
            return index
    raise ValidationError(f"row {header_row}: this row is empty or does not exist, so it cannot be the header.")


class _Sample:
    """The first rows of a file. Its methods take the index of a row."""

    def __init__(self, rows: list[Row], known_keys: Collection[str]) -> None:
        self._rows = rows
        self._known_keys = known_keys
        self._width = max(len(row.filled_cells()) for row in rows)
        self._last_column = max(len(row.cells) for row in rows)
        # Some programs write an empty line after every row. Those lines separate nothing.
        self._row_step = min((below.number - row.number for row, below in pairwise(rows)), default=1)

    def find_header(self) -> int:
        indexes = range(len(self._rows))
        header = max(indexes, key=self._known_count)
        # One known name could also be a title or a value, so it decides only in a table of one column.
        if self._known_count(header) < min(2, self._width) or not self._has_only_headings(header):
            header = self._find_by_shape()
        if header > 0 and not self._can_follow_titles(header):
            raise self._doubt(0, header)
        for index in indexes[header + 1 :]:
            if self._is_rival(index, header):
                raise self._doubt(header, index)
        return header

    def _find_by_shape(self) -> int:
        wide = [index for index in range(len(self._rows)) if self._is_wide(index)]
        first = wide[0]
        if self._has_only_headings(first):
            return first
        # A bank statement starts with a wide row such as "Account:;55500;Currency:;EUR".
        for position, index in enumerate(wide):
            follows_labels = all(self._has_labels(above) for above in wide[:position])
            signs = [follows_labels, self._follows_gap(index), bool(self._heads_numbers(index))]
            if self._has_only_headings(index) and sum(signs) > 1:
                return index
        if self._known_count(first) and not self._has_labels(first):
            return first
        row = self._rows[first]
        raise ValidationError(
            f"row {row.number}: {row.quote()} has values, so it may not be the header. "
            f"{CHOOSE_HEADER}, or add a row of headings."
        )

    def _can_follow_titles(self, header: int) -> bool:
        """Without a sign such as these, the rows above may be the real header and its first rows."""
        title = self._rows[header - 1].cells[-1]
        is_title_merged = isinstance(title, Cell) and title.width >= len(self._rows[header].filled_cells()) > 1
        if self._known_count(header) or is_title_merged:
            return True
        # "Name" above "Nord, AG" is a table of one column, as well as a title above a header.
        if self._rows[header].may_be_one_cell:
            return False
        return bool(self._follows_gap(header) or self._heads_numbers(header))

    def _is_rival(self, index: int, header: int) -> bool:
        """Whether a row below the header looks like a header too, or like a row of units."""
        is_next = index == header + 1
        follows_gap = self._follows_gap(index) and self._is_wide(index)
        if not (is_next or follows_gap) or self._rows[index].cells == self._rows[header].cells:
            return False
        if not self._has_only_headings(index):
            return False
        # In a known column, a word among numbers is either allowed, or refused with a better message.
        headings = self._rows[header]
        columns = [n for n in self._heads_numbers(index) if column_key(headings.cell(n)) not in self._known_keys]
        if self._is_wide(index):
            columns = [n for n in columns if not _IN_PLACE_OF_NUMBER.search(self._rows[index].cell(n).strip())]
        if columns:
            return follows_gap or len(columns) > 1 or len(self._rows) > index + 2
        # In a table of text, the header is known only by the empty row between it and a title.
        is_known = self._known_count(header) > self._known_count(index)
        return is_next and follows_gap and not is_known

    def _doubt(self, first: int, second: int) -> ValidationError:
        one, other = self._rows[first], self._rows[second]
        advice = f"{CHOOSE_HEADER}."
        if len(one.cells) == 1 < len(other.cells):
            advice += f" If the file has only one column, that is row {one.number}."
        elif second == first + 1:
            advice += " If the header has two rows, delete one."
        return ValidationError(
            f"The header could be row {one.number} ({one.quote()}) or row {other.number} ({other.quote()}). {advice}"
        )

    def _known_count(self, index: int) -> int:
        return sum(column_key(cell) in self._known_keys for cell in self._rows[index].cells)

    def _is_wide(self, index: int) -> bool:
        """A title is narrower than its table. A header may lack the heading of its first column."""
        row = self._rows[index]
        filled = len(row.filled_cells())
        return filled > self._width / 2 or (filled == self._width - 1 and len(row.cells) == self._last_column)

    def _follows_gap(self, index: int) -> bool:
        return index > 0 and self._rows[index].number - self._rows[index - 1].number > self._row_step

    def _has_labels(self, index: int) -> bool:
        """Whether labels and values alternate, as in "Account:", "Main", or share cells, as in "Account: Main"."""
        cells = self._rows[index].filled_cells()
        if len(cells) > 1 and all(": " in cell for cell in cells):
            return True
        return len(cells) > 1 and cells[0].endswith(":") and not cells[1].endswith(":")

    def _has_only_headings(self, index: int) -> bool:
        row = self._rows[index]
        below = self._rows[index + 1] if index + 1 < len(self._rows) else Row(0, [])
        years = [cell for cell in row.filled_cells() if _YEAR.fullmatch(cell)]
        for column, cell in enumerate(row.cells):
            is_one_of_years = len(years) > 1 and cell in years and not _YEAR.fullmatch(below.cell(column))
            if not is_one_of_years and (is_number(cell) or _are_codes_alike(cell, below.cell(column))):
                return False
        return not self._has_labels(index)

    def _heads_numbers(self, index: int) -> list[int]:
        """Returns the columns in which this row has a word, and the next rows have only numbers or dates."""
        columns = []
        for column, heading in enumerate(self._rows[index].cells):
            below = [row.cell(column) for row in self._rows[index + 1 : index + 6] if row.cell(column).strip()]
            if heading.strip() and below and all(map(is_number, below)):
                columns.append(column)
        return columns


def _are_codes_alike(cell: str, other: str) -> bool:
    """Whether both are values of one kind, such as INV-1 and INV-20, or two mail addresses."""
    if all(re.fullmatch(r"[^@\s]+@[^@\s]+", text) for text in (cell, other)):
        return True
    shape = re.sub(r"\d+", "0", cell)
    return "0" in shape and shape == re.sub(r"\d+", "0", other)
