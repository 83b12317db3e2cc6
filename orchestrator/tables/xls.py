"""Reads the layout of the sheets of an XLS file, the format of Excel before 2007."""

import io

import xlrd

from orchestrator.tables.layout import Layout
from orchestrator.tables.number_formats import changes_text


def read_layouts(content: bytes) -> list[Layout]:
    # Without `logfile`, xlrd prints its warnings among a command's output.
    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
    )
    codes = {key: number_format.format_str or "" for key, number_format in book.format_map.items()}
    formats = [codes.get(style.format_key, "") for style in book.xf_list]
    layouts = []
    for name in book.sheet_names():
        layouts.append(_read_layout(book.sheet_by_name(name), formats))
        book.unload_sheet(name)
    return layouts


def _read_layout(sheet: xlrd.sheet.Sheet, formats: list[str]) -> Layout:
    layout = Layout(sheet.name, hidden_rows={row for row, info in sheet.rowinfo_map.items() if info.hidden})
    for first_row, end_row, first_column, end_column in sheet.merged_cells:
        layout.add_merged((first_row, first_column), (end_row - 1, end_column - 1))
    for row in range(sheet.nrows):
        for column, value in enumerate(sheet.row_values(row)):
            if value == "":
                continue
            layout.add_value(row, column, len(str(value)))
            number_format = formats[sheet.cell_xf_index(row, column)]
            if changes_text(number_format):
                layout.formats[column][row] = number_format
    return layout
