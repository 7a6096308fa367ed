"""Where an entry of a log keeps each part of a call: under a usual name, or where the user says."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jevoss.errors import InputError, brief, flag, suggest
from jevoss.logs.entries import Entry
from jevoss.logs.spans import as_span, is_batch, is_decision, span_parts, spans_in
from jevoss.runs.command import flags, shell_line
from jevoss.settings import Settings
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.paths import follow, leaves, split_path, without

NAMES = {
    "id": ("id", "case_id", "item_id", "request_id", "call_id", "uuid"),
    "time": ("time", "timestamp", "ts", "@timestamp", "created_at", "created", "start_time", "started_at", "datetime"),
    "date": ("date", "day"),
    "request": ("request", "req", "request_body"),
    "input": ("input",),
    "text": ("state", "text"),
    "questions": ("questions",),
    "response": ("response", "reply", "resp", "res", "response_body", "output", "result"),
    "answers": ("answers",),
    "answer": ("prediction", "predicted", "answer"),
    "noul": ("noul",),
    "choice": ("choice",),
    "probabilities": ("probabilities",),
    "confidence": ("confidence", "probability", "prob", "score"),
    "model": ("model",),
    "usage": ("usage",),
    "error": ("error", "err", "exception"),
    "status": ("status_code", "http_status", "status"),
    # Beside one of the other names, "label" is what the model said.
    "label": ("gold", "expected", "expect", "ground_truth", "truth", "true_label", "targets", "labels", "label"),
    "tags": ("tags",),
    "seconds": ("seconds", "latency_s", "duration_s"),
    "milliseconds": ("latency_ms", "duration_ms", "elapsed_ms"),
}
"""For each part, its usual names in order of preference."""
REPLY_PARTS = ("response", "answers", "answer", "noul", "choice", "probabilities")
_OF_A_CALL = frozenset((*REPLY_PARTS, "request"))
_OBJECTS = ("request", "text", "response", "answers", "probabilities", "usage", "label")
_NESTED = {column_key(name) for part in _OBJECTS for name in NAMES[part]}
_PATH_OPTIONS = ("id", "time", "request", "response", "answer", "label", "group")
_WRAPPERS = ("data", "spans", "calls", "records", "items", "results", "rows", "logs")


@lru_cache(maxsize=1024)
def _usual_keys(keys: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """Each part that an entry with these keys has, and its key."""
    # Databases add "_id" beside the user's "id".
    folded = {column_key(key): key for key in sorted(keys, key=lambda key: not key.startswith("_"))}
    matches = (
        (part, [folded[key] for key in map(column_key, names) if key in folded]) for part, names in NAMES.items()
    )
    found = {part: keys[0] for part, keys in matches if keys}
    # Beside a reply, "answer" may be the right one, and must not stand in for a reply that failed.
    if "response" in found and column_key(found.get("answer", "")) == "answer":
        del found["answer"]
    return tuple(found.items())


@lru_cache(maxsize=64)
def _flattened_keys(keys: tuple[str, ...]) -> dict[str, list[str]]:
    """The steps of each key such as response.answers.team.choice. An option's name may hold dots."""
    steps = {}
    for key in keys:
        parents, mark, option = key.partition("probabilities.")
        path = [*f"{parents}probabilities".split("."), option] if mark else key.split(".")
        # "output.value" is a span's. An empty cell under "questions" does not say whether an option was offered.
        if len(path) > 1 and column_key(path[0]) in _NESTED and path[1] not in ("value", "mime_type", "questions"):
            steps[key] = path
    return steps


def _unflattened(entry: Entry) -> Entry:
    """The row of a table that was flattened, as by `pandas.json_normalize`, with its parts nested again."""
    if not (steps := _flattened_keys(tuple(entry))):
        return entry
    nested: Entry = {path[0]: None for path in steps.values()} | entry
    for key, (*parents, last) in steps.items():
        if entry[key] is not None and entry.get(parents[0]) is None:
            node = nested
            for step in parents:
                if type(node.get(step)) is not dict:
                    node[step] = {}
                node = node[step]
            node[last] = entry[key]
    return nested


def usual_parts(entry: Entry) -> Entry:
    return {part: entry[key] for part, key in _usual_keys(tuple(entry))}


def looks_like_call(entry: Entry) -> bool:
    return is_batch(entry) or as_span(entry) is not None or not {"response", "answers"}.isdisjoint(usual_parts(entry))


