"""Reads days from a spreadsheet. It has a column of dates, or two columns with the first and last day of a range."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import Cell, Row, column_key, column_letters
from orchestrator.tables.dates import DateReader
from orchestrator.tables.delimited import NO_DELIMITER
from orchestrator.tables.headers import CHOOSE_HEADER, SAMPLE_ROWS, find_header
from orchestrator.tables.options import TableOptions
from orchestrator.tables.reading import read_rows
from orchestrator.times.notation import parse_date

DATE_HEADINGS = {"date", "dates", "day", "days_off", "day_off", "working_days", "dato", "datum", "fecha", "data"}
START_WORDS = {"from", "start", "starts", "begin", "first", "von", "ab", "beginn", "fra", "från", "van", "desde", "du"}
END_WORDS = {"to", "end", "ends", "until", "through", "last_day", "bis", "ende", "til", "till", "slut", "tot", "hasta"}
END_WORDS |= {"au", "fin"}
_WORDS_BESIDE_TO = {"to", "todate", "date", "day", "time", "valid", "closed", "period", "up", "incl", "inclusive"}
LENGTH_WORDS = {"days", "duration", "length", "tage", "dauer", "dage"}

_DATE = (
    r"\d{1,4}(?:[./-]\s?)\w{1,9}(?:[./-]\s?)\d{1,4}"  # 2027-12-24, 24.12.2027 or 24-Dec-2027
    r"|\d{1,2}(?:st|nd|rd|th)?\W+\w+\W+\d{4}"  # 24 December 2027
    r"|[^\W\d]+\W+\d{1,2}(?:st|nd|rd|th)?\W+\d{4}"  # December 24, 2027
    r"|(?:19|20)\d{6}\b"  # 20271224
)
# A weekday may come first. A title such as "Closing days as of 1 June 2027" does not match.
_STARTS_WITH_DATE = re.compile(rf"\s*(?:[^\W\d]{{2,10}}\.?,? )?(?:{_DATE})")
_RANGE = re.compile(rf"\s*({_DATE})(?:\s*[-/\u2013\u2014]\s*|\s+(?:to|until|bis|til|till)\s+)({_DATE})\s*")
_DATE_AND_REMARK = re.compile(rf"\s*(?:{_DATE}) *([,;\t|]) *[^\W\d]")
_PART_OF_DATE = re.compile(r"\s*\d{1,2}(\.\d{1,2}\.|[/-]\d|\.? ?[^\W\d]{3})")
_TIME_OF_DAY = re.compile(r"\d{1,2}((:\d\d){1,2}|\.[03]0)?\s*([ap]m|uhr)|\d{1,2}((:\d\d){1,2}|\.[03]0)", re.IGNORECASE)
_LENGTH = re.compile(r"(\d{1,4})(?:[.,]\d+)?\s*(?:d|days|tage|dage)?", re.IGNORECASE)
_REPORT_LABEL = re.compile(
    r"((last |date )?(printed|updated|created|exported|generated|modified|revised|issued)|as of|version|stand|date"
    r"|datum|dato|erstellt|gedruckt|udskrevet|opdateret)( on| at| am| den)? ?:?",
    re.IGNORECASE,
)
_MIDNIGHT = re.compile(r"00?:00(:00)?|12:00(:00)? AM")


@dataclass
class TableDays:
    header: Row
    rows: list[Row]
    rows_without_date: list[int] = field(default_factory=list)  # It is complete once the days have been read.

    @classmethod
    def read(cls, content: bytes, options: TableOptions) -> "TableDays":
        rows = read_rows(content, DATE_HEADINGS, options)
        delimiter = _delimiter_of_list(rows)
        if delimiter and not options.delimiter:
            rows = read_rows(content, DATE_HEADINGS, replace(options, delimiter=delimiter))
        if options.header_row is None:
            start = _find_first_data_row(rows)
            _refuse_days_above(rows, start)
        else:
            start = find_header(rows, (), options.header_row) + 1
        header = rows[start - 1] if start else Row(0, [])
        # A printed report may repeat its header on each page.
        return cls(header, [row for row in rows[start:] if row.cells != header.cells])

    def __iter__(self) -> Iterator[date]:
        columns = self._choose_columns()
        if not columns:
            return
        texts_by_row = [(row, _split_range(row, columns)) for row in self.rows]
        # All the dates together decide whether 05/06/2027 is in May or in June.
        spelling = DateReader(text for _, texts in texts_by_row for text in texts)
        for row, (first_text, last_text) in texts_by_row:
            if not first_text and not last_text:
                self.rows_without_date.append(row.number)
                continue
            row.check_visible()
            try:
                yield from self._days_of(row, first_text, last_text, spelling)
            except ValidationError as error:
                raise ValidationError(f"row {row.number}: {error.messages[0]}") from None

    def _days_of(self, row: Row, first_text: str, last_text: str, spelling: DateReader) -> Iterator[date]:
        if not first_text:
            raise ValidationError(f"the range that ends on {last_text} has no first day.")
        first = parse_date(spelling.to_iso(first_text))
        last = parse_date(spelling.to_iso(last_text)) if last_text else first
        if last < first:
            raise ValidationError(f"the range ends on {last}, which is before its first day, {first}.")
        for column, heading in enumerate(self.header.cells):
            cell = row.cell(column).strip()
            # Outlook ends an event of whole days at the midnight after its last day.
            if _is_end(heading) and _MIDNIGHT.fullmatch(cell) and last > first:
                last -= timedelta(days=1)
            length = _LENGTH.fullmatch(cell) if _is_length(heading) else None
            if length and int(length[1]) > 1 and not last_text:
                raise ValidationError(
                    f"it lasts {length[1]} days. Give its last day in a column with the heading 'to'."
                )
        for offset in range((last - first).days + 1):
            yield first + timedelta(days=offset)

    def _choose_columns(self) -> list[int]:
        """Returns the column of the first day, and that of the last day if there is one."""
        headings = dict(enumerate(self.header.cells))
        with_dates = _date_columns(self.rows)
        if not with_dates:
            # Reading the column gives an error that names the row.
            return [column for column, heading in headings.items() if _is_start(heading)][-1:]
        # A last day such as "26.12." is no whole date. It must be refused and not ignored.
        ends = [
            column
            for column, heading in headings.items()
            if _is_end(heading)
            and (column in with_dates or any(_may_be_last_day(row.cell(column)) for row in self.rows))
        ]
        others = [column for column in with_dates if column not in ends]
        starts = [column for column in others if _is_start(headings.get(column, ""))]
        exact = [column for column in starts if column_key(headings[column]) in DATE_HEADINGS]
        firsts = exact or starts or others or ends
        if len(firsts) > 1 or len(ends) > 1:
            letters = ", ".join(map(column_letters, with_dates))
            raise ValidationError(
                f"Several columns contain dates ({letters}). "
                "Put the heading 'date' above the one to import, or 'from' and 'to' above a range."
            )
        if not others:
            return firsts
        if not ends:
            self._refuse_possible_ends(firsts[0], [column for column in others if column > firsts[0]])
        return firsts + ends

    def _refuse_possible_ends(self, first_column: int, columns: list[int]) -> None:
        """A column of later dates may be the last days, under a heading in a language that is not known here."""
        spelling = DateReader(row.cell(column) for row in self.rows for column in (first_column, *columns))
        for column in columns:
            try:
                lengths = [
                    parse_date(spelling.to_iso(row.cell(column))) - parse_date(spelling.to_iso(row.cell(first_column)))
                    for row in self.rows
                    if row.cell(column).strip() and row.cell(first_column).strip()
                ]
            except ValidationError:
                continue
            if any(lengths) and min(lengths) >= timedelta():
                raise ValidationError(
                    f"Column {column_letters(column)} has later dates. "
                    "If they are the last days of ranges, give it the heading 'to'. Otherwise delete it."
                )


def _delimiter_of_list(rows: list[Row]) -> str:
    """A typed list of dates is no regular table, so the dates show best how to split it. Returns "" if it is fine."""
    if all(len(row.cells) == 1 for row in rows):
        remarks = (_DATE_AND_REMARK.match(row.cells[0]) for row in rows)
        return next((remark[1] for remark in remarks if remark), "")
    # The comma of "June 5, 2027" is no delimiter.
    sample = rows[:SAMPLE_ROWS]
    if not _date_columns(sample) and any(_has_date(", ".join(row.cells)) for row in sample):
        return NO_DELIMITER
    return ""


def _has_date(cell: str) -> bool:
    return _STARTS_WITH_DATE.match(cell[:60]) is not None


def _may_be_last_day(cell: str) -> bool:
    """A column such as "End" may have times of day, and "To" may have people."""
    if isinstance(cell, Cell) and cell.problem:
        return True
    return any(character.isdigit() for character in cell) and not _TIME_OF_DAY.fullmatch(cell.strip())


def _date_columns(rows: list[Row]) -> list[int]:
    return sorted({column for row in rows for column, cell in enumerate(row.cells) if _has_date(cell)})


def _split_words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def _words(heading: str) -> set[str]:
    """Also splits a compound such as "Enddatum" or "StartDate"."""
    words = _split_words(heading)
    return {column_key(heading), *words, *(re.sub("(date|datum|dato)$", "", word) for word in words)}


def _is_end(heading: str) -> bool:
    # "Back to work" and "Moved to" do not name the last day of a range, but "Date to" and "Closed until" do.
    words = _words(heading)
    if "to" in words and not set(_split_words(heading)) <= _WORDS_BESIDE_TO:
        return False
    return bool(words & END_WORDS)


def _is_length(heading: str) -> bool:
    """The heading "No. of days" is a length, and "Days left" is not."""
    return column_key(heading).rpartition("_")[2].strip("()") in LENGTH_WORDS


def _is_start(heading: str) -> bool:
    return bool(_words(heading) & (DATE_HEADINGS | START_WORDS))


def _find_first_data_row(rows: list[Row]) -> int:
    """A list of dates needs no header, so its first row may have to be found by its content."""
    first_with_date = None
    for index, row in enumerate(rows):
        columns = _date_columns([row])
        # A row such as "Printed:", "2027-01-05" is a title.
        if columns and not _is_date_of_report(row, columns[0]) and not _has_label(row, columns[0]):
            first_with_date = index
            break
    for index, row in enumerate(rows[:SAMPLE_ROWS]):
        headed = {column for column, heading in enumerate(row.cells) if _is_heading(heading)}
        if not headed or _date_columns([row]):
            continue
        if first_with_date is None:
            return index + 1
        is_set_apart = index <= first_with_date or row.number > rows[index - 1].number + 1
        if is_set_apart and headed & set(_date_columns(rows[index + 1 : index + SAMPLE_ROWS])):
            return index + 1
    return _include_bad_dates(rows, first_with_date) if first_with_date else 0


def _is_date_of_report(row: Row, column: int) -> bool:
    return column > 0 and _REPORT_LABEL.fullmatch(row.cell(column - 1).strip()) is not None


def _has_label(row: Row, column: int) -> bool:
    return column > 0 and row.cell(column - 1).strip().endswith(":")


def _refuse_days_above(rows: list[Row], start: int) -> None:
    """A title may have the date of printing. Any other date above the table may be a day that would be lost."""
    has_header = start > 0 and not _date_columns([rows[start - 1]])
    for row in rows[:start]:
        columns = _date_columns([row])
        if columns and not _is_date_of_report(row, columns[0]) and not (has_header and _has_label(row, columns[0])):
            raise ValidationError(
                f"row {row.number}: {row.quote()} has a date, but is above the table. "
                f"If it is a day to import, move it into the table. Otherwise: {CHOOSE_HEADER.lower()}."
            )


def _include_bad_dates(rows: list[Row], start: int) -> int:
    """The rows just above the first date may be data with a mistake in the date. Only the top one can be a header."""
    column = _date_columns([rows[start]])[0]
    width = len(rows[start].cells)
    while start > 0:
        two_above = rows[max(start - 2, 0) : start]
        is_in_table = width > 1 and [len(row.cells) for row in two_above] == [width, width]
        is_in_table = is_in_table and rows[start].number - two_above[0].number == 2 and not _date_columns(two_above)
        cell = rows[start - 1].cell(column)
        is_bad_date = _PART_OF_DATE.match(cell) or (isinstance(cell, Cell) and cell.problem)
        if not is_in_table and not is_bad_date:
            break
        start -= 1
    return start


def _is_heading(cell: str) -> bool:
    return column_key(cell) in DATE_HEADINGS | START_WORDS or column_key(cell).endswith("_date")


def _split_range(row: Row, columns: list[int]) -> tuple[str, str]:
    """Returns the texts of the first and the last day. Either may be empty."""
    for column in columns:
        row.check_cell(column)
    first = row.cell(columns[0]).strip()
    # People type a dash where a range has only one day.
    last = row.cell(columns[1]).strip(" -\u2013\u2014").strip() if len(columns) > 1 else ""
    in_one_cell = _RANGE.fullmatch(first)
    if in_one_cell and not last:
        return in_one_cell[1], in_one_cell[2]
    return first, last
