"""Reading the cells of XLSX, XLS and ODS files."""

import io
from datetime import date, datetime

import pytest
import xlwt
from django.core.exceptions import ValidationError

from orchestrator.tables.options import TableOptions
from orchestrator.tables.reading import read_table
from tests.support.spreadsheets import ods, parts_of, rewritten, with_rows, workbook, zip_of

HEADER = ["a", "b"]


def read(content, sheet=""):
    table = read_table(content, HEADER, TableOptions(sheet=sheet))
    return [list(table.cells_of(row).values()) for row in table.rows]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (4711, '"INV-"00000', "INV-04711"),
        (123456, r"000\-00\-0000", "000-12-3456"),
        (123456, "000-00-0000", "000-12-3456"),
        (1234567, "000", "1234567"),
        (7, r"\K000_);[Red]\(0\)", "K007"),
        (7, '"No. "General', "No. 7"),
        (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-1234"),
        (2125551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(212) 555-1234"),
        (12.5, "000", "12.5"),
        (12.345, "0.00", "12.345"),
        (1200, '#,##0 "kr"', "1200"),
        (1200, "0 [$€-407]", "1200"),
        (1, "0%", "1"),
        (0.00001, "0.00000", "0.00001"),
        (datetime(9999, 12, 31, 23, 59, 59, 997000), "dd.mm.yyyy hh:mm", "9999-12-31 23:59:59"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "0.00E+00", "123456789012"),
        (date(2027, 1, 5), "dd.mm.yyyy", "2027-01-05"),
        (datetime(2027, 1, 5), "dd.mm.yyyy hh:mm", "2027-01-05 00:00:00"),
        ("one_x000D_\ntwo", "General", "one\r\ntwo"),
    ],
)
def test_a_format_counts_only_if_it_pads_or_labels_a_whole_number(value, number_format, shown):
    assert read(workbook([[], [None, *HEADER], [None, "x", value]], {"C3": number_format})) == [["x", shown]]


def test_a_strict_workbook_is_read():
    strict = {
        "http://schemas.openxmlformats.org/spreadsheetml/2006/main": "http://purl.oclc.org/ooxml/spreadsheetml/main",
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships": "http://purl.oclc.org/ooxml/officeDocument/relationships",
        't="n"><v>46392<': 't="d"><v>2027-01-05<',
    }
    content = rewritten(workbook([HEADER, [7, date(2027, 1, 5)]], {"A2": "000"}), strict)
    assert read(content) == [["007", "2027-01-05"]]


def test_a_formula_gives_its_stored_result():
    content = with_rows(
        [HEADER], '<row r="2"><c r="A2"><f>1+1</f><v>2</v></c><c r="B2" t="str"><f>""</f><v/></c></row>'
    )
    assert read(content) == [["2", ""]]


def test_a_value_that_is_merged_down_belongs_to_each_row_that_has_values():
    content = workbook([HEADER, ["Nord", 1], [None, 2], ["West", 4], []], merged=["A2:A3", "A4:A5", "B4:B5"])
    assert read(content) == [["Nord", "1"], ["Nord", "2"], ["West", "4"]]


def test_what_is_above_the_header_may_be_hidden_merged_or_an_error():
    content = workbook([["Report"], ["#REF!"], ["=TODAY()"], HEADER, ["x", 1]], merged=["A1:B1"], hidden_rows=[2])
    assert read(content) == [["x", "1"]]


def test_blank_cells_in_the_last_column_are_ignored():
    rows = "".join(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c><c r="XFD{n}" s="0"/></row>' for n in range(2, 1002))
    assert len(read(with_rows([HEADER], rows))) == 1000


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (lambda: workbook([HEADER, ["x", "=1+1"]]), "row 2, cell B2: its formula has no stored result"),
        (lambda: workbook([HEADER, ["x", 1], ["=A2", "=B2"]]), "cell A3: its formula has no stored result"),
        (lambda: with_rows([HEADER], '<row r="2"><c r="A2"><f>1+1</f><v>0</v></c></row>'), "A2: its formula has no"),
        (lambda: workbook([HEADER, ["x", "#N/A"]]), "cell B2: it has the error #N/A"),
        (lambda: workbook([HEADER, ["x", 12345678901234567]]), "cell B2: .* has lost its last"),
        (lambda: workbook([HEADER, ["x", 1], ["y", 2]], hidden_rows=[3]), "row 3: this row is hidden"),
        (lambda: workbook([HEADER, ["North"], ["x", 1]], merged=["A2:B2"]), "A2: it is merged across"),
        (lambda: workbook([HEADER], sheets={"April": [HEADER]}), r"several sheets \(Sheet, April\).*--sheet"),
        (lambda: workbook([HEADER, ["x", "a_x0000_"]]), "cell B2: Text cannot contain a NUL"),
        (lambda: with_rows([HEADER], '<row r="2"><c r="A2"><v>NaN</v></c></row>'), "A2: it has the error NaN"),
        (lambda: with_rows([HEADER], '<row><c r="XFD2" t="inlineStr"><is/></c></row>'), "row 2: .* 500 columns"),
        (lambda: workbook([]), "The file is empty"),
        (lambda: workbook([HEADER])[:-100], "damaged"),
        (lambda: zip_of({"word/document.xml": "<a/>"}), "not an XLSX, XLS or ODS workbook"),
        (lambda: with_rows([HEADER], f"<row>{'<c/>' * 20_000}</row>"), "row 2: this row has more than 500 columns"),
        (lambda: with_rows([HEADER], '<row r="1000000"><c r="SF1000000"><v>1</v></c></row>'), "4,000,000 cells"),
        (lambda: with_rows([HEADER], "<a>" * 200), "too deeply"),
    ],
)
def test_a_workbook_that_cannot_be_read_as_it_looks_is_refused(content, error):
    with pytest.raises(ValidationError, match=error):
        read(content())


