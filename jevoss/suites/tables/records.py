"""Rows that are objects: JSON, JSON Lines, YAML and Python values."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.suites.tables.cells import is_blank, parse_data
from jevoss.suites.tables.paths import Row
from jevoss.suites.tables.table import HeaderNames, Notes, Table
from jevoss.text import MAX_TEXT, NAME_ENCODING, parse_yaml, read_lines, read_text

MAX_DOCUMENT = 200_000_000
"""Characters in one JSON value, which is decoded whole."""
_ARRAY = re.compile(r'\s*\[\s*(?:[{"\]]|$)')
_Records = Iterator[tuple[int, Any]]


def json_table(path: Path, encoding: str | None, names: HeaderNames) -> Table:
    """JSON Lines, indented objects one after another, or one document. People give each either extension."""
    notes = Notes(path)
    document_rows: list[Any] = []  # A document is decoded only once.

    def read(_: Collection[str]) -> _Records:
        texts = _json_texts(path, encoding)
        head = [] if document_rows else list(islice(texts, 2))
        if len(head) == 1:
            line, text = head[0]
            document = _decoded("\n" * (line - 1) + text, str(path))
            if isinstance(document, InputError):
                raise document
            document_rows.extend(_rows_in(document, names, notes) or ())
        if document_rows:
            yield from enumerate(document_rows, 1)
            return
        for line, text in chain(head, texts):
            if len(text) > MAX_TEXT:
                raise InputError(f"{path}, line {line}: too long; the limit is {MAX_TEXT:,} characters")
            yield line, _decoded(text)

    return Table(notes, read)


def _json_texts(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    """The text of each value, with its first line. The first value, or one that a lone brace opens, may fill many."""
    parts: list[str] = []
    start = size = 0
    is_array = False
    # A crash can cut one line inside a character, which must not cost the others.
    for number, line in enumerate(read_lines(path, encoding, MAX_DOCUMENT, "surrogateescape"), 1):
        if line[0] != "{" and (is_blank(line) or line.lstrip().startswith(("#", "//", "```"))):
            continue
        # Inside one JSON value, a line break always has punctuation on one side.
        if parts and not (is_array or parts[-1].rstrip()[-1] in "{[,:" or line.lstrip()[0] in "}],:"):
            yield start, "".join(parts)
            parts = []
        if parts:
            parts.append(line)
            size += len(line)
            if size > MAX_DOCUMENT:
                raise InputError(
                    f"{path} holds a JSON value of more than {MAX_DOCUMENT:,} characters. "
                    "Save it as JSON Lines, with one row a line, which may be of any size."
                )
        elif not start or line == "{\n":
            is_array = bool(_ARRAY.match(line))
            start, size, parts = number, len(line), [line]
        else:
            yield number, line
    if parts:
        yield start, "".join(parts)


def _decoded(text: str, where: str | None = None) -> Any:
    """The value, or else an `InputError` that says why there is none."""
    try:
        return parse_data(text, where)
    except UnicodeError:
        return InputError(f"{where or 'it'} is not UTF-8 text. {NAME_ENCODING}")
    except InputError as error:
        return error


def _rows_in(document: Any, names: HeaderNames, notes: Notes) -> list[Any] | None:
    """The rows of an array, or of a wrapper such as {"items": [...]}. None for a document that is itself a row."""
    if isinstance(document, dict):
        if names.score(document)[0]:
            _refuse_columns(document, notes)
            return None
        arrays = [part for part in document.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
        document = arrays[0] if len(arrays) == 1 else None
    if not isinstance(document, list):
        return None
    notes.unit = "item"
    return document or [{}]


def _refuse_columns(document: Row, notes: Notes) -> None:
    """A document that maps each column to its values would be read as a single row."""
    if all(isinstance(part, list) or (isinstance(part, dict) and "0" in part) for part in document.values()):
        lengths = set(map(len, document.values()))
        if len(lengths) == 1 and lengths.pop() > 1 and "resourceSpans" not in document:
            raise InputError(
                f"{notes.name} is stored by column ({brief(', '.join(document))}). Save it with one object for each "
                'row, as to_json(orient="records") does in pandas.'
            )


def yaml_table(path: Path, encoding: str | None, names: HeaderNames) -> Table:
    notes, document = Notes(path, "item"), parse_yaml(read_text(path, encoding), str(path))
    rows = _rows_in(document, names, notes) or [document or {}]
    return Table(notes, lambda _: enumerate(rows, 1))


def memory_table(name: str, rows: Any) -> Table:
    """The table of a DataFrame, or of any iterable of items, rows or texts. An iterator can be read only once."""
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(f"{name} must be a list of items, rows or texts, a DataFrame or one split of a data set")
    if hasattr(rows, "itertuples"):
        rows = _pandas_rows(rows)
    elif hasattr(rows, "to_dicts"):  # polars
        rows = rows.to_dicts()
    return Table(Notes(name, "index"), lambda _: enumerate(map(as_json_value, rows)))


def _pandas_rows(frame: Any) -> Any:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'the DataFrame has two columns called "{brief(repeated)}"')
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_json_value(row: Any) -> Any:
    """Python values as JSON would carry them: dates as text, arrays as lists, NaN as null. Or an `InputError`."""
    try:
        return msgspec.json.decode(msgspec.json.encode(row, enc_hook=_to_builtin))
    except (TypeError, ValueError, RecursionError):
        return InputError("it holds something that JSON cannot carry")


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else str(value)
