"""CSV and TSV files, streamed."""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from jevoss.errors import InputError
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.table import HEADER_WITHIN, HeaderNames, Line, Notes, Table, filled, grid_table
from jevoss.text import MAX_TEXT, read_lines

_SEPARATORS = ",;\t|"
# In a file of one column no character separates anything, and people leave their commas unquoted.
_NO_SEPARATOR = "\0"
_HEADER_WIDTH = 200_000
_LINE_BREAK = "Put quotes around a cell that holds a line break"
_OPEN_QUOTE = 'a cell starts with a quote that does not close at its end. Inside quotes, write a quote twice ("")'
_reader = partial(csv.reader, skipinitialspace=True, strict=True)


def delimited_table(path: Path, encoding: str | None, names: HeaderNames) -> Table:
    """The file's table. The separator is the one under which a row near the top names the wanted columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    notes, lines = Notes(path), partial(read_lines, path, encoding)
    used = ((number, line[:_HEADER_WIDTH]) for number, line in enumerate(lines(), 1) if line.strip(' \n",;\t|'))
    top = list(islice(used, HEADER_WITHIN))
    headers = {separator: names.header(rows) for separator in _SEPARATORS if (rows := _candidates(top, separator))}
    if not headers:
        raise InputError(f"{path} is empty")
    separator, header = max(headers.items(), key=lambda pair: names.score(pair[1][1]))
    if len(header[1]) == 1:
        separator = _NO_SEPARATOR
    return grid_table(notes, header, lambda: _body(lines(), separator, header, names, notes))


def _candidates(top: list[tuple[int, str]], separator: str) -> list[Line]:
    """The row that starts on each line, with the line that it ends on: a header's cell may hold a line break."""
    rows: list[Line] = []
    for at, (number, line) in enumerate(top):
        reader = _reader((text for _, text in top[at:]), delimiter=separator)
        try:
            cells = next(reader)
            end = top[at + reader.line_num - 1][0]
        except csv.Error:
            cells, end = line.split(separator), number
        if filled(cells):
            rows.append((end, cells))
    return rows


def _body(lines: Iterable[str], separator: str, header: Line, names: HeaderNames, notes: Notes) -> Iterator[Line]:
    """The rows under the header, each with the line that it starts on."""
    start, columns = header
    width = max(at for at, name in enumerate(columns, 1) if filled([name]))
    main_column = next((at for at, name in enumerate(columns) if column_key(name) in names.main), 0)
    reader = _reader(islice(lines, start, None), delimiter=separator)
    place, previous, fragment = start + 1, 0, None
    try:
        for cells in reader:
            count = len(cells)
            if place == start + 1 and not "".join(cells).strip("-: "):
                pass  # Markdown and database consoles draw a line under the header.
            elif count > width and filled(cells[width:]):
                cure = f"Put quotes around a cell that holds {separator!r}, or name every column"
                notes.problem(place, f"{count} cells, but the header names {width}. {cure}")
            elif count < width and 1 < previous < width and previous + count == len(columns) + 1 and filled(cells):
                cure = f"{_LINE_BREAK}, or end each line with its {separator!r}"
                notes.problem(place, f"this line and the one before have fewer cells than the header's {width}. {cure}")
            elif separator == "\t" and start + reader.line_num > place and _swallows_rows(cells):
                notes.problem(place, f"whole rows lie inside one cell: {_OPEN_QUOTE}")
            elif count > main_column and cells != ["```"]:  # A Markdown fence starts above the header.
                if fragment and filled(cells):
                    notes.problem(fragment, f"the line ends before the column of text. {_LINE_BREAK}")
                    fragment = None
                yield place, cells
            elif filled(cells) and not cells[0].startswith(("#", "```")):
                # Among the rows, this is the rest of a broken line. After them, it is a footer.
                fragment = fragment or place
                yield place, cells
            place, previous = start + reader.line_num + 1, count
    except csv.Error as error:
        too_long = "field limit" in str(error)
        notes.problem(place, f"a cell is longer than {MAX_TEXT:,} characters" if too_long else _OPEN_QUOTE)


def _swallows_rows(cells: list[str]) -> bool:
    """Whether each line of a row is a whole row. Many programs write TSV without quoting, so stray quotes pair up."""
    return all(line.count("\t") == len(cells) - 1 for line in "\t".join(cells).split("\n"))
