"""Builds Excel files for the tests of uploads and imports."""

import io

import openpyxl


def workbook(rows, formats=None):
    """Returns the file's content. `formats` maps a cell, such as "A2", to its number format."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
