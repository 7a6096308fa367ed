"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jevoss.errors import InputError, brief, suggest
from jevoss.suites.tables.cells import fold
from jevoss.suites.tables.notes import FixableError, Notes
from jevoss.suites.tables.table import HEADER_WITHIN, HeaderNames, Line, Table, filled, grid_table
from jevoss.suites.tables.used_range import check_ods, check_xlsx
from jevoss.text import unreadable

MAX_UNPACKED = 1_000_000_000
_DAMAGED = (CalamineError, OSError, EOFError, RuntimeError, SyntaxError, UnicodeError, zipfile.BadZipFile, zlib.error)


def workbook_table(path: Path, sheet: str | None, wanted: HeaderNames) -> Table:
    """The table on the named sheet, or on the only visible sheet that has the wanted columns."""
    merges = path.suffix.lower() != ".ods"  # calamine does not read merged cells there.
    try:
        _check_size(path)
        check_ods(path)
        with CalamineWorkbook.from_path(path) as book:
            names = _sheet_names(path, book, sheet)
            check_xlsx(path, names)
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except _DAMAGED as error:
        raise unreadable(f"{path} as a workbook", error) from error
    headers = {}
    for worksheet in sheets:
        if top := list(islice((line for line in _lines(worksheet, merges) if filled(line[1])), HEADER_WITHIN)):
            headers[worksheet] = wanted.header(top)
    if not headers:
        raise InputError(f"{path} is empty" if sheet is None else f'the sheet "{brief(sheet)}" of {path} is empty')
    fitting = [worksheet.name for worksheet, header in headers.items() if wanted.score(header[1])[0]]
    if len(fitting) > 1:
        raise FixableError(
            f"{path} has a table on several sheets: {brief(', '.join(fitting), 200)}.",
            {"To choose": [{"sheet": name} for name in fitting]},
        )
    best = max(headers, key=lambda worksheet: wanted.score(headers[worksheet][1]))
    return grid_table(Notes(path, "row", best.name), headers[best], partial(_lines, best, merges))


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    else:
        size = path.stat().st_size
    if size > MAX_UNPACKED:
        raise InputError(f"{path} holds more than {MAX_UNPACKED:,} bytes once unpacked. Save its table as CSV.")


def _sheet_names(path: Path, book: CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    known = [entry.name for entry in sheets]
    if named := [name for name in known if fold(name) == fold(sheet)]:
        return named[:1]
    hint = suggest(sheet, known) or f" Its sheets are: {brief(', '.join(known), 200)}"
    raise InputError(f'{path} has no sheet "{brief(sheet)}".{hint}')


def _lines(sheet: CalamineSheet, merges: bool) -> Iterator[Line]:
    """Rows by their number on the sheet. A cell merged down over several rows belongs to each of them."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    starts: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in (sheet.merged_cell_ranges or ()) if merges else ():
        if bottom > top:
            starts.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[object, int]] = {}
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        cells = list(row)
        if carried and filled(cells):
            carried = {column: merge for column, merge in carried.items() if merge[1] >= index}
            for column, (value, _) in carried.items():
                cells[column] = value
        for column, bottom in starts.get(index, ()):
            if 0 <= column < len(cells):
                carried[column] = cells[column], bottom
        yield index + 1, cells
