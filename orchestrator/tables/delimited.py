"""Reads CSV as Excel saves it in any country."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import groupby, islice

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import (
    MAX_COLUMNS,
    SHEET_ROWS,
    Row,
    column_key,
    error_cell,
    too_many_rows,
)
from orchestrator.tables.options import DELIMITERS, TableOptions
from orchestrator.tables.writing import ERROR_VALUE, unescape_formula
from orchestrator.text.strings import check_storable

# The delimiter is found from the start of the file.
SAMPLE_ROWS = 100
SAMPLE_CHARACTERS = 200_000
MAX_ROW_CHARACTERS = 4_000_000
NO_DELIMITER = "\x1f"  # It leaves the rows of a file with one column whole, since no text has this control character.

# Many systems export these under a name that ends with .xls or .csv.
_OTHER_FORMATS = {
    "a web page (HTML)": (
        r"(?!<\?xml)(?=<)(?s:.*?)<(!doctype html|html|head|body|table|tr|div|meta|style)[\s>]|MIME-Version:"
        r'|[^"<]*[\r\n] *<table[\s>]'
    ),
    "XML": r"<\?xml|<Workbook|<[\w:]+( [^<>]*)?>\s*<\w",
    "SYLK": r"ID;P.*[\r\n]+[A-Z];",
    "RTF": r"\{\\rtf",
    "JSON": r'\[\s*[{\[]|\{\s*"',
}
_MARKS = ("=", "#", "'", "Err:")  # Only a cell that starts with one of these can stand for another text.
_QUOTED = re.compile(r'"[^"]*"')
# Exports write ="00417" to stop Excel from removing the zeros.
_TEXT_FORMULA = re.compile(r'="((?:[^"]|"")*+)"\s*')
_COMMA_BETWEEN_CELLS = re.compile(r"(?<!\d),(?! )|,(?![ \d])")
# Matches "Betrag, EUR" above "12,50". Somebody who types a space after a delimiter does so in each row.
_HEADING_OVER_AMOUNTS = re.compile(
    r"[^,\r\n]+, [^,\r\n]+[\r\n]+(?:-?[\d.]+[\r\n]+)*-?[\d.]+,\d+ ?[^,\r\n]{0,3}(?![^\r\n])"
)


def read_rows(text: str, known_keys: Collection[str], options: TableOptions) -> Iterator[Row]:
    _refuse_other_formats(text)
    _refuse_nul(text)
    # Files that were joined keep their byte order marks, and `copy` on Windows ends the result with Ctrl-Z.
    text = text.replace("\n\ufeff", "\n").removesuffix("\x1a")
    delimiter = options.delimiter
    # Excel lets a first line such as "sep=;" name the delimiter.
    declaration = re.match(r'"?sep=([^\r\n"])"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    if declaration:
        delimiter = delimiter or declaration[1]
        text = text[declaration.end() :]
    may_be_one_cell = False
    if not delimiter:
        sample = text[:SAMPLE_CHARACTERS]
        delimiter = _find_delimiter(sample, known_keys, options.header_row)
        may_be_one_cell = delimiter == "," and has_only_commas_of_text(_QUOTED.sub("x", sample))
        if may_be_one_cell and _HEADING_OVER_AMOUNTS.match(sample):
            raise ValidationError(
                "The commas could separate cells or be decimal commas. Choose the delimiter (--delimiter). "
                "If the file has only one column, choose the semicolon."
            )

    lines = _Lines(text)
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if lines.row_number > SHEET_ROWS:
                raise too_many_rows()
            if any(cells):
                values = [_read_cell(cell) if cell.startswith(_MARKS) else cell for cell in cells]
                yield Row(lines.row_number, values, may_be_one_cell=may_be_one_cell)
            lines.start_next_row()
    except csv.Error:
        raise ValidationError(f"row {lines.row_number}: a quotation mark is out of place or never closed.") from None


def _refuse_other_formats(text: str) -> None:
    start = text[:4000].lstrip()
    for name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise ValidationError(
                f"The file is {name}, whatever its name says. Open it in a spreadsheet program, and save it as XLSX."
            )


def _refuse_nul(text: str) -> None:
    try:
        check_storable(text)
    except ValidationError as error:
        line = text.count("\n", 0, text.find("\0")) + 1
        raise ValidationError(f"line {line}: {error.message}") from None


class _Lines:
    """Gives the csv module its lines, and stops it before it builds a row of millions of cells."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.row_number = 1
        self._row_characters = 0

    def __iter__(self) -> Iterator[str]:
        for line in io.StringIO(self._text, newline=""):
            self._row_characters += len(line)
            if self._row_characters > MAX_ROW_CHARACTERS:
                raise ValidationError(
                    f"row {self.row_number}: this row is longer than {MAX_ROW_CHARACTERS:,} characters. "
                    f"It may have more than {MAX_COLUMNS} columns, or a quotation mark that is never closed."
                )
            yield line

    def start_next_row(self) -> None:
        self.row_number += 1
        self._row_characters = 0


