"""A log's entries, and where each keeps the parts of a call: under usual names, in a span, or where the user says."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from jevoss.data.cells import (
    CACHE_SIZE,
    Row,
    RowFilter,
    as_structure,
    by_column_key,
    column_key,
    is_blank,
    listing,
    split_path,
    value_at,
    without,
)
from jevoss.data.formats import memory_table, open_table
from jevoss.data.table import HeaderNames, Table
from jevoss.errors import InputError, brief, flag
from jevoss.settings import FilePath, Settings

LogSpec = FilePath | Iterable[Any]
"""A file, a DataFrame or any iterable of dicts."""

_KIND = "openinference.span.kind"
SPAN_COLUMNS = frozenset(("attributes", "spanId", "span_kind", "output.value", "attributes.output.value", _KIND))
NAMES = {
    "id": "id case_id item_id request_id call_id uuid",
    "time": "time timestamp ts @timestamp start_time started_at created_at created datetime date day",
    "request": "request req request_body",
    "input": "input",
    "text": "state text",
    "questions": "questions",
    "response": "response reply resp res response_body output result",
    "answers": "answers",
    "answer": "prediction predicted pred answer",
    "noul": "noul",
    "choice": "choice",
    "probabilities": "probabilities",
    "model": "model",
    "usage": "usage",
    "error": "error err exception",
    "status": "status_code http_status status",
    # Beside one of the other names, "label" is what the model said.
    "label": "gold expected expect ground_truth truth true_label targets labels label",
    "tags": "tags",
    "seconds": "seconds latency_s duration_s",
    "milliseconds": "latency_ms duration_ms elapsed_ms",
}
"""For each part, its usual names in order of preference."""
ANSWER_PARTS = ("answer", "noul", "choice", "probabilities")
REPLY_PARTS = ("response", "answers", *ANSWER_PARTS)


class BrokenLineError(Exception):
    """The line is left out. The message is saved with the run, so it must not quote the line, which may hold a key."""


def open_log(log: LogSpec, settings: Settings, names: HeaderNames) -> Table:
    if isinstance(log, str | os.PathLike):
        return open_table(Path(log), names, settings.encoding, settings.sheet, is_log=True)
    return memory_table("the log", log)


def entries_of(table: Table) -> Iterator[tuple[int, Row | str]]:
    """For a line that holds no object, the cause. A file that cannot be read on is an error."""
    for place, entry in table.read(()):
        if isinstance(entry, InputError):
            # Without its details, one cause stands for many lines.
            yield place, str(entry).removeprefix("it is ").partition(": ")[0].partition(". ")[0]
        elif type(entry) is not dict:
            yield place, "not a JSON object"
        elif "resourceSpans" in entry:
            yield from ((place, span) for span in _otlp_spans(entry))
        elif table.is_spreadsheet:
            yield place, {name: None if is_blank(cell) else cell for name, cell in entry.items()}
        elif entry:
            yield place, entry
    table.notes.check()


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
    """By the names of `NAMES`, with the "end" of the call."""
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


def usual_names(*parts: str) -> list[str]:
    return [name for part in parts for name in NAMES[part].split()]


_NESTED = set(map(column_key, usual_names("request", "text", "usage", "label", "response", "answers", "probabilities")))


class _Shape(NamedTuple):
    """What follows from an entry's keys alone."""

    usual: dict[str, str]
    """The key of each part that it has under a usual name."""
    flattened: dict[str, list[str]]
    """The steps of each key such as response.answers.team.choice."""
    may_be_span: bool


@lru_cache(CACHE_SIZE)
def _shape(keys: tuple[str, ...], answer_path: str | None = None) -> _Shape:
    flattened = {}
    for key in keys:
        parents, mark, option = key.partition("probabilities.")  # An option's name may hold dots.
        steps = [*f"{parents}probabilities".split("."), option] if mark else key.split(".")
        # "output.value" is a span's. An empty cell under "questions" does not say whether an option was offered.
        if len(steps) > 1 and column_key(steps[0]) in _NESTED and steps[1] not in ("value", "mime_type", "questions"):
            flattened[key] = steps
    known, usual = by_column_key((*(steps[0] for steps in flattened.values()), *keys)), {}
    for part in NAMES:
        found = [known[name] for name in map(column_key, usual_names(part)) if name in known]
        # A classifier's answer is often logged as "label", which must not then be read as the right one too.
        if part == "label" and answer_path:
            found = [key for key in found if column_key(key) != column_key(split_path(answer_path)[0])]
        if found:
            usual[part] = found[0]
    # Beside a reply, "answer" may be the right one, and must not stand in for a reply that failed.
    if "response" in usual and column_key(usual.get("answer", "")) == "answer":
        del usual["answer"]
    return _Shape(usual, flattened, usual.keys().isdisjoint(REPLY_PARTS) and not SPAN_COLUMNS.isdisjoint(keys))


