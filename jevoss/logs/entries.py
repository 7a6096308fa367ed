"""A log as a stream of entries, whatever holds them. OpenInference spans are given the plain layout."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jevoss.errors import InputError
from jevoss.runs.records import LogProblem
from jevoss.settings import FilePath, Settings
from jevoss.suites.tables.cells import as_structure, is_blank
from jevoss.suites.tables.formats import open_table
from jevoss.suites.tables.paths import Row, value_at
from jevoss.suites.tables.records import memory_table
from jevoss.suites.tables.table import HeaderNames

LogSpec = FilePath | Iterable[Any]
"""A file, a DataFrame or any iterable of dicts."""

_MAX_CAUSES = _LINES_KEPT = 20
_KIND = "openinference.span.kind"
SPAN_COLUMNS = frozenset(("attributes", "spanId", "span_kind", "output.value", "attributes.output.value", _KIND))


class BrokenLineError(Exception):
    """The line is left out. The message is saved with the run, so it must not quote the line, which may hold a key."""


class Problems:
    """Counts the lines that have each fault."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._lines: dict[str, list[int]] = defaultdict(list)

    def add(self, line: int, cause: str) -> None:
        if cause not in self.counts and len(self.counts) >= _MAX_CAUSES:
            cause = "another fault"
        self.counts[cause] += 1
        lines = self._lines[cause]
        if len(lines) < _LINES_KEPT and line not in lines:
            lines.append(line)

    def listed(self) -> tuple[LogProblem, ...]:
        """The commonest first."""
        return tuple(LogProblem(cause, n, tuple(self._lines[cause])) for cause, n in self.counts.most_common())


class Entries:
    """Read once. A line that holds no object goes to `broken`, and a file that cannot be read on is an error."""

    def __init__(self, log: LogSpec, settings: Settings, names: HeaderNames) -> None:
        self.path = Path(log) if isinstance(log, str | os.PathLike) else None
        if self.path:
            self._table = open_table(self.path, names, settings.encoding, settings.sheet, is_log=True)
        else:
            self._table = memory_table("the log", log)
        self.notes, self.broken = self._table.notes, Problems()

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        for place, entry in self._table.read(()):
            if isinstance(entry, InputError):
                # Without its details, one cause stands for many lines.
                self.broken.add(place, str(entry).removeprefix("it is ").partition(": ")[0].partition(". ")[0])
            elif type(entry) is not dict:
                self.broken.add(place, "not a JSON object")
            elif "resourceSpans" in entry:
                yield from ((place, span) for span in _otlp_spans(entry))
            elif self._table.is_spreadsheet:
                yield place, {name: None if is_blank(cell) else cell for name, cell in entry.items()}
            elif entry:
                yield place, entry
        self.notes.check()


def _otlp_spans(batch: Row) -> Iterator[Row]:
    for resource in _objects(batch["resourceSpans"]):
        for scope in _objects(resource.get("scopeSpans")):
            for span in _objects(scope.get("spans")):
                yield span | {"attributes": _attributes(span), "resource": _attributes(resource.get("resource"))}


def _objects(value: Any) -> list[Row]:
    return [part for part in value if type(part) is dict] if type(value) is list else []


def _attributes(owner: Any) -> Row:
    attributes = as_structure(owner.get("attributes")) if type(owner) is dict else None
    if type(attributes) is dict:
        return attributes
    # In OTLP, a value is an object with one key that names its type.
    pairs = ((pair.get("key"), pair.get("value")) for pair in _objects(attributes))
    return {str(key): next(iter(value.values()), None) for key, value in pairs if type(value) is dict}


def as_span(entry: Row) -> Row | None:
    """The entry with its attributes at the top, or None if it is no span."""
    span = entry | {key.removeprefix("attributes."): value for key, value in entry.items()} | _attributes(entry)
    return span if _first(span, "context.span_id", "span_id", _KIND, "output.value") else None


def is_decision(span: Row) -> bool:
    """Early releases of the instrumentor gave decisions the kind LLM, which chat calls have too."""
    kind = str(_first(span, _KIND, "span_kind") or "LLM").upper()
    if kind != "LLM":
        return kind == "DECISION"
    has_decision = _first(span, "input.value.questions", "output.value.answers")
    return bool(has_decision) or _first(span, "llm.system", "llm.provider") == "typesafe"


def span_parts(span: Row) -> Row:
    """By the names of `layout.NAMES`, with the "end" of the call."""
    name = _first(span, "context.span_id", "span_id")
    parts = {
        "id": name.removeprefix("0x") if type(name) is str else name,
        "time": _first(span, "start_time", "startTimeUnixNano"),
        "end": _first(span, "end_time", "endTimeUnixNano"),
        "request": value_at(span, "input.value"),
        "response": value_at(span, "output.value"),
        "model": value_at(span, "decision.model_name"),
    }
    # OTLP writes the status ERROR as 2.
    if str(_first(span, "status.status_code", "status.code", "status_code")).upper().endswith(("ERROR", "2")):
        parts["error"] = _first(span, "status.description", "status.message", "status_message") or True
    return parts


def _first(span: Row, *paths: str) -> Any:
    return next(filter(None, (value_at(span, path) for path in paths)), None)
