"""Refuses the totals and footers of a report, which a robot would book as invoices."""

import re
from contextlib import suppress
from itertools import islice, pairwise

from django.core.exceptions import ValidationError

from orchestrator.tables.cells import Row, stored_number
from orchestrator.tables.headers import is_number
from orchestrator.tables.numbers import parse_number

MAX_SUBTOTALS_CHECKED = 5  # Each check adds up the rows above, and the first subtotal is enough to refuse the file.
MIN_ROWS_FOR_A_SURE_SUM = 5
MAX_NOTES = 10

_WORD = (
    r"(?:grand |sub-?)?totals?|sum|summa|(?:gesamt|zwischen|end)?summe|gesamt|(?:gesamt)?ergebnis|i ?alt|totalt"
    r"|totaal|totale|totaux|somme|yhteensä|suma|razem|celkem|toplam|összesen|итого|合计|合計"
    r"|(?:gesamt|end|rechnungs)betrag|insgesamt|totalbeløb|subtotaal|amount due|Σ"
    r"|(?:opening |closing )?balance|(?:anfangs|end)?saldo|kontostand"
)
_HAS_WORD = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)
_ENDS_WITH_WORD = re.compile(rf"\b(?:{_WORD})\W*$", re.IGNORECASE)
# "Total:" and "Total (2 invoices)" match, and "Total Energies" does not.
_LABEL = re.compile(rf"(?:{_WORD})\s*(?:$|[:(=\d]|(?:amount|due|of|for|eur|usd|gbp|dkk)\b)", re.IGNORECASE)
_SUM_LABEL = re.compile(r"net(to)?|gross|brutto|.*:", re.IGNORECASE)
_CURRENCY = r"(?:[A-Z]{3}|[Kk]r\.?|zł|Kč|Fr\.)"
# Matches "1.200,50 EUR", "kr 5", "$-5", "(5.00)", "5,00-" and "5,-".
_AMOUNT = re.compile(
    rf"(?P<before>\W*(?:{_CURRENCY}(?!-)\W*)?)(?P<digits>\d(?:[\d.,'\u2019\s]*\d)?)(?:[.,]-)?"
    rf"(?P<after>\W*(?:{_CURRENCY}\W*)?)"
)
_THOUSANDS = re.compile(r"^([1-9]\d{0,2})[.,](\d{3})$")


def refuse_totals(rows: list[Row]) -> None:
    if len(rows) < 2:
        return
    labelled = (index for index, row in enumerate(rows) if index and _HAS_WORD.search(_label(row)))
    for index in islice(labelled, MAX_SUBTOTALS_CHECKED):
        # Two invoices may have the same amount, and the second may be from "Total Energies".
        is_sure = index > 1 or _has_total_label(rows[index]) or _ENDS_WITH_WORD.search(_label(rows[index]))
        if is_sure and _has_sum(rows[index], rows[:index]):
            raise ValidationError(f"row {rows[index].number}: this looks like a total of the rows above. Delete it.")

    _refuse_unlabelled_subtotals(rows)
    *above, last = rows
    if _has_total_label(last) or _is_unlabelled_total(last, above):
        raise ValidationError(f"row {last.number}: this looks like a total. Delete it, or if it is data, move it up.")
    note = last if _is_footer(last, above) else _find_notes_after_gap(rows)
    if note:
        raise ValidationError(
            f"row {note.number}: {note.quote()} looks like a note below the table. "
            "Delete it, or if it is data, move it up."
        )


def _refuse_unlabelled_subtotals(rows: list[Row]) -> None:
    """Such a row lacks the first column, and adds up the rows directly above it that have that column."""
    first_column = next(column for column, cell in enumerate(rows[0].cells) if cell.strip())
    start = 0
    for index, row in enumerate(rows):
        if row.cell(first_column).strip():
            continue
        group = rows[start:index]
        start = index + 1
        if len(group) < 2:
            continue
        # A row of data may lack its first cell too, but it has the text that the other rows have.
        is_sparse = len(row.filled_cells()) < min(len(other.filled_cells()) for other in group)
        texts = [cell for cell in row.filled_cells() if not _is_amount(cell)]
        is_bare = not texts or (len(texts) == 1 and _SUM_LABEL.fullmatch(texts[0]))
        if is_sparse and is_bare and _has_sum(row, group):
            raise ValidationError(f"row {row.number}: this looks like a total of the rows above. Delete it.")