def _nested(entry: Row, flattened: dict[str, list[str]]) -> Row:
    """The row of a table that was flattened, as by `pandas.json_normalize`, with its parts nested again."""
    nested: Row = {steps[0]: None for steps in flattened.values()} | entry
    for key, (*parents, last) in flattened.items():
        if entry[key] is not None and entry.get(parents[0]) is None:
            node = nested
            for step in parents:
                if type(node.get(step)) is not dict:
                    node[step] = {}
                node = node[step]
            node[last] = entry[key]
    return nested


def _usual_parts(entry: Row, answer_path: str | None) -> tuple[Row, Row, bool]:
    """The entry with flattened parts nested again, its parts, and whether it may be a span."""
    usual, flattened, may_be_span = _shape(tuple(entry), answer_path)
    entry = _nested(entry, flattened) if flattened else entry
    return entry, {part: entry[key] for part, key in usual.items()}, may_be_span


class Layout:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._filter = settings, RowFilter(settings.where)
        if settings.response and (settings.answer or settings.probabilities):
            raise InputError("--response names a whole reply, so leave out --answer and --probabilities.")
        self._reply = settings.response or settings.answer
        if self._reply and self._reply == settings.label:
            raise InputError(f'"{brief(self._reply)}" cannot be both the model\'s answer and the right one.')
        self._paths = settings.explicit("id", "time", "request", "response", "answer", "probabilities", "group")
        if len(settings.listed_options) == 1:
            self._paths["options"] = settings.options[0]
        # A named reply or answer stands alone. Named probabilities keep the chosen answer beside them.
        self._replaced = REPLY_PARTS if self._reply else ("response", "answers") if settings.probabilities else ()
        self._unseen = {path: option for option, path in (self._paths | settings.explicit("label")).items()}
        self._unseen |= dict.fromkeys(settings.text, "text") | dict.fromkeys(settings.by, "by")
        self._has_paths = bool(self._unseen)
        self.other_spans = 0
        self._example: Row = {}
        self._has_selected = False
        replies = [self._reply or "", settings.probabilities or "", *usual_names(*REPLY_PARTS)]
        main = filter(None, [*replies, "attributes", "resourceSpans"])
        self.header_names = HeaderNames(main, [*self._unseen, *usual_names("id", "time", "label")])

    def parts_of(self, entry: Row) -> Row | None:
        """A call's parts by the keys of `NAMES` and the names of options. None for an entry that is not wanted."""
        entry, parts, may_be_span = _usual_parts(entry, self._reply)
        if may_be_span and (span := as_span(entry)):
            if not (is_decision(span) or value_at(span, self._reply)):
                self.other_spans += 1
                return None
            entry, parts = span, span_parts(span)
        if not self._has_selected:
            self._has_selected = self._filter.accepts(entry)
            self._example = entry if self._has_selected else self._example or entry
        if self._filter.values and not self._filter.accepts(entry):
            return None
        if self._has_paths:
            for part in self._replaced:
                parts.pop(part, None)
            for part, path in self._paths.items():
                value = self._at(entry, path)
                if value is not None or path in entry or part not in REPLY_PARTS:
                    parts[part] = value
            if self._settings.by:
                parts["by"] = {path: self._at(entry, path) for path in self._settings.by}
            parts |= self._named_label_and_text(entry)
        # Without a request, these are the fields of one.
        if "questions" in parts and "request" not in parts and type(parts.get("input")) is not dict:
            parts["request"] = entry
        return parts

    def label_parts(self, row: Row) -> Row:
        """The same for a row of a file of labels."""
        row, parts, _ = _usual_parts(row, None)
        return parts | self._named_label_and_text(row)

    def _named_label_and_text(self, entry: Row) -> Row:
        parts, label, paths = {}, self._settings.label, self._settings.text
        if label:
            parts["label"] = self._at(entry, label)
        if label and paths:
            entry = without(entry, split_path(label))  # It would give the answer away in a replay.
        texts = {path: self._at(entry, path) for path in paths}
        if any(text is not None for text in texts.values()):
            parts["named text"] = texts if len(texts) > 1 else texts[paths[0]]
        return parts

    def _at(self, entry: Row, path: str) -> Any:
        value = value_at(entry, path)
        if value is None and path.endswith("*"):
            prefix = path[:-1]
            cells = {key.removeprefix(prefix): cell for key, cell in entry.items() if key.startswith(prefix)}
            value = {name: cell for name, cell in cells.items() if cell is not None} or None
        if value is not None:
            self._unseen.pop(path, None)
        return value

    def check_paths(self, log: str) -> None:
        """After the last entry: refuse a path at which nothing was."""
        if self._example and not self._has_selected:
            raise InputError(f"{log} has no row with {brief(' and '.join(self._settings.where))}. {self.listing}")
        if self._example and self._unseen:
            path, option = next(iter(self._unseen.items()))
            raise InputError(f'{log} has nothing at "{brief(path)}", which {flag(option)} names. {self.listing}')

    @property
    def listing(self) -> str:
        """What the first entry holds, for a message."""
        return listing(self._example, not self._settings.no_text) if self._example else ""
