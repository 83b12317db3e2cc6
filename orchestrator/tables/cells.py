"""The rows and cells that every format is read into, and their limits."""

from dataclasses import dataclass
from typing import Self

from django.core.exceptions import ValidationError

MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 4_000_000
# A sheet has no more rows and columns than these, even if one counts the empty ones.
SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384


class Cell(str):
    """A cell about which the file says more than its text. All other cells are plain `str`."""

    __slots__ = ("is_merged_down", "number", "problem", "width")

    number: float | None  # It is set if a workbook stores the cell as a number.
    problem: str  # Why the cell cannot be used. That matters only if it is in the table.
    is_merged_down: bool  # It has the value of a cell above, with which it is merged.
    width: int  # How many columns it is merged across.

    def __new__(
        cls, text: str, *, number: float | None = None, problem: str = "", is_merged_down: bool = False, width: int = 1
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.number = number
        cell.problem = problem
        cell.is_merged_down = is_merged_down
        cell.width = width
        return cell


def error_cell(text: str) -> Cell:
    return Cell(text, problem=f"it has the error {text} in place of a value. Correct it or empty it.")


def stored_number(cell: str) -> float | None:
    return cell.number if isinstance(cell, Cell) else None


@dataclass(slots=True)
class Row:
    number: int  # As a spreadsheet program shows it.
    cells: list[str]
    is_hidden: bool = False
    may_be_one_cell: bool = False  # It was split by a guess, at commas that could all belong to its text.

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled_cells(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    def check_visible(self) -> None:
        # Nobody can tell whether the author wants a hidden row, and either guess could be wrong.
        if self.is_hidden:
            raise ValidationError(
                f"row {self.number}: this row is hidden or filtered out. Show it if it is to be read, or delete it."
            )

    def check_cell(self, column: int) -> None:
        cell = self.cell(column)
        if isinstance(cell, Cell) and cell.problem:
            raise ValidationError(f"{self.locate(column)}: {cell.problem}")

    def locate(self, column: int) -> str:
        return f"row {self.number}, cell {column_letters(column)}{self.number}"

    def quote(self) -> str:
        """Returns the start of the row, for a message."""
        text = " | ".join(self.filled_cells())
        return repr(text if len(text) <= 60 else f"{text[:60]}...")


def column_letters(column: int) -> str:
    """Returns A for 0, and AA for 26."""
    before, letter = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + letter)


def column_key(heading: str) -> str:
    """Normalizes a heading, so that "Due date" and "due-date" both become "due_date"."""
    return "_".join(heading.lower().replace("-", " ").split())


def too_many_columns(row_number: int) -> ValidationError:
    return ValidationError(f"row {row_number}: this row has more than {MAX_COLUMNS} columns.")


def too_many_rows() -> ValidationError:
    return ValidationError(f"The file has more than {MAX_ROWS:,} rows.")


def check_area(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise ValidationError(f"The file has {rows:,} rows of {columns} columns, which is over {MAX_CELLS:,} cells.")