def _find_notes_after_gap(rows: list[Row]) -> Row | None:
    """Returns the first of the last rows if an empty row sets them apart, and they are narrower than all others."""
    steps = [below.number - row.number for row, below in pairwise(rows)]
    # Some programs write an empty line after every row.
    usual_step = min(steps)
    start = max((index + 1 for index, step in enumerate(steps) if step > usual_step), default=0)
    if not start or len(rows) - start > MAX_NOTES:
        return None
    widest_note = max(len(row.filled_cells()) for row in rows[start:])
    narrowest_row = min(len(row.filled_cells()) for row in rows[:start])
    is_short = widest_note == 1 or all(_label(row).endswith(":") for row in rows[start:])
    return rows[start] if is_short and widest_note < narrowest_row else None


def _label(row: Row) -> str:
    return next(cell.strip() for cell in row.cells if cell.strip())


def _has_total_label(row: Row) -> bool:
    """A customer may be named Total too, but that row has other text."""
    label, *others = row.filled_cells()
    return _LABEL.match(label) is not None and all(map(_is_amount, others))


def _is_amount(text: str) -> bool:
    return not text[0].isalpha() or re.fullmatch(r"([A-Z]{3}|kr\.?)([\s\d.,-]*)", text) is not None


def _is_unlabelled_total(last: Row, above: list[Row]) -> bool:
    """In a few rows, one amount can be the sum of the others by chance. So a further sign is needed."""
    columns = range(len(above[0].cells))
    gaps = [n for n in columns if not last.cell(n).strip() and all(row.cell(n).strip() for row in above)]
    has_only_numbers = _has_only_numbers(last)
    if len(above) == 1:
        return bool(gaps) and has_only_numbers and _has_sum(last, above)
    if gaps and has_only_numbers:
        lacks_first_column = not any(cell.strip() for cell in above[0].cells[: gaps[0]])
        amount = _amount(last.cells[-1])
        if lacks_first_column or any(_is_sum(amount, above, column) for column in gaps):
            return True
    # An optional column at the end, such as a note, is no sign if the row has all that tells whose row it is.
    if gaps and gaps[0] == len(last.cells) > 2:
        gaps = []
    is_count = _label(last).startswith(f"{len(above)} ")
    has_enough_rows = len(above) >= MIN_ROWS_FOR_A_SURE_SUM and len(columns) > 1
    is_set_apart = last.number - above[-1].number > above[-1].number - above[-2].number
    return bool(gaps or is_count or has_enough_rows or is_set_apart) and _has_sum(last, above)


def _has_only_numbers(row: Row) -> bool:
    return all(is_number(cell) or _amount(cell) for cell in row.filled_cells())


def _has_sum(total: Row, above: list[Row]) -> bool:
    label = _label(total)
    # The row of a customer such as "Total Energies" has no more empty cells than the others.
    is_name = not (_LABEL.match(label) or _ENDS_WITH_WORD.search(label))
    is_like_data = is_name and len(total.filled_cells()) >= min(len(row.filled_cells()) for row in above)
    has_word = _HAS_WORD.search(label) and not is_like_data
    for column, cell in enumerate(total.cells):
        amount = _amount(cell)
        # The running numbers 1, 2, 3 and the quantities 1, 1, 2 add up by chance.
        if (amount in (2, 3) and not has_word) or not _is_sum(amount, above, column):
            continue
        # So does an amount that is repeated in a column that is nearly empty.
        if has_word or sum(bool(_amount(row.cell(column))) for row in above) > len(above) / 2:
            return True
    return False


def _is_sum(amount: float, rows: list[Row], column: int) -> bool:
    return bool(amount) and abs(sum(_amount(row.cell(column)) for row in rows) - amount) < 0.015


def _amount(cell: str) -> float:
    number = stored_number(cell)
    if number is not None:
        return number
    # This is only compared with a sum, so it can be more lenient than the reading of a value.
    match = _AMOUNT.fullmatch(cell.strip()[:50])
    if not match:
        return 0
    sign = -1 if re.search(r"[-(\u2212]", match["before"]) or match["after"].endswith("-") else 1
    with suppress(ValidationError):
        return sign * parse_number(_THOUSANDS.sub(r"\1\2", match["digits"]))
    return 0


def _is_footer(last: Row, above: list[Row]) -> bool:
    """Detects a line such as "Printed on 5 March" or "(2 rows affected)"."""
    if len(last.filled_cells()) > 1 or " " not in _label(last) or any(len(row.filled_cells()) < 2 for row in above):
        return False
    follows_gap = last.number > above[-1].number + 1
    column = len(last.cells) - 1
    return follows_gap or not any(" " in row.cell(column).strip() for row in above)