def test_a_long_text_that_many_cells_share_is_refused():
    rows = '<row><c t="s"><v>0</v></c></row>' * 100
    strings = f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>"
    content = zip_of(parts_of(with_rows([HEADER], rows)) | {"xl/sharedStrings.xml": strings})
    with pytest.raises(ValidationError, match="60,000,000 characters"):
        read(content)


def test_a_sheet_is_chosen_by_name_or_number_and_notes_are_ignored():
    content = workbook([HEADER, ["x", 1]], sheets={"April": [HEADER, ["y", 2]]})
    assert read(content, "april") == read(content, "2") == [["y", "2"]]
    with pytest.raises(ValidationError, match="The file has: Sheet, April"):
        read(content, "May")
    assert read(workbook([HEADER, ["x", 1]], sheets={"Read me": [["Exported today"]]})) == [["x", "1"]]


def xls(*, is_last_row_hidden):
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    sheet.write(0, 0, "a")
    sheet.write(0, 1, "b")
    sheet.write_merge(1, 2, 0, 0, "Søren")
    sheet.write(1, 1, 4711, xlwt.easyxf(num_format_str='"INV-"00000'))
    sheet.write(2, 1, date(2027, 1, 5), xlwt.easyxf(num_format_str="dd.mm.yyyy"))
    sheet.row(2).hidden = is_last_row_hidden
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def test_an_xls_file_is_read_by_the_same_rules():
    assert read(xls(is_last_row_hidden=False)) == [["Søren", "INV-04711"], ["Søren", "2027-01-05"]]
    with pytest.raises(ValidationError, match="row 3: this row is hidden"):
        read(xls(is_last_row_hidden=True))


def ods_cell(shown, value=None, attributes=""):
    kind = 'office:value-type="string"' if value is None else f'office:value-type="float" office:value="{value}"'
    return f"<table:table-cell {kind} {attributes}><text:p>{shown}</text:p></table:table-cell>"


def ods_row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


ODS_HEADER = ods_row(ods_cell("a"), ods_cell("b"))


def test_an_ods_file_is_read_by_the_same_rules():
    blank_cells = '<table:table-cell table:number-columns-repeated="16382"/>'
    rows = [
        ODS_HEADER,
        ods_row(ods_cell("Nord", attributes='table:number-rows-spanned="2"'), ods_cell("INV-04711", 4711), blank_cells),
        ods_row("<table:covered-table-cell/>", ods_cell("1.200 kr", 1200)),
        ods_row(ods_cell("West"), ods_cell("12.35", 12.345), attributes='table:number-rows-repeated="2"'),
        ods_row(blank_cells, attributes='table:number-rows-repeated="1048571"'),
    ]
    assert read(ods("".join(rows))) == [["Nord", "INV-04711"], ["Nord", "1200"], ["West", "12.345"], ["West", "12.345"]]


@pytest.mark.parametrize(
    ("row", "error"),
    [
        (ods_row(ods_cell("x"), attributes='table:visibility="filter"'), "row 2: this row is hidden"),
        (ods_row(ods_cell("#N/A", attributes='table:formula="of:=NA()"')), "A2: it has the error #N/A"),
        (ods_row('<table:table-cell table:formula="of:=1+1"/>'), "A2: its formula has no stored result"),
        (ods_row(ods_cell("x"), attributes='table:number-rows-repeated="999999999"'), "cells"),
    ],
    ids=["hidden", "error", "formula", "repeated"],
)
def test_an_ods_file_is_refused_by_the_same_rules(row, error):
    with pytest.raises(ValidationError, match=error):
        read(ods(ODS_HEADER + row))


def with_formula(formula):
    cells = f'<c r="A4" t="inlineStr"><is><t>Kokku</t></is></c><c r="B4"><f>{formula}</f><v>30</v></c>'
    return with_rows([HEADER, ["x", 10], ["y", 20]], f'<row r="4">{cells}</row>')


@pytest.mark.parametrize("formula", ["SUM(B2:B3)", "ROUND(AVERAGE($B$2:B3),2)", "SUBTOTAL(109,Table1[b])"])
def test_a_formula_that_sums_up_its_column_is_a_total_whatever_its_label(formula):
    with pytest.raises(ValidationError, match="cell B4: its formula makes a total"):
        read(with_formula(formula))


@pytest.mark.parametrize("formula", ["SUM(C4:D4)", "SUM(C$2:C4)", "SUM(Costs!B2:B3)", "COUNT(B$1:B3)+1", "B3+10"])
def test_another_formula_is_no_total(formula):
    assert read(with_formula(formula))[-1] == ["Kokku", "30"]


def test_an_ods_formula_that_sums_up_its_column_is_a_total():
    total = ods_cell("30", 30, 'table:formula="of:=SUM([.B2:.B3])"')
    rows = [
        ods_row(ods_cell(name), cell) for name, cell in (("x", ods_cell(1, 1)), ("y", ods_cell(2, 2)), ("z", total))
    ]
    with pytest.raises(ValidationError, match="cell B4: its formula makes a total"):
        read(ods(ODS_HEADER + "".join(rows)))


def test_a_title_that_is_merged_across_the_table_is_not_its_header():
    assert read(workbook([["Customers"], ["Name", "City"], ["Nord", "Bonn"]], merged=["A1:B1"])) == [["Nord", "Bonn"]]
