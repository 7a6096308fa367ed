"""Excel and OpenDocument workbooks."""

import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jevoss.errors import InputError, brief, unknown_name
from jevoss.suites.tables.cells import fold
from jevoss.suites.tables.table import HEADER_WITHIN, HeaderNames, Line, Notes, Table, filled, grid_table
from jevoss.text import unreadable

MAX_UNPACKED = 1_000_000_000
_MAX_AREA, _AREA_PER_VALUE = 3_000_000, 50
_DAMAGED = (CalamineError, OSError, EOFError, RuntimeError, SyntaxError, UnicodeError, BadZipFile, zlib.error)
_XLSX_VALUE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})([0-9]{1,10})["'][^<>]*(?<!/)>\s*<[^/]""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^<>]*|/?)>")
_ODS_REPEAT = re.compile(rb"""-repeated=["']([0-9]{1,10})""")


def workbook_table(path: Path, sheet: str | None, names: HeaderNames) -> Table:
    """The table on the named sheet, or on the only visible sheet that has the wanted columns."""
    has_merges = path.suffix.lower() != ".ods"  # calamine does not read merged cells there.
    try:
        _check_size(path, sheet)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in _sheet_names(book, sheet)]
    except _DAMAGED as error:
        raise unreadable(f"{path} as a workbook", error) from error
    headers = {}
    for each in sheets:
        if top := list(islice((line for line in _lines(each, has_merges) if filled(line[1])), HEADER_WITHIN)):
            headers[each] = names.header(top)
    if not headers:
        raise InputError(f"{path} is empty")
    scores = {each: names.score(header[1]) for each, header in headers.items()}
    fitting = [each.name for each in headers if scores[each][0]]
    if len(fitting) > 1:
        raise InputError(
            f"{path} has a table on several sheets: {brief(', '.join(fitting), 200)}. "
            "Choose one with --sheet, or save it as a file of its own."
        )
    best = max(scores, key=scores.__getitem__)
    return grid_table(Notes(path, "row", best.name), headers[best], partial(_lines, best, has_merges))


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    known = {fold(entry.name): entry.name for entry in sheets}
    if fold(wanted) not in known:
        raise unknown_name("sheet", wanted, known.values())
    return [known[fold(wanted)]]


def _lines(sheet: CalamineSheet, has_merges: bool) -> Iterator[Line]:
    """Rows by their number on the sheet. A cell merged down over several rows belongs to each of them."""
    if sheet.start is None:
        return
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in (has_merges and sheet.merged_cell_ranges) or ():
        merges.setdefault(top, []).append((column - sheet.start[1], bottom))
    carried: dict[int, tuple[object, int]] = {}
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for index, cells in enumerate(rows):
        carried = {column: merge for column, merge in carried.items() if merge[1] >= index}
        if carried and filled(cells):
            for column, (value, _) in carried.items():
                cells[column] = value
        for column, bottom in merges.get(index, ()):
            if 0 <= column < len(cells):
                carried[column] = cells[column], bottom
        yield index + 1, cells


def _check_size(path: Path, sheet: str | None) -> None:
    """calamine allocates the whole rectangle around a sheet's cells, so one far cell can take all memory."""
    size = path.stat().st_size
    if is_zipfile(path):
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size <= MAX_UNPACKED and "content.xml" in archive.namelist():
                _check_ods(archive)
            elif size <= MAX_UNPACKED and {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
                _check_xlsx(archive, sheet)
    if size > MAX_UNPACKED:
        raise InputError(f"{path} holds more than {MAX_UNPACKED:,} bytes once unpacked. Save its table as CSV.")


def _check_xlsx(archive: ZipFile, wanted: str | None) -> None:
    """The dimensions that the file states also count empty cells, so they are of no use."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "").lower().lstrip("/").removeprefix("xl/") for link in links}
    members = {name.lower().removeprefix("xl/"): name for name in archive.namelist()}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        name, member = sheet.get("name", ""), members.get(targets.get(link, ""))
        if member and (fold(name) == fold(wanted) if wanted else sheet.get("state", "visible") == "visible"):
            rows = columns = values = 0
            for chunk in _chunks(archive, member):
                for letters, row in _XLSX_VALUE.findall(chunk):
                    column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
                    rows, columns, values = max(rows, int(row)), max(columns, column), values + 1
            _check_area(f'{archive.filename}, sheet "{brief(name)}"', rows, columns, values)


def _check_ods(archive: ZipFile) -> None:
    """All of its sheets are loaded as soon as it is opened."""
    row = column = rows = columns = values = 0
    for chunk in _chunks(archive, "content.xml"):
        for tag, attributes in _ODS_TAG.findall(chunk):
            repeat = _ODS_REPEAT.search(attributes)
            count = int(repeat[1]) if repeat else 1
            if tag == b"table":
                _check_area(archive.filename, rows, columns, values)
                row = rows = columns = values = 0
            elif tag == b"table-row":
                row, column = row + count, 0
            else:
                column += count
                if b"value" in attributes:
                    rows, columns, values = row, max(columns, column), values + 1
    _check_area(archive.filename, rows, columns, values)


def _chunks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """The member's XML in pieces. Each ends before a closing tag, so that no cell's start is cut from its value."""
    with archive.open(member) as file:
        rest = b""
        while chunk := file.read(max(1 << 20, len(rest))):
            complete, mark, rest = (rest + chunk).rpartition(b"</")
            rest = mark + rest
            yield complete


def _check_area(where: str | None, rows: int, columns: int, values: int) -> None:
    if rows * columns > _MAX_AREA + _AREA_PER_VALUE * values:
        raise InputError(
            f"{where}: only {values:,} cells hold anything, but they reach as far as row {rows:,} and column "
            f"{columns:,}. Delete the stray cells outside the table, or copy the table to a new workbook."
        )
