"""Rows from any format, behind one shape, and the search for a table's header."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.suites.tables.cells import column_key, is_blank
from jevoss.suites.tables.notes import Notes

Row = Mapping[str, Any]
"""Cells by `column_key`. A cell may be absent."""
Rows = Iterator[tuple[int, Row]]
Line = tuple[int, Sequence[Any]]

HEADER_WITHIN = 50
"""The header is among this many rows that are not empty."""
_TOTALS = frozenset(("total", "totals", "grand total"))


@dataclass(frozen=True)
class Table:
    """Rows that can be read more than once, each with its place in the source."""

    notes: Notes
    columns: Sequence[str]
    rows: Callable[[Collection[str]], Rows]
    """Takes the keys of the columns that are needed."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For columns that hold a label's number, the names."""
    padded: Collection[str] = ()
    """Columns whose objects Arrow has padded with the keys of other rows."""
    by_hand: bool = False
    """Whether this is a spreadsheet, where padding around a cell means nothing."""

    def find(self, *candidates: str, option: str) -> str | None:
        """The key of the one column that has any of these names, if there is one."""
        keys = set(map(column_key, candidates))
        found = [name for name in self.columns if column_key(name) in keys]
        if len(found) > 1:
            same = column_key(found[0]) == column_key(found[1])
            raise InputError(
                f'{self.notes.name} has the columns "{brief(found[0])}" and "{brief(found[1])}". '
                + ("Rename one of them." if same else f"Say which to use with {option}.")
            )
        return column_key(found[0]) if found else None

    def need(self, name: str) -> str:
        """The key of a column that the user named."""
        if (key := self.find(name, option="")) is None:
            raise InputError(
                f'{self.notes.name} has no column "{brief(name)}".{suggest(name, self.columns)} {self.listing()}'
            )
        return key

    def listing(self) -> str:
        """The columns, for a message."""
        return f"Its columns are: {brief(', '.join(filter(None, self.columns)), 300)}"


@dataclass(frozen=True)
class Wanted:
    """The column names that tell a header from a title or a row of data."""

    text: frozenset[str]
    other: frozenset[str]

    def score(self, cells: Sequence[Any]) -> tuple[bool, int, int]:
        """Higher for a likelier header. The first part says whether it names the text."""
        keys = {column_key(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200}
        return bool(keys & self.text), len(keys & (self.text | self.other)), len(filled(cells))

    def header(self, lines: Sequence[Line]) -> Line:
        """The likeliest header among the first rows. A title that happens to be a column's name is one cell wide."""
        best, top, widest = lines[0], (False, 0, False), 0
        for line in lines:
            named, known, width = self.score(line[1])
            # Below rows as wide as itself, a row with one known name is data: "text" is also a kind of message.
            is_data = known == 1 and 1 < width <= widest
            if not is_data and (named, known, width > 1) > top:
                best, top = line, (named, known, width > 1)
            widest = max(widest, width)
        return best


def filled(cells: Iterable[Any]) -> list[Any]:
    """The cells that hold something."""
    return [cell for cell in cells if not is_blank(cell)]


def _only_figures(cells: Iterable[Any]) -> bool:
    return not any(character.isalpha() for cell in filled(cells) for character in str(cell))


def grid_table(notes: Notes, header: Line, lines: Callable[[], Iterable[Line]]) -> Table:
    """The table under a spreadsheet's header. Empty rows, repeats of the header and totals are left out."""
    start, cells = header
    columns = ["" if is_blank(cell) else str(cell).strip() for cell in cells]
    keys = [column_key(name) for name in columns]
    lead = next(i for i, name in enumerate(columns) if name)

    def rows(needed: Collection[str]) -> Rows:
        picks = [(key, index) for index, key in enumerate(keys) if key in needed]
        width, name = len(keys), cells[lead]
        held: tuple[int, Row] | None = None
        for place, line in lines():
            if place <= start:
                continue
            if len(line) < width:
                line = [*line, *[""] * (width - len(line))]
            first = line[lead]
            if (is_blank(first) and not filled(line)) or (first == name and filled(line) == filled(cells)):
                continue
            if held:  # Only the last row can be the totals.
                yield held
                held = None
            row = {key: line[index] for key, index in picks}
            if type(first) is str and first[:20].strip(" :").lower() in _TOTALS and _only_figures(line[lead + 1 :]):
                held = place, row
            else:
                yield place, row
        if held:
            notes.warn("totals", f"{notes.at(held[0])} holds totals, and is left out.")

    return Table(notes, columns, rows, by_hand=True)