def _read_cell(text: str) -> str:
    formula = _TEXT_FORMULA.fullmatch(text)
    if formula:
        return formula[1].replace('""', '"')
    if ERROR_VALUE.fullmatch(text.strip()):
        return error_cell(text.strip())
    return unescape_formula(text)


def has_only_commas_of_text(text: str) -> bool:
    """Whether each comma is a decimal comma or has a space after it, as in "12,50" and "Nord, AG"."""
    return not _COMMA_BETWEEN_CELLS.search(text)


class _Split:
    """The start of a file, as one delimiter splits it."""

    def __init__(self, name: str, sample: str, header_row: int | None) -> None:
        self.name = name
        self.delimiter = DELIMITERS[name]
        self._sample = sample
        self._skipped_rows = max(header_row or 1, 1) - 1
        self.rows = self._read(strict=False)

    def _read(self, *, strict: bool) -> list[list[str]]:
        lines = io.StringIO(self._sample, newline="")
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        rows = islice(reader, self._skipped_rows, self._skipped_rows + SAMPLE_ROWS)
        return [cells for cells in rows if "".join(cells).strip()]

    def splits_first_row(self) -> bool:
        return bool(self.rows) and len(self.rows[0]) > 1

    def known_headings(self, known_keys: Collection[str]) -> int:
        counts = [sum(column_key(cell) in known_keys for cell in cells) for cells in self.rows if len(cells) > 1]
        return max(counts, default=0)

    def longest_run(self) -> int:
        """The right delimiter splits the header and the rows below it. A decimal comma misses the header."""
        runs = groupby(self.rows, key=lambda cells: len(cells) > 1)
        return max((len(list(rows)) for is_split, rows in runs if is_split), default=0)

    def fits_the_quotes(self) -> bool:
        with suppress(csv.Error):
            return bool(self._read(strict=True))
        return False

    def is_punctuation(self) -> bool:
        return self.delimiter == "," and has_only_commas_of_text(_QUOTED.sub("x", self._sample))


def _find_delimiter(sample: str, known_keys: Collection[str], header_row: int | None) -> str:
    splits = [_Split(name, sample, header_row) for name in DELIMITERS]
    if header_row:
        candidates = [split for split in splits if split.splits_first_row()]
    else:
        candidates = [
            split
            for split in splits
            if split.splits_first_row() or split.longest_run() > 1 or split.known_headings(known_keys)
        ]
    if not candidates:
        return NO_DELIMITER

    # The strongest evidence comes first.
    scores: list[Callable[[_Split], int]] = [
        lambda split: split.known_headings(known_keys) > 1,
        _Split.longest_run,
        lambda split: split.known_headings(known_keys),
        _Split.fits_the_quotes,
        lambda split: split.delimiter == "\t",
        lambda split: not split.is_punctuation(),
    ]
    for score in scores:
        best = max(map(score, candidates))
        candidates = [split for split in candidates if score(split) == best]
        if len(candidates) == 1:
            return candidates[0].delimiter
    names = " or by ".join(f"{split.name}s" for split in candidates)
    raise ValidationError(f"The cells could be separated by {names}. Choose the delimiter (--delimiter).")
