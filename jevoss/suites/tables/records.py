"""Rows that are objects: JSON, JSON Lines, YAML and Python values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.suites.tables.cells import column_key, is_blank, parse_data
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.table import Needed, Rows, Table
from jevoss.text import encoding_hint, parse_yaml, read_lines, read_text, uncompressed_name

MAX_DOCUMENT = 200_000_000
"""Characters in a JSON file, which unlike JSON Lines is decoded whole."""


def has_data(line: str) -> bool:
    """Whether a line of JSON Lines is not empty, a comment or a Markdown fence."""
    return line[0] == "{" or not (is_blank(line) or line.lstrip().startswith(("#", "//", "```")))


def first_line(path: Path, encoding: str | None) -> dict[str, Any] | None:
    """The object on the first line, if the file is JSON Lines. People give either format either extension."""
    lines = filter(has_data, read_lines(path, encoding))
    try:
        first = parse_data(next(lines, ""))
        if isinstance(first, dict) and (not (_wrapped(first) or _is_columnar(first)) or next(lines, None)):
            return first
    except InputError:
        # A whole document may fill one line of any length. A real fault is named when the file is read.
        pass
    return None


def json_table(path: Path, encoding: str | None) -> Table:
    """The rows of a JSON or JSON Lines file."""
    if first_line(path, encoding) is None and not _meant_as_lines(path, encoding):
        text = read_text(path, encoding, limit=MAX_DOCUMENT)
        _check_encoding(path, text)
        return _document_table(path, None if is_blank(text) else parse_data(text, str(path)))
    notes = Notes(path)

    def decoded() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            try:
                if has_data(line):
                    yield number, parse_data(line)
            except InputError as error:
                _check_encoding(path, line)
                notes.problem(number, error)

    return _records(notes, decoded)


def yaml_table(path: Path, encoding: str | None) -> Table:
    """The rows of a YAML file."""
    return _document_table(path, parse_yaml(read_text(path, encoding), str(path)))


def _check_encoding(path: Path, text: str) -> None:
    if "\0" in text[:2]:
        hint = encoding_hint(b"\0")
        raise InputError(f"{path} holds NUL characters, so it is not UTF-8 text. {hint}")


def _document_table(path: Path, data: Any) -> Table:
    if data is None:
        raise InputError(f"{path} is empty")
    if _is_columnar(data):
        raise InputError(
            f"{path} is stored by column ({brief(', '.join(data))}). Save it with one object for each row, "
            'as to_json(orient="records") does in pandas.'
        )
    data = _wrapped(data) or data
    rows = data if isinstance(data, list) else [data]
    return _records(Notes(path, "item"), lambda: enumerate(rows, 1))


def _meant_as_lines(path: Path, encoding: str | None) -> bool:
    """Whether a file whose first line is no object is JSON Lines all the same, with a fault on that line."""
    if uncompressed_name(path).suffix.lower() == ".json":
        return False
    first = next(filter(has_data, read_lines(path, encoding)), "{").strip()
    return not (first == "{" or first.startswith("[") or first.endswith(("[", "]}")))


def _wrapped(data: Any) -> list[Any] | None:
    """The rows of a document such as {"items": [...]}."""
    if not isinstance(data, dict) or {"state", "text"} & set(map(column_key, data)):
        return None
    arrays = [v for v in data.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return arrays[0] if len(arrays) == 1 else None


def _is_columnar(data: Any) -> bool:
    """Whether a document maps each column to its values, which would otherwise be read as a single row."""
    if not isinstance(data, dict) or not all(isinstance(value, dict | list) for value in data.values()):
        return False
    indexes = {tuple(value) if isinstance(value, dict) else range(len(value)) for value in data.values()}
    return len(indexes) == 1 and len(indexes.pop()) > 1 and bool({"state", "text"} & set(map(column_key, data)))


def _records(notes: Notes, records: Callable[[], Iterable[tuple[int, Any]]]) -> Table:
    """A table whose columns are the keys of all rows. Bare text is a row with only a `text`."""
    columns: dict[str, str] = {}
    clashes: dict[str, str] = {}
    shapes: set[tuple[Any, ...]] = set()
    shadowed: set[str] = set()
    for place, record in records():
        if not isinstance(record, str | dict | Mapping):
            notes.problem(place, f"a row must be an object or text, not {brief(record)}")
        elif (shape := ("text",) if isinstance(record, str) else tuple(record)) not in shapes:
            shapes.add(shape)
            # Databases add "_id" beside the user's "id".
            shadowed.update({f"_{name}" for name in shape}.intersection(shape))
            names: dict[str, str] = {}
            for name in (str(name) for name in shape if name not in shadowed):
                key = column_key(name)
                if names.setdefault(key, name) != name:
                    columns[key], clashes[key] = names[key], name
                columns.setdefault(key, name)
    notes.check()
    if not shapes:
        raise InputError(f"{notes.name} has no rows")
    keys = {name: column_key(str(name)) for shape in shapes for name in shape if name not in shadowed}

    def rows(needed: Needed) -> Rows:
        for place, record in records():
            if isinstance(record, str):
                yield place, {"text": record}
            elif record:
                yield place, {keys[name]: value for name, value in record.items() if name in keys}

    return Table(notes, [*columns.values(), *clashes.values()], rows)


def memory_table(name: str, rows: Any) -> Table:
    """The table of a DataFrame, or of any iterable of items, rows or texts."""
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(f"{name} must be a list of items, rows or texts, a DataFrame or one split of a data set")
    if hasattr(rows, "itertuples"):
        rows = _frame_rows(rows)
    elif hasattr(rows, "iter_rows"):
        rows = rows.iter_rows(named=True)
    rows = list(rows)
    records = [msgspec.structs.asdict(row) if isinstance(row, Item) else row for row in rows]
    table = as_json(_records(Notes(name, "index"), lambda: enumerate(records)))
    return replace(table, holds_items=isinstance(rows[0], Item))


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
    encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode

    def rows(needed: Needed) -> Rows:
        for place, row in table.read(needed):
            try:
                plain = msgspec.json.decode(encode({key: row[key] for key in needed if key in row}))
            except (TypeError, ValueError, RecursionError) as error:
                table.notes.problem(place, f"it holds something that JSON cannot carry: {brief(error)}")
            else:
                yield place, plain

    return replace(table, read=rows)


def _to_builtin(value: Any) -> Any:
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__}")
