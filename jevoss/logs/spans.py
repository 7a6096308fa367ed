"""OpenInference spans, as exporters and trace stores write them, in the plain layout of a log."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jevoss.logs.entries import Entry
from jevoss.logs.times import epoch_seconds
from jevoss.suites.tables.cells import as_structure

_KIND = "openinference.span.kind"
_PREFIX = "attributes."
_IDS = ("context.span_id", "span_id", "spanId")
_MARKS = frozenset((_KIND, "output.value", f"{_PREFIX}output.value", f"{_PREFIX}{_KIND}", "span_kind"))
_PARTS = ("context", "status")
_DEEPEST = 3


def spans_in(batch: Entry) -> Iterator[Any]:
    """The spans of one export request in OTLP JSON."""
    for resource in _objects(batch.get("resourceSpans") or batch.get("resource_spans")):
        for scope in _objects(resource.get("scopeSpans") or resource.get("scope_spans")):
            for span in _objects(scope.get("spans")):
                # OTLP leaves out an empty list, as in the span that an application puts around its calls.
                yield {"attributes": []} | span | {"resource": _attributes(resource.get("resource"))}


def is_batch(entry: Entry) -> bool:
    return "resourceSpans" in entry or "resource_spans" in entry


def _objects(value: Any) -> list[Entry]:
    return [part for part in value if type(part) is dict] if type(value) is list else []


def as_span(entry: Entry) -> Entry | None:
    """The entry with its attributes as dotted keys at the top, or None if it is no span."""
    if "attributes" not in entry and _MARKS.isdisjoint(entry):
        return None
    attributes = _attributes(entry) | {k.removeprefix(_PREFIX): v for k, v in entry.items() if k.startswith(_PREFIX)}
    span = entry | dict(_flattened({key: as_structure(entry.get(key)) for key in _PARTS})) | attributes
    known = not _MARKS.isdisjoint(span) or any(key in span for key in _IDS)
    return span | {"attributes": attributes} if known else None


def _attributes(owner: Any) -> Entry:
    attributes = as_structure(owner.get("attributes")) if type(owner) is dict else None
    if type(attributes) is dict:
        return dict(_flattened(attributes))
    # In OTLP, a value is an object with one key that names its type.
    pairs = ((pair.get("key"), pair.get("value")) for pair in _objects(attributes))
    return {str(key): next(iter(value.values()), None) for key, value in pairs if type(value) is dict}


def _flattened(value: Entry, prefix: str = "", depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    for key, part in value.items():
        yield f"{prefix}{key}", part
        if type(part) is dict and depth and key != "value":
            yield from _flattened(part, f"{prefix}{key}.", depth - 1)


def is_decision(span: Entry) -> bool:
    """Early releases of the instrumentor gave decisions the kind LLM, which chat calls have too."""
    kind = str(span.get(_KIND) or span.get("span_kind") or "").upper()
    if kind not in ("LLM", ""):
        return kind == "DECISION"
    request, reply = (as_structure(span.get(key)) for key in ("input.value", "output.value"))
    if "typesafe" in (span.get("llm.system"), span.get("llm.provider")):
        return True
    return (type(request) is dict and "questions" in request) or (type(reply) is dict and "answers" in reply)


def span_parts(span: Entry) -> Entry:
    """By the names of `layout.NAMES`."""
    start = _first(span, "start_time", "startTimeUnixNano", "start_time_unix_nano", "startTime")
    end = _first(span, "end_time", "endTimeUnixNano", "end_time_unix_nano", "endTime")
    name = _first(span, *_IDS)
    parts = {"id": name.removeprefix("0x") if type(name) is str else name, "time": start}
    parts |= {"request": span.get("input.value"), "model": span.get("decision.model_name")}
    if (reply := span.get("output.value")) is not None:
        parts["response"] = reply
    if str(_first(span, "status.status_code", "status.code", "status_code")).upper().endswith(("ERROR", "2")):
        parts["error"] = _first(span, "status.description", "status.message", "status_message") or True
    with suppress(ValueError):
        parts["seconds"] = epoch_seconds(end) - epoch_seconds(start)
    return parts


def _first(span: Entry, *keys: str) -> Any:
    return next((span[key] for key in keys if span.get(key) is not None), None)
