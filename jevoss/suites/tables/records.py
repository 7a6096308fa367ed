"""Rows that are objects: JSON, JSON Lines and Python values."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.suites.tables.cells import column_key, is_blank
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.table import Rows, Table
from jevoss.text import parse_json, read_lines, read_text

MAX_DOCUMENT = 200_000_000
"""Characters in a JSON file, which unlike JSON Lines is decoded whole."""


def first_line(path: Path, encoding: str | None) -> dict[str, Any] | None:
    """The object on the first line, if the file is JSON Lines. People give either format either extension."""
    lines = (line for line in read_lines(path, encoding) if not is_blank(line))
    try:
        first = parse_json(next(lines, ""))
        if isinstance(first, dict) and (not _wrapped(first) or next(lines, None)):
            return first
    except InputError:
        # A whole document may fill one line of any length. A real fault is named when the file is read.
        pass
    return None


def json_table(path: Path, encoding: str | None) -> Table:
    """The rows of a JSON or JSON Lines file."""
    if first_line(path, encoding) is None and not _meant_as_lines(path, encoding):
        text = read_text(path, encoding, limit=MAX_DOCUMENT)
        if is_blank(text):
            raise InputError(f"{path} is empty")
        data = parse_json(text, str(path))
        data = _wrapped(data) or data
        rows = data if isinstance(data, list) else [data]
        return _records(Notes(str(path), "item"), lambda: enumerate(rows, 1))
    notes = Notes(str(path))

    def decoded() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            try:
                if not is_blank(line):
                    yield number, parse_json(line)
            except InputError as error:
                notes.problem(number, error)

    return _records(notes, decoded)


def _meant_as_lines(path: Path, encoding: str | None) -> bool:
    """Whether a file whose first line is no object is JSON Lines all the same, with a fault on that line."""
    if path.suffix.lower() == ".json":
        return False
    first = next((line.strip() for line in read_lines(path, encoding) if not is_blank(line)), "{")
    return not (first == "{" or first.startswith("[") or first.endswith(("[", "]}")))


def _wrapped(data: Any) -> list[Any] | None:
    """The rows of a document such as {"items": [...]}."""
    if not isinstance(data, dict) or {"state", "text"} & set(map(column_key, data)):
        return None
    arrays = [v for v in data.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return arrays[0] if len(arrays) == 1 else None


def _records(notes: Notes, records: Callable[[], Iterable[tuple[int, Any]]]) -> Table:
    """A table whose columns are the keys of all rows. Bare text is a row with only a `text`."""
    columns: dict[str, str] = {}
    clashes: dict[str, str] = {}
    seen: set[tuple[Any, ...]] = set()
    for place, record in records():
        if not isinstance(record, str | Mapping):
            notes.problem(place, f"a row must be an object or text, not {brief(record)}")
        elif (shape := ("text",) if isinstance(record, str) else tuple(record)) not in seen:
            seen.add(shape)
            own: dict[str, str] = {}
            for name in map(str, shape):
                key = column_key(name)
                if own.setdefault(key, name) != name:
                    columns[key], clashes[key] = own[key], name
                columns.setdefault(key, name)
    notes.check()
    if not seen:
        raise InputError(f"{notes.name} has no rows")

    def rows(needed: Collection[str]) -> Rows:
        for place, record in records():
            if isinstance(record, str):
                yield place, {"text": record}
            elif record:
                yield place, {column_key(str(name)): value for name, value in record.items()}

    return Table(notes, [*columns.values(), *clashes.values()], rows)


def memory_table(name: str, rows: Any) -> Table:
    """The table of a DataFrame, or of any iterable of items, rows or texts."""
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(f"{name} must be a list of items, rows or texts, a DataFrame or one split of a data set")
    if hasattr(rows, "itertuples"):
        rows = _frame_rows(rows)
    elif hasattr(rows, "iter_rows"):
        rows = rows.iter_rows(named=True)
    records = [msgspec.structs.asdict(row) if isinstance(row, Item) else row for row in rows]
    return as_json(_records(Notes(name, "index"), lambda: enumerate(records)))


def _frame_rows(frame: Any) -> Any:
    if frame.columns.has_duplicates:
        raise InputError(
            f'the DataFrame has two columns called "{brief(frame.columns[frame.columns.duplicated()][0])}"'
        )
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_json(table: Table) -> Table:
    """The table with its Python values as JSON would carry them: dates as text, arrays as lists, NaN as null."""
    encode = msgspec.json.Encoder(enc_hook=_foreign).encode

    def rows(needed: Collection[str]) -> Rows:
        for place, row in table.rows(needed):
            try:
                plain = msgspec.json.decode(encode({key: row[key] for key in needed if key in row}))
            except (TypeError, ValueError, RecursionError) as error:
                table.notes.problem(place, f"it holds something that JSON cannot carry: {brief(error)}")
            else:
                yield place, plain

    return Table(table.notes, table.columns, rows, table.class_names, table.padded)


def _foreign(value: Any) -> Any:
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__}")
