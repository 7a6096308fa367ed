"""Refuses a sheet with a cell far from the others. calamine would allocate the whole rectangle between them."""

import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

from jevoss.errors import InputError, brief

MAX_AREA = 3_000_000
"""Cells in a sheet's used range, besides `AREA_PER_VALUE` for each cell that holds something."""
AREA_PER_VALUE = 50

_XLSX_VALUE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})([0-9]{1,10})["'][^<>]*(?<!/)>\s*<[^/]""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^<>]*|/?)>")
_ODS_REPEAT = re.compile(rb"""-repeated=["']([0-9]{1,10})""")


def check_xlsx(path: Path, sheets: Collection[str]) -> None:
    """Check the named sheets, if this is an Office Open XML file. Its stated dimensions also count empty cells."""
    if not (_has_member(path, "xl/workbook.xml") and _has_member(path, "xl/_rels/workbook.xml.rels")):
        return
    with zipfile.ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "").lower().lstrip("/").removeprefix("xl/") for link in links}
        members = {name.lower().removeprefix("xl/"): name for name in archive.namelist()}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            if (name := sheet.get("name", "")) in sheets and (member := members.get(targets.get(link, ""))):
                rows = columns = values = 0
                for chunk in _chunks(archive, member):
                    if cells := _XLSX_VALUE.findall(chunk):
                        rows = max(rows, *(int(row) for _, row in cells))
                        columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
                        values += len(cells)
                _check(f'{path}, sheet "{brief(name)}"', rows, columns, values)


def check_ods(path: Path) -> None:
    """Check an OpenDocument file, all of whose sheets are loaded as soon as it is opened."""
    if not _has_member(path, "content.xml"):
        return
    row = column = rows = columns = values = 0
    with zipfile.ZipFile(path) as archive:
        for chunk in _chunks(archive, "content.xml"):
            for tag, attributes in _ODS_TAG.findall(chunk):
                count = int(repeat[1]) if (repeat := _ODS_REPEAT.search(attributes)) else 1
                if tag == b"table":
                    _check(str(path), rows, columns, values)
                    row = rows = columns = values = 0
                elif tag == b"table-row":
                    row, column = row + count, 0
                else:
                    column += count
                    if b"value" in attributes:
                        rows, columns, values = row, max(columns, column), values + 1
    _check(str(path), rows, columns, values)


def _has_member(path: Path, name: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return name in archive.namelist()


def _chunks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """The member's XML in pieces. Each ends before a closing tag, so that no cell's start is cut from its value."""
    with archive.open(member) as file:
        rest = b""
        while chunk := file.read(max(1 << 20, len(rest))):
            complete, mark, rest = (rest + chunk).rpartition(b"</")
            rest = mark + rest
            yield complete


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _check(where: str, rows: int, columns: int, values: int) -> None:
    if rows * columns > MAX_AREA + AREA_PER_VALUE * values:
        raise InputError(
            f"{where}: only {values:,} cells hold anything, but they reach as far as {_column_letters(columns)}{rows}. "
            "Delete the stray cells outside the table, or copy the table to a new workbook."
        )
