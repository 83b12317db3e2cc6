"""Reads the layout of the sheets of an XLSX file."""

import posixpath
from array import array
from collections import defaultdict
from dataclasses import dataclass
from zipfile import ZipFile

from django.core.exceptions import ValidationError
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import column_index_from_string

from orchestrator.tables.cells import MAX_CELLS, SHEET_COLUMNS, SHEET_ROWS, too_many_columns, too_many_rows
from orchestrator.tables.layout import (
    MAX_CHARACTERS,
    MAX_FORMULA_LENGTH,
    NO_RESULT,
    Layout,
    Position,
    XmlReader,
    find_total,
    too_much_text,
)
from orchestrator.tables.number_formats import changes_text

MAX_SETTINGS_ELEMENTS = 1_000_000
_TRUE = ("1", "true")


def read_layouts(archive: ZipFile) -> list[Layout]:
    parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def read(reader: XmlReader, path: str, max_elements: int = MAX_SETTINGS_ELEMENTS) -> None:
        if path in parts:
            reader.read(archive.open(parts[path]), max_elements)

    settings = _Settings()
    for path in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"):
        read(settings, path)
    strings = _SharedStrings()
    read(strings, "xl/sharedstrings.xml", MAX_CELLS)
    workbook = _Workbook(settings.formats_by_style(), strings.lengths, settings.is_uncalculated())

    layouts = []
    for name, path in settings.paths_by_sheet().items():
        layout = Layout(name)
        try:
            _Sheet(layout, workbook).read(archive.open(parts[path]))
        except ValidationError as error:
            layout.error = error
        layouts.append(layout)
    return layouts


class _Settings(XmlReader):
    """Collects the attributes of the few elements that describe the whole workbook."""

    def __init__(self) -> None:
        self._found: dict[str, list[dict[str, str]]] = defaultdict(list)
        self._list = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("numFmts", "cellXfs", "cellStyleXfs", "dxfs"):
            self._list = tag
        is_style = (self._list, tag) in (("numFmts", "numFmt"), ("cellXfs", "xf"))
        if is_style or tag in ("sheet", "Relationship", "calcPr"):
            self._found[tag].append({name.rpartition(":")[2]: value for name, value in attributes.items()})

    def paths_by_sheet(self) -> dict[str, str]:
        targets = {link["Id"]: link["Target"] for link in self._found["Relationship"]}
        paths = {}
        for sheet in self._found["sheet"]:
            if sheet.get("id"):  # A sheet of old macros has no part.
                path = posixpath.normpath(posixpath.join("/xl", targets[sheet["id"]].removeprefix("xl/")))
                paths[sheet["name"]] = path.lstrip("/").lower()
        return paths

    def formats_by_style(self) -> dict[str, str]:
        codes = BUILTIN_FORMATS | {int(entry["numFmtId"]): entry["formatCode"] for entry in self._found["numFmt"]}
        formats = [codes.get(int(style.get("numFmtId", 0)), "") for style in self._found["xf"]]
        return {str(index): code for index, code in enumerate(formats) if changes_text(code)}

    def is_uncalculated(self) -> bool:
        return any(entry.get("fullCalcOnLoad") in _TRUE for entry in self._found["calcPr"])


class _SharedStrings(XmlReader):
    """Measures the texts that cells refer to by number. calamine copies such a text for each of its cells."""

    def __init__(self) -> None:
        self.lengths = array("L")
        self._characters = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "si":
            self.lengths.append(0)

    def text(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise too_much_text()
        if self.lengths:
            self.lengths[-1] += len(text)


@dataclass
class _Workbook:
    formats_by_style: dict[str, str]
    string_lengths: "array[int]"
    # A library that cannot calculate has written the file. Some of those store 0 as the result of each formula.
    is_uncalculated: bool


class _Sheet(XmlReader):
    def __init__(self, layout: Layout, workbook: _Workbook) -> None:
        self._layout = layout
        self._workbook = workbook
        self._row = -1
        self._column = -1
        self._cell: dict[str, str] = {}
        self._has_formula = False
        self._has_value = False
        self._is_in_value = False
        self._is_in_formula = False
        self._value = ""
        self._formula = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c":
            self._start_cell(attributes)
        elif tag in ("v", "t"):
            self._has_value = self._is_in_value = True
        elif tag == "is":  # calamine keeps such a cell even if it has no text.
            self._has_value = True
        elif tag == "f":
            self._has_formula = self._is_in_formula = True
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._column = -1
            if self._row >= SHEET_ROWS:
                raise too_many_rows()
            if attributes.get("hidden") in _TRUE or float(attributes.get("ht", 1)) == 0:
                self._layout.hidden_rows.add(self._row)
        elif tag == "mergeCell":
            first, _, last = attributes["ref"].partition(":")
            self._layout.add_merged(_position(first), _position(last or first))

    def _start_cell(self, attributes: dict[str, str]) -> None:
        if "r" in attributes:
            self._row, self._column = _position(attributes["r"])
        else:
            self._column += 1
        if self._column >= SHEET_COLUMNS:
            raise too_many_columns(self._row + 1)
        self._cell = attributes
        self._has_formula = self._has_value = False
        self._value = self._formula = ""

    def text(self, text: str) -> None:
        if self._is_in_value:
            self._layout.add_value(self._row, self._column, len(text))
            self._value = (self._value + text)[:20]
        elif self._is_in_formula:
            self._formula = (self._formula + text)[:MAX_FORMULA_LENGTH]

    def end(self, tag: str) -> None:
        self._is_in_value = self._is_in_formula = False
        if tag != "c" or not (self._has_value or self._has_formula):
            return
        kind = self._cell.get("t")
        is_shared_string = kind == "s" and self._value
        characters = self._workbook.string_lengths[int(self._value)] if is_shared_string else 0
        self._layout.add_value(self._row, self._column, characters)
        if self._has_formula:
            position = (self._row, self._column)
            problem = find_total(self._formula, position) if self._has_result() else NO_RESULT
            if problem:
                self._layout.problems[position] = problem
        number_format = self._workbook.formats_by_style.get(self._cell.get("s", "0"))
        if number_format:
            self._layout.formats[self._column][self._row] = number_format

    def _has_result(self) -> bool:
        if self._value == "0":
            return not self._workbook.is_uncalculated
        is_empty_text = self._has_value and self._cell.get("t") == "str"
        return bool(self._value) or is_empty_text


def _position(reference: str) -> Position:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, column_index_from_string(letters) - 1
