"""Builds workbooks for the tests of uploads and imports."""

import io
import zipfile

import openpyxl


def workbook(rows, formats=None, *, merged=(), hidden_rows=(), sheets=None):
    """Returns an XLSX file. `formats` maps a cell, such as "A2", to its number format. `sheets` has further sheets."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    for cells in merged:
        book.active.merge_cells(cells)
    for number in hidden_rows:
        book.active.row_dimensions[number].hidden = True
    for title, other_rows in (sheets or {}).items():
        sheet = book.create_sheet(title)
        for row in other_rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def zip_of(parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def rewritten(content, replacements):
    """Replaces text in the XML of a workbook, to get what openpyxl cannot write."""
    parts = parts_of(content)
    for old, new in replacements.items():
        assert any(old in text for text in parts.values()), old
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    return zip_of(parts)


def with_rows(rows, xml):
    """Returns an XLSX file that has the XML of further rows after `rows`."""
    return rewritten(workbook(rows), {"</sheetData>": f"{xml}</sheetData>"})


def ods(rows_xml):
    prefixes = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<table:table table:name="Sheet1">{rows_xml}</table:table>'
    return zip_of(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {prefixes}><office:body><office:spreadsheet>{table}"
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )
