"""CSV and TSV files, streamed."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from jevoss.errors import InputError, brief
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.table import HEADER_WITHIN, HeaderNames, Line, Table, filled, grid_table
from jevoss.text import MAX_TEXT, encoding_hint, read_lines

SEPARATORS = ",;\t|"
# In a file of one column no character separates anything, and people leave their commas unquoted.
_NO_SEPARATOR = "\0"
_HEADER_WIDTH = 200_000
_LINE_BREAK = "Put quotes around a cell that holds a line break"
_OPEN_QUOTE = 'a cell starts with a quote that does not close at its end. Inside quotes, write a quote twice ("")'


def delimited_table(path: Path, encoding: str | None, wanted: HeaderNames) -> Table:
    """The file's table. The separator is the one under which a row near the top names the wanted columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    notes = Notes(path)
    lines = (pair for pair in enumerate(read_lines(path, encoding), 1) if pair[1].strip(f' \n"{SEPARATORS}'))
    top = [(number, line[:_HEADER_WIDTH]) for number, line in islice(lines, HEADER_WITHIN)]
    headers = [(wanted.header(rows), separator) for separator in SEPARATORS if (rows := _candidates(top, separator))]
    if not headers:
        raise InputError(f"{path} is empty")
    header, separator = max(headers, key=lambda pair: wanted.score(pair[0][1]))
    if any("\0" in cell for cell in header[1]):
        hint = encoding_hint(b"\0")
        raise InputError(f"{path} holds NUL characters, so it is not {encoding or 'UTF-8'} text. {hint}")
    if len(header[1]) == 1:
        separator = _NO_SEPARATOR
    return grid_table(notes, header, lambda: _body(read_lines(path, encoding), separator, header, wanted, notes))


def _candidates(top: list[tuple[int, str]], separator: str) -> list[Line]:
    """The row that starts on each line, with the line that it ends on: a header's cell may hold a line break."""
    rows: list[Line] = []
    for index, (number, line) in enumerate(top):
        reader = csv.reader((text for _, text in top[index:]), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
            end = top[index + reader.line_num - 1][0]
        except csv.Error:
            cells, end = line.split(separator), number
        if filled(cells):
            rows.append((end, cells))
    return rows


def _body(lines: Iterable[str], separator: str, header: Line, wanted: HeaderNames, notes: Notes) -> Iterator[Line]:
    """The rows under the header, each with the line that it starts on."""
    start, width = header[0], len(header[1])
    named = max(i for i, name in enumerate(header[1], 1) if filled([name]))
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True, strict=True)
    place, short = start + 1, 0
    text_column = next((i for i, name in enumerate(header[1]) if column_key(name) in wanted.text), 0)
    fragment = None
    try:
        for cells in reader:
            count = len(cells)
            if count > named and filled(cells[named:]):
                notes.problem(
                    place,
                    f"{count} cells, but the header names {named}. "
                    f"Put quotes around a cell that holds {separator!r}, or name every column",
                )
            elif count < named and short and short + count == width + 1 and filled(cells):
                notes.problem(
                    place,
                    f"this line and the one before have fewer cells than the header's {named}. "
                    f"{_LINE_BREAK}, or end each line with its {separator!r}",
                )
            elif separator == "\t" and start + reader.line_num > place and _swallows_rows(cells):
                notes.problem(place, f"whole rows lie inside one cell: {_OPEN_QUOTE}")
            elif count == 1 and cells[0].strip() == "```":
                pass  # The end of a Markdown fence, whose start lies above the header.
            elif count <= text_column:
                # Among the rows, this is the rest of a broken line. After them, it is a footer.
                if filled(cells) and not cells[0].startswith("#"):
                    fragment = fragment or place
                    yield place, cells
            else:
                if fragment and filled(cells):
                    notes.problem(fragment, f"the line ends before the column of text. {_LINE_BREAK}")
                    fragment = None
                yield place, cells
            short = count if 1 < count < named else 0
            place = start + reader.line_num + 1
    except csv.Error as error:
        too_long = "field limit" in str(error)
        notes.problem(place, f"a cell is longer than {MAX_TEXT:,} characters" if too_long else _quote_fault(error))
        notes.check()


def _swallows_rows(cells: list[str]) -> bool:
    """Whether each line of a row is a whole row. Many programs write TSV without quoting, so stray quotes pair up."""
    return all(line.count("\t") == len(cells) - 1 for line in "\t".join(cells).split("\n"))


def _quote_fault(error: csv.Error) -> str:
    return _OPEN_QUOTE if "expected" in str(error) else brief(error)
