"""Finding the delimiter, the header and the end of a table. In these tests, " / " separates the rows."""

import pytest
from django.core.exceptions import ValidationError

from orchestrator.tables.options import TableOptions
from orchestrator.tables.reading import read_table
from orchestrator.tables.writing import write_table


def read(text, **options):
    content = text.replace(" / ", "\n").encode()
    table = read_table(content, ["reference", "priority"], TableOptions.from_values(options))
    rows = [table.columns, *(table.cells_of(row).values() for row in table.rows)]
    return " / ".join("|".join(cells) for cells in rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kunde;Betrag, EUR / Nord AG;12,50", "Kunde|Betrag, EUR / Nord AG|12,50"),
        ("Name, Ort, Land;Nr / Nord, Bonn, DE;1", "Name, Ort, Land|Nr / Nord, Bonn, DE|1"),
        ("Name\tNet,gross / Nord\t1,2", "Name|Net,gross / Nord|1,2"),
        ('"a,b";"c" / "d,e";"f"', "a,b|c / d,e|f"),
        ("id, tags / 1, a;b / 2, c;d", "id|tags / 1|a;b / 2|c;d"),
        ("Invoices, March / Name;Amount / Nord;1,5 / West;2,5", "Name|Amount / Nord|1,5 / West|2,5"),
        ("Name / Nord AG / West, KG / Ost", "Name / Nord AG / West, KG / Ost"),
        ('Name / "Nord, AG" / "West, KG"', "Name / Nord, AG / West, KG"),
        ("sep=: / a:b / 1:2", "a|b / 1|2"),
        ("| a | b | / |---|---:| / | x | y |", "a|b / x |y "),
        (",account / 0,K-100 / 1,K-200", "account / K-100 / K-200"),
        (
            "Account:;55500;Currency:;EUR /  / Date;Text;Payee;Amount / 05.01.2027;Rent;Nord;-12,50",
            "Date|Text|Payee|Amount / 05.01.2027|Rent|Nord|-12,50",
        ),
        ("Account:;Main / Owner:;Nord / Payee;Amount / West;5", "Payee|Amount / West|5"),
        ("Account;55500 /  / Payee;Amount / West;5", "Payee|Amount / West|5"),
        ("Customers /  / Name,City / Nord,Bonn", "Name|City / Nord|Bonn"),
        ("Name,City /  / Nord,Bonn /  / West,Kiel", "Name|City / Nord|Bonn / West|Kiel"),
        ("Name,Amount /  / Nord,1 / West,2", "Name|Amount / Nord|1 / West|2"),
        ("Name,2026,2027 / Nord,10,20", "Name|2026|2027 / Nord|10|20"),
        ("reference,priority / a,high / b,5 / c,7", "reference|priority / a|high / b|5 / c|7"),
        ('a,b / ="00417","=""007"""', "a|b / 00417|007"),
        ("a,b / Shell,5 / Total Energies,7", "a|b / Shell|5 / Total Energies|7"),
        ("a,b,c / x,10,n / y,20,n / z,45,", "a|b|c / x|10|n / y|20|n / z|45|"),
        ("a,b,c / 1,x,n / 2,y,n / 3,z,", "a|b|c / 1|x|n / 2|y|n / 3|z|"),
        ("a,b / x,n/a / y,1 / z,2", "a|b / x|n/a / y|1 / z|2"),
        ("a,b / x,10 / y,20 / z,30", "a|b / x|10 / y|20 / z|30"),
        ("Account:;55500 /  / Name;City / Nord;Bonn", "Name|City / Nord|Bonn"),
        ("a,b / x,50 / ,50 / ,100 / y,7", "a|b / x|50 / |50 / |100 / y|7"),
        ("a,b,c / A1,x,5 / A2,y,6 / ,z,11 / A3,x,5", "a|b|c / A1|x|5 / A2|y|6 / |z|11 / A3|x|5"),
        ("a,b,c,d / 1,x,100,n / 2,y,100,n / 3,z,200,", "a|b|c|d / 1|x|100|n / 2|y|100|n / 3|z|200|"),
        ("Name,No / Nord,A-17 / West,123 / Ost,234", "Name|No / Nord|A-17 / West|123 / Ost|234"),
        ("Name,Zip / Nord,SW1A / West,123 / Ost,234", "Name|Zip / Nord|SW1A / West|123 / Ost|234"),
        ("Account: 55500;Currency: EUR / Payee;Amount / West;5", "Payee|Amount / West|5"),
        ("a,b / x,<table><tr></tr></table>", "a|b / x|<table><tr></tr></table>"),
        ("\ufeffa,b / x,1 / \ufeffa,b / y,2 / \x1a", "a|b / x|1 / y|2"),
        ("a,b / Shell,5 / Total Energies,5", "a|b / Shell|5 / Total Energies|5"),
        ("a,b,c / Shell,1,x / Nord,2,y / Total Energies,3,z", "a|b|c / Shell|1|x / Nord|2|y / Total Energies|3|z"),
        ("amount / 10 / 20 / 30", "amount / 10 / 20 / 30"),
    ],
)
def test_a_table_is_read_as_its_author_sees_it(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "error", "options", "expected"),
    [
        ("a,b;c / 1,2;3", "by commas or by semicolons", {"delimiter": ";"}, "a,b|c / 1,2|3"),
        ("a,b;c / 1,2;3", "--delimiter", {"delimiter": "comma"}, "a|b;c / 1|2;3"),
        ("Name / Nord, AG / West, KG", "row 1 .* or row 2", {"header_row": 1}, "Name / Nord, AG / West, KG"),
        ("Name / Nord, AG / West, KG", "--header-row", {"delimiter": r"\t"}, "Name / Nord, AG / West, KG"),
        ("Title / Name,City / Nord,Bonn", "--header-row", {"header_row": 2}, "Name|City / Nord|Bonn"),
        ("Betrag / 12,50 / 13,20", "row 2: .* may not be the header", {"header_row": 1}, "Betrag / 12,50 / 13,20"),
        ("Nord,5 / West,6", "row 1: .* may not be the header", {"header_row": 1}, "Nord|5 / West|6"),
        ("INV-1 / INV-2", "row 1: .* may not be the header", {"header_row": 1}, "INV-1 / INV-2"),
        ("Owner,Nord /  / Payee,Amount / West,5", "row 1 .* or row 3", {"header_row": 3}, "Payee|Amount / West|5"),
        ("Owner,Nord /  / Name,City / West,Kiel", "row 1 .* or row 3", {"header_row": 3}, "Name|City / West|Kiel"),
        ("Who,Sum / Name,Net / a,1 / b,2", "header has two rows", {"header_row": 2}, "Name|Net / a|1 / b|2"),
        ("Betrag, EUR / 12,50 / 13,20", "decimal commas", {"delimiter": ";"}, "Betrag, EUR / 12,50 / 13,20"),
        ("Name /  / Nord, AG / West, KG", "row 1 .* or row 3", {"header_row": 1}, "Name / Nord, AG / West, KG"),
        ("Street / Markt, A / Ring, 13", "row 1 .* or row 2", {"header_row": 1}, "Street / Markt, A / Ring, 13"),
        ('"a,b" / "1,2"', "each row is one cell", {"header_row": 1}, "a,b / 1,2"),
    ],
)
def test_a_doubtful_guess_is_refused_and_an_option_settles_it(text, error, options, expected):
    with pytest.raises(ValidationError, match=error):
        read(text)
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "empty"),
        ("<html><body><table><tr><td>a</td></tr></table>", "a web page"),
        ("<!-- Report --> / <TABLE border=1> / <tr><td>a", "a web page"),
        ('<?xml version="1.0"?> / <Workbook><Table>', "is XML"),
        ('[{"a": 1}]', "is JSON"),
        ("a,b / x,1 / y,#N/A", "row 3, cell B3: it has the error #N/A"),
        ("a,b / x,1 / y,########", "cell B3: it has the error ########"),
        ("a,b / x,1 / y,Err:502", "cell B3: it has the error Err:502"),
        ("a;b / x;1 / y;#WERT!", "cell B3: it has the error #WERT!"),
        ("a,b / ,EUR / x,1 / y,2", "header has two rows"),
        ("a,b / x,10 / y,20 / ,30", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 / 30", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 / 2 invoices,30", "row 4: this looks like a total"),
        ("a,b / v,1 / w,1 / x,2 / y,3 / z,4 / Kokku,11", "row 7: this looks like a total"),
        ("Report;March;by / Date;Text;Amount / 2027-01-05;Rent;5", "row 1 .* or row 2"),
        ("a,b / x,10 / ,10", "row 3: this looks like a total"),
        ("a,b,c / x,n,10 / y,n,20 / All,,30", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 / Total (2 invoices),30.5", "row 4: this looks like a total"),
        ("a,b,c / x,EUR,10 / Total,EUR,10", "row 3: this looks like a total"),
        ("a,b / x,10 / y,20 / Nord Total,30 / z,5", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 / Sum,30 / Printed today", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 /  / (2 rows affected)", "row 5: .* a note below the table"),
        ("a,b,c / A1,x,5 EUR / A2,y,6 EUR / ,,11 EUR", "row 4: this looks like a total"),
        ("a;b;c / A1;x;kr 5,00 / A2;y;kr 6,00 / ;;kr 11,00", "row 4: this looks like a total"),
        ("a;b;c / A1;1.200;EUR / A2;1.300;EUR / ;2.500;EUR", "row 4: this looks like a total"),
        ("a;b / x;(5.00) / y;16 / Invoice total;11", "row 4: this looks like a total"),
        ("a;b / x;5,00- / y;16,- / Invoice total;11", "row 4: this looks like a total"),
        ("a;b / x;5 / y;6 / Gesamtbetrag;11", "row 4: this looks like a total"),
        ("a;b;c / x;n;5 / y;n;6 / Closing balance;;1200", "row 4: this looks like a total"),
        ("a,b,c / A1,x,5 / A2,y,6 / ,,11 / A3,x,5 / A4,y,7", "row 4: this looks like a total"),
        ("a,b,c / A1,x,5 / A2,y,6 / ,Net,11 / ,VAT,2.75 / ,Gross,13.75", "row 4: this looks like a total"),
        ("a,b / x,10 / y,20 /  / Page 1 of 1 / Printed today", "row 5: .* a note below the table"),
        ("a,b / x,10 / y,20 /  / Confidential", "row 5: .* a note below the table"),
        ("a,b,c / x,n,10 / y,n,20 /  / Rows:,2", "row 5: .* a note below the table"),
        ("Account: Main;Currency: EUR / Name;City / Nord;Bonn", "row 1: .* may not be the header"),
        ("Report / <table><tr><td>a</td></tr> / </table>", "a web page"),
        ("<tr><td>a</td></tr> / <tr><td>b</td></tr>", "a web page"),
        ("<Invoices> / <Invoice>a</Invoice> / </Invoices>", "is XML"),
        ("ID;PWXL;N;E / C;Y1;X1;K5 / E", "is SYLK"),
        ("a,b / x,1 / b,a / 2,y", "row 3: the headings are repeated in another order"),
        ("a,b / x,5 / Invoice total,5", "row 3: this looks like a total"),
        ("a,b / x,5 / y,6 /  / All,11", "row 5: this looks like a total"),
        ("a,b / x,10 / y,20 / Total Nord,30 / z,5", "row 4: this looks like a total"),
        ("a,b / " + "1," * 20_000, "row 2: this row has more than 500 columns"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_not_data_is_refused_with_its_row_and_cause(text, error):
    with pytest.raises(ValidationError, match=error):
        read(text)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"header_row": 9}, "row 9: .* cannot be the header"),
        ({"delimiter": ";;"}, "one character"),
        ({"sheet": "a"}, "no sheet"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, error):
    with pytest.raises(ValidationError, match=error):
        read("a,b / 1,2", **options)


def test_a_file_that_ends_after_sep_is_read_without_a_crash():
    assert read("sep=") == "sep="


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_text_that_looks_like_an_error_a_formula_or_an_escape_survives_an_export(file_format):
    texts = ["#N/A", "'#N/A", '="007"', "a_x000D_b", "a\r\nb"]
    table = read_table(write_table([list("abcde"), texts], file_format, "t"), [])
    assert table.rows[0].cells == texts