class Layout:
    def __init__(self, settings: Settings) -> None:
        if settings.response and settings.answer:
            raise InputError("--response names a whole reply, and --answer a single answer. Give one of them.")
        self._reply = settings.response or settings.answer
        if self._reply and self._reply == settings.label:
            raise InputError(f'"{brief(self._reply)}" cannot be both the model\'s answer and the right one.')
        self._paths = {name: path for name in _PATH_OPTIONS if (path := getattr(settings, name))}
        self._lists = {name: paths for name in ("text", "by") if (paths := getattr(settings, name))}
        named = [*self._paths.items(), *((name, path) for name, paths in self._lists.items() for path in paths)]
        self._steps = {path: split_path(path) for _, path in named}
        self.unseen = {path: option for option, path in named}
        """The paths at which no entry so far had a value, with their options."""
        self.other_spans = 0
        self._example: Entry = {}

    @property
    def reply_columns(self) -> list[str]:
        usual = (name for part in REPLY_PARTS for name in NAMES[part])
        return [self._reply] if self._reply else [*usual, "attributes.output.value", "output.value"]

    def calls_in(self, entry: Entry, *, outer: bool = True) -> Iterator[Entry]:
        """The parts of each call in an entry, by the keys of `NAMES`, "group" and "by". Most entries hold one."""
        parts = usual_parts(entry := _unflattened(entry))
        if _OF_A_CALL.isdisjoint(parts):
            if outer and (inner := self._inner(entry, parts)) is not None:
                for each in inner:
                    yield from self.calls_in(each if type(each) is dict else {}, outer=False)
                return
            if (span := as_span(entry)) is not None:
                if not (is_decision(span) or (self._reply and self._has_root(span, self._reply))):
                    self.other_spans += 1
                    return
                entry, parts = span, span_parts(span)
        self._example = self._example or entry
        yield self._with_named(entry, parts) if self._steps else parts

    def _inner(self, entry: Entry, parts: Entry) -> Iterator[Any] | list[Any] | None:
        """The calls of an entry that only wraps them."""
        if is_batch(entry):
            return spans_in(entry)
        if "id" in parts or "error" in parts or (self._reply and self._has_root(entry, self._reply)):
            return None
        lists = (entry.get(key) for key in _WRAPPERS)
        return next((each for each in lists if type(each) is list and each and type(each[0]) is dict), None)

    def _with_named(self, entry: Entry, parts: Entry) -> Entry:
        if self._reply and "label" in parts:
            # A classifier's answer is often logged as "label", which must not then be read as the right one too.
            key = dict(_usual_keys(tuple(entry))).get("label")
            if key and self._has_root({key: None}, self._reply):
                parts["label"] = usual_parts({name: entry[name] for name in entry if name != key}).get("label")
        for part, path in self._paths.items():
            value = self._at(entry, path)
            if part in ("response", "answer"):
                parts = {key: value for key, value in parts.items() if key not in REPLY_PARTS}
                # An entry with no trace of the path is of another kind, and no failed call.
                if value is None and not self._has_root(entry, path):
                    continue
            parts[part] = value
        if paths := self._lists.get("text"):
            # A label inside the text would give the answer away in a replay.
            unlabelled = without(entry, self._steps[self._paths["label"]]) if "label" in self._paths else entry
            texts = {path: self._at(unlabelled, path) for path in paths}
            known = any(text is not None for text in texts.values())
            parts["named text"] = None if not known else texts if len(paths) > 1 else texts[paths[0]]
        if paths := self._lists.get("by"):
            parts["by"] = [self._at(entry, path) for path in paths]
        return parts

    def _has_root(self, entry: Entry, path: str) -> bool:
        return not {column_key(path), column_key(self._steps[path][0])}.isdisjoint(map(column_key, entry))

    def _at(self, entry: Entry, path: str) -> Any:
        value = entry[path] if path in entry else follow(entry, self._steps[path])
        if self.unseen and value is not None:
            self.unseen.pop(path, None)
        return value

    def check_paths(self, log: str, elsewhere: tuple[str, ...] = ()) -> None:
        """Refuse a path at which nothing was, unless it is among those that another file had."""
        for path, option in self.unseen.items():
            if path not in elsewhere and self._example:
                hint = suggest(path, self._known_paths())
                raise InputError(
                    f'{log} has nothing at "{brief(path)}", which {flag(option)} names.{hint}{self.listing}'
                )

    @property
    def listing(self) -> str:
        """What the first entry holds, for a message."""
        if not self._example:
            return ""
        paths = self._known_paths()
        parents = {
            option: next((path.removesuffix(end) for path in paths if path.endswith(end)), None)
            for option, end in (("request", ".state"), ("response", ".answers"))
        }
        guess = [*flags({name: path for name, path in parents.items() if name not in self._paths})]
        advice = f" Try: {shell_line(*guess)}\n" if guess and not self._reply and parents["response"] else " "
        return f"{advice}Its first entry has: {brief(', '.join(paths), 400)}"

    def _known_paths(self) -> list[str]:
        return list({path: None for key, value in self._example.items() for path, _ in leaves(key, value, 2)})
