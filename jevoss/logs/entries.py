"""A log as a stream of objects, whatever file or table holds them."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO, cast

import msgspec

from jevoss.errors import InputError
from jevoss.logs.problems import BrokenLineError, Problems
from jevoss.protocol import KINDS, MAX_DEPTH, strict_json
from jevoss.settings import FilePath, Settings
from jevoss.suites.load import DELIMITED, PARQUET, WORKBOOKS, open_table
from jevoss.suites.manifest import Columns, Manifest, Origin
from jevoss.suites.tables.cells import column_key, is_blank, parse_data
from jevoss.suites.tables.records import MAX_DOCUMENT, has_data, memory_table
from jevoss.suites.tables.table import Table
from jevoss.text import MAX_TEXT, encoding_hint, open_text, uncompressed_name

LogSpec = FilePath | Iterable[Any]
"""A file, a list of dicts or a DataFrame."""
Entry = dict[str, Any]

_TABLES = {*DELIMITED, *WORKBOOKS, *PARQUET, ".zip", ".tar", ".tgz", ".7z"} - {".txt"}
_ARRAY = re.compile(r"\s*\[\s*(?:[{\]]|$)")
_decode = msgspec.json.Decoder().decode


def table_in(path: Path, settings: Settings, header: Iterable[str]) -> Table:
    """A file's table, whose header has one of the names in `header`."""
    origin = Origin(file=str(path), encoding=settings.encoding, sheet=settings.sheet)
    return open_table(path, Manifest(origin, columns=Columns(text=tuple(header))))


def table_entries(table: Table) -> Iterator[tuple[int, Entry]]:
    """Every row with all of its columns, by their names. An empty cell is None."""
    names = {column_key(name): name for name in table.columns if name}
    for place, row in table.rows(names):
        yield place, {name: None if is_blank(row[key]) else row[key] for key, name in names.items() if key in row}
    table.notes.check()


class Entries:
    """Read once. A line that holds no object goes to `broken`, and a file that cannot be read on is an error."""

    def __init__(self, log: LogSpec, settings: Settings, replies: Collection[str]) -> None:
        """`replies` are the names that a table's column of replies may have."""
        self._replies = set(map(column_key, replies))
        self.broken, self._encoding = Problems(), settings.encoding
        self.path = Path(log) if isinstance(log, str | os.PathLike) else None
        self.name = str(self.path or "the log")
        self.table: Table | None = None
        if self.path is None:
            self.table = memory_table(self.name, log)
        elif uncompressed_name(self.path).suffix.lower() in _TABLES:
            self.table = table_in(self.path, settings, replies)
            # These names are also values of an answer's "type", so a flattened table's row can look like a header.
            if not set(KINDS).isdisjoint(self.table.columns):
                other = table_in(self.path, settings, set(replies).difference(KINDS))
                self.table = other if any(name.endswith(".type") for name in other.columns) else self.table
        self.unit = self.table.notes.unit if self.table else "line"

    def __iter__(self) -> Iterator[tuple[int, Entry]]:
        for place, entry in table_entries(self.table) if self.table else self._json():
            if type(entry) is not dict:
                self.broken.add(place, "not a JSON object")
            elif self.table and self.table.is_spreadsheet and self._is_footer(entry):
                self.broken.add(place, "only the first cell is filled")
            else:
                yield place, entry

    def _is_footer(self, row: Entry) -> bool:
        """A lone first cell would otherwise count as a call that got no reply."""
        first, *others = row.values()
        is_alone = 0 < others.count(None) == len(others)
        return is_alone and not str(first).startswith("{") and column_key(next(iter(row))) not in self._replies

    def _json(self) -> Iterator[tuple[int, Any]]:
        """JSON Lines, one array, or indented objects one after another."""
        assert self.path is not None
        with open_text(self.path, self._encoding) as file:
            # A crash can cut one line inside a character, which must not cost the others.
            cast(TextIOWrapper, file).reconfigure(errors="surrogateescape")
            lines, started = enumerate(iter(partial(file.readline, MAX_TEXT + 1), ""), 1), False
            for number, line in lines:
                if not has_data(line):
                    continue
                if not started and "\0" in line[:4]:
                    raise InputError(f"{self.name} is not {self._encoding or 'UTF-8'} text. {_hint(line)}")
                if not started and _ARRAY.match(line):
                    self.unit = "item"
                    yield from enumerate(self._array(line, file), 1)
                    return
                started = True
                if len(line) > MAX_TEXT:
                    raise InputError(f"{self.name}, line {number}: too long; the limit is {MAX_TEXT:,} characters")
                try:
                    yield number, decoded(self._indented(lines) if line.rstrip() == "{" else line)
                except BrokenLineError as error:
                    self.broken.add(number, str(error))

    def _array(self, start: str, file: TextIO) -> list[Any]:
        text = start + file.read(MAX_DOCUMENT)
        self._check_size(len(text))
        text.encode(errors="surrogateescape").decode()  # One value cannot be read in part, so bad bytes are an error.
        return cast(list[Any], parse_data(text, self.name))

    def _indented(self, lines: Iterator[tuple[int, str]]) -> str:
        """The object that a lone brace opens. One that a crash cut off there gives way to the next line's."""
        parts, size = ["{"], 0
        for number, line in lines:
            if line[0] == "{":
                self.broken.add(number - len(parts), _CUT_OFF)
                if line.rstrip() != "{":
                    return line
                parts.clear()
            parts.append(line)
            self._check_size(size := size + len(line))
            if line[0] == "}":
                break
        return "".join(parts)

    def _check_size(self, size: int) -> None:
        if size > MAX_DOCUMENT:
            raise InputError(
                f"{self.name} holds a JSON value of more than {MAX_DOCUMENT:,} characters. "
                "Save it as JSON Lines, with one call a line, which may be of any size."
            )


_CUT_OFF = "the JSON ends too early"


def _hint(line: str) -> str:
    return encoding_hint(line.encode(errors="surrogateescape"))


def decoded(text: str) -> Any:
    """JSON, with NaN and half characters read as missing."""
    try:
        return _decode(text)
    except UnicodeError:
        raise BrokenLineError("not UTF-8 text; --encoding names another encoding") from None
    except RecursionError:
        raise BrokenLineError(f"nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        cut_off = "truncated" in str(error)
    try:
        return _decode(strict_json(text.encode()))
    except (ValueError, RecursionError):
        cut_off = cut_off or (text.startswith("{") and not text.rstrip().endswith(("}", ",")))
        raise BrokenLineError(_CUT_OFF if cut_off else "not valid JSON") from None
