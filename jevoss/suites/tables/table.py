"""Rows from any format, behind one shape, and the search for a table's header."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.suites.tables.cells import as_structure, column_key, is_blank
from jevoss.suites.tables.notes import FixableError, Notes
from jevoss.suites.tables.paths import follow, leaves, split_path, without

Key = str | tuple[str, ...]
"""A column's `column_key`, or that and then the steps of a path into the column."""
Needed = Collection[Key]
Row = dict[Any, Any]
"""Cells by `Key`. A cell may be absent."""
Rows = Iterator[tuple[int, Row]]
Line = tuple[int, Sequence[Any]]

HEADER_WITHIN = 50
"""The header is among this many rows that are not empty."""
PREVIEW_ROWS = 200
_TOTALS = frozenset(("total", "totals", "grand total"))


def root(key: Key) -> str:
    """The key of the column that holds this value."""
    return key if isinstance(key, str) else key[0]


@dataclass(frozen=True)
class Table:
    """Rows that can be read more than once, each with its place in the source."""

    notes: Notes
    columns: Sequence[str]
    read: Callable[[Needed], Rows]
    """Takes the keys of the whole columns that are needed, and makes each row anew."""
    class_names: Mapping[Key, Sequence[str]] = field(default_factory=dict)
    """For columns that hold a label's number, the names."""
    padded: Collection[Key] = ()
    """Columns whose objects Arrow has padded with the keys of other rows."""
    is_spreadsheet: bool = False
    """Whether the cells were typed, so that padding around them means nothing."""
    holds_items: bool = False
    """Whether the rows are `Item` objects, or items that jevoss saved."""

    def rows(self, needed: Needed, labels: Needed = ()) -> Rows:
        """The rows, with the values at the `needed` and `labels` keys. A nested label is removed from all others."""
        keys = [*labels, *needed]
        rows = self.read(set(map(root, keys)))
        label_paths, paths = ([key for key in part if isinstance(key, tuple)] for part in (labels, needed))
        paths = [path for path in paths if path not in label_paths]
        hidden = [path for path in label_paths if path[0] in map(root, needed)]

        def with_paths() -> Rows:
            for place, row in rows:
                row.update({path: follow(row.get(path[0]), path[1:]) for path in label_paths})
                for path in hidden:
                    row[path[0]] = without(row.get(path[0]), path[1:])
                row.update({path: follow(row.get(path[0]), path[1:]) for path in paths})
                yield place, row

        return with_paths() if label_paths or paths else rows

    def first(self, key: Key) -> Any:
        """The first value that is not blank, with JSON text decoded."""
        return next((as_structure(row[key]) for _, row in self.rows([key]) if not is_blank(row.get(key))), None)

    def find(self, *candidates: str, option: str | None = None) -> str | None:
        """The key of the one column that has any of these names, if there is one. `option` can choose among several."""
        keys = set(map(column_key, candidates))
        names = [name for name in self.columns if column_key(name) in keys]
        if len(names) > 1:
            both = f'{self.notes.name} has the columns "{brief(names[0])}" and "{brief(names[1])}".'
            if option is None or column_key(names[0]) == column_key(names[1]):
                raise InputError(f"{both} Rename one of them.")
            raise FixableError(both, {"To choose": [{option: name} for name in names]})
        return column_key(names[0]) if names else None

    def require(self, name: str) -> Key:
        """The key of a column that the user named, or of a dotted path into one."""
        if key := self.find(name):
            return key
        steps = split_path(name)
        for end in range(len(steps), 0, -1):
            column = self.find(".".join(steps[:end]))
            if column and self.first(path := (column, *steps[end:])) is not None:
                return path if steps[end:] else column
        self.notes.check()
        hint = suggest(name, [*self.columns, *self.preview])
        raise InputError(f'{self.notes.name} has no column "{brief(name)}".{hint} {self.listing()}')

    @cached_property
    def preview(self) -> dict[str, list[Any]]:
        """The values in the first rows that are not blank, by column name or dotted path. It serves only messages."""
        names = {column_key(name): name for name in self.columns if name}
        values: dict[str, list[Any]] = {name: [] for name in names.values()}
        problems = self.notes.problems.copy()
        with suppress(InputError):
            for _, row in islice(self.read(names), PREVIEW_ROWS):
                for path, value in (leaf for key in names for leaf in leaves(names[key], row.get(key))):
                    if not is_blank(value):
                        values.setdefault(path, []).append(value)
        # Columns that nothing else reads may be faulty.
        self.notes.problems = problems
        parents = {path.partition(".")[0] for path in values.keys() - names.values()}
        return {path: cells for path, cells in values.items() if cells or path not in parents}

    def class_name(self, key: Key, value: Any) -> Any:
        """The name for a number in a column that has `class_names`. Any other value is returned as it is."""
        if type(value) is int and (names := self.class_names.get(key)):
            # `datasets` marks a row without a label with -1.
            return None if value < 0 else names[value] if value < len(names) else value
        return value

    def listing(self) -> str:
        """The columns, for a message."""
        return f"Its columns are: {brief(', '.join(self.preview), 400)}"


@dataclass(frozen=True)
class HeaderNames:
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

    def rows(needed: Needed) -> Rows:
        picks = [(key, index) for index, key in enumerate(keys) if key in needed]
        width, name = len(keys), cells[lead]
        totals: tuple[int, Row] | None = None
        for place, line in lines():
            if place <= start:
                continue
            if len(line) < width:
                line = [*line, *[""] * (width - len(line))]
            first = line[lead]
            if (is_blank(first) and not filled(line)) or (first == name and filled(line) == filled(cells)):
                continue
            if totals:  # Only the last row can be the totals.
                yield totals
                totals = None
            row = {key: line[index] for key, index in picks}
            may_be_totals = type(first) is str and ("otal" in first or "OTAL" in first)
            if may_be_totals and first[:20].strip(" :").lower() in _TOTALS and _only_figures(line[lead + 1 :]):
                totals = place, row
            else:
                yield place, row
        if totals:
            notes.warn("totals", "this row holds totals, and is left out.", totals[0])

    return Table(notes, columns, rows, is_spreadsheet=True)
