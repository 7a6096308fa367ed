"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jevoss.errors import InputError, brief, suggest
from jevoss.suites.tables.cells import fold
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.table import HEADER_WITHIN, Line, Table, Wanted, filled, grid_table
from jevoss.text import unreadable

MAX_UNPACKED = 1_000_000_000


def workbook_table(path: Path, sheet: str | None, wanted: Wanted) -> Table:
    """The table on the named sheet, or on the only visible sheet that has the wanted columns."""
    merges = path.suffix.lower() != ".ods"  # calamine does not read them there
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=merges) for name in _sheet_names(path, book, sheet)
            ]
    except (CalamineError, OSError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise unreadable(f"{path} as a workbook", error) from error
    found = []
    for one in sheets:
        if top := list(islice((line for line in _lines(one, merges) if filled(line[1])), HEADER_WITHIN)):
            found.append((one, wanted.header(top)))
    if not found:
        raise InputError(f"{path} is empty" if sheet is None else f'the sheet "{brief(sheet)}" of {path} is empty')
    fitting = [pair for pair in found if wanted.score(pair[1][1])[0]]
    if len(fitting) > 1:
        listed = brief(", ".join(one.name for one, _ in fitting), 200)
        raise InputError(f"{path} has a table on several sheets: {listed}. Say which to use with --sheet.")
    one, header = max(found, key=lambda pair: wanted.score(pair[1][1]))
    return grid_table(Notes(f'{path}, sheet "{brief(one.name)}"', "row"), header, partial(_lines, one, merges))


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    else:
        size = path.stat().st_size
    if size > MAX_UNPACKED:
        raise InputError(f"{path} holds more than {MAX_UNPACKED:,} bytes once unpacked. Save its table as CSV.")


def _sheet_names(path: Path, book: CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
    known = [one.name for one in sheets]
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
            carried = {column: held for column, held in carried.items() if held[1] >= index}
            for column, (value, _) in carried.items():
                cells[column] = value
        for column, bottom in starts.get(index, ()):
            if 0 <= column < len(cells):
                carried[column] = cells[column], bottom
        yield index + 1, cells
