"""Checking the requests that users write."""

import math
from collections.abc import Mapping
from typing import Any, cast

from jevoss.errors import InputError, as_json, brief, suggest
from jevoss.protocol.types import (
    KINDS,
    Content,
    Question,
    Request,
)

MAX_DEPTH = 64
MAX_OPTIONS = 1000
# Where TypeSafe's SDK, Ollama, llama.cpp and LiteLLM put the parts of a request that are not text.
MEDIA_FIELDS = ("assets", "audio", "files", "images", "videos")


def check_no_media(body: Mapping[str, Any]) -> None:
    """A `Request` cannot carry media."""
    if field := next(filter(body.get, MEDIA_FIELDS), None):
        raise InputError(f'"{field}" cannot be passed on to the model, and an answer without it would mislead')


def check_content(value: object, what: str) -> Content:
    """`value` if it is text, an object or an array of bounded depth that JSON can carry."""
    if isinstance(value, str):
        return value
    if not isinstance(value, dict | list):
        shown = "null" if value is None else brief(value)
        raise InputError(f"{what} must be text, an object or an array, not {shown}")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = [v for part in level for v in (part.values() if isinstance(part, dict) else part)]
        if any(isinstance(v, float) and not math.isfinite(v) for v in inner):
            raise InputError(f"{what} holds NaN or an infinite number, which JSON cannot carry")
        level = [v for v in inner if isinstance(v, dict | list)]
        if not level:
            return value
    raise InputError(f"{what} is nested more than {MAX_DEPTH} levels deep")


def check_questions(value: object) -> dict[str, Question]:
    """Questions in wire form, without the null fields that some servers refuse."""
    if not isinstance(value, dict) or not value:
        raise InputError('"questions" must be an object that maps at least one id to a question')
    if not all(isinstance(name, str) and name for name in value):
        raise InputError("a question's id must be text, and not empty")
    return {name: _check_question(f'question "{brief(name)}"', spec) for name, spec in value.items()}


def _check_question(what: str, spec: object) -> Question:
    if not isinstance(spec, dict):
        raise InputError(f"{what} must be an object with a type, instructions and criteria")
    fields = tuple(Question.__annotations__)
    for key in spec:
        if key not in fields:
            hint = suggest(str(key), fields) or f" A question has: {', '.join(fields)}."
            raise InputError(f'{what} has an unknown field "{brief(key)}".{hint}')
    kind, criteria = spec.get("type"), spec.get("criteria")
    if kind not in KINDS:
        raise InputError(f"{what} has type {as_json(kind)}; use choice, score or noul.{suggest(str(kind), KINDS)}")
    if spec.get("instructions") is not None:
        check_content(spec["instructions"], f"the instructions of {what}")
    if kind == "choice":
        if not isinstance(criteria, dict) or not criteria or not all(isinstance(k, str) for k in criteria):
            raise InputError(f'{what} needs "criteria": an object from each option to a description or null')
    elif kind == "score":
        if not isinstance(criteria, list) or not criteria or None in criteria:
            raise InputError(f'{what} needs "criteria": an array that describes each level, lowest first')
    elif criteria is not None and not (isinstance(criteria, dict) and set(criteria) <= {"true", "false"}):
        raise InputError(f'the criteria of {what} may only describe "true" and "false"')
    elif not spec.get("instructions") and not any((criteria or {}).values()):
        raise InputError(f"{what} needs instructions, or a description of at least one side")
    descriptions = list(criteria.values()) if isinstance(criteria, dict) else criteria or []
    if len(descriptions) > MAX_OPTIONS:
        raise InputError(f"{what} has {len(descriptions):,} options; the limit is {MAX_OPTIONS:,}")
    for description in descriptions:
        if description is not None:
            check_content(description, f"a description in {what}")
    return cast(Question, {key: spec[key] for key in fields if spec.get(key) is not None})


def check_request(value: object) -> Request:
    """A request from a decoded `/v1/systemone` body. Fields other than those of `Request` are ignored."""
    if not isinstance(value, Mapping):
        raise InputError('a request must be an object with "state" and "questions"')
    for field in ("state", "questions"):
        if field not in value:
            raise InputError(f'the request has no "{field}".{suggest(field, map(str, value))}')
    language, abstain = value.get("language"), value.get("abstain") or False
    if not isinstance(language, str | None) or not isinstance(abstain, bool):
        raise InputError('"language" must be text, and "abstain" true or false')
    return Request(check_content(value["state"], '"state"'), check_questions(value["questions"]), language, abstain)
