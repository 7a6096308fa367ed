"""Dotted paths into nested values, such as `ticket.body`, `messages.-1.content` and `questions.*.label`."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from jevoss.protocol import MAX_DEPTH
from jevoss.suites.tables.cells import as_structure, column_key


def split_path(path: str) -> list[str]:
    """The steps of a path. `a[0].b` is another way to write `a.0.b`."""
    return re.sub(r"\[(-?\d+|\*)\]", r".\1", path).removeprefix("$.").strip(".").split(".", MAX_DEPTH)


def follow(value: Any, steps: Sequence[str]) -> Any:
    """The value at the path, or None. JSON text is entered, and `*` keeps the object or array that it stands for."""
    if not steps:
        return value
    value = as_structure(value)
    parts = {key: follow(value[key], rest) for key, rest in _next_keys(value, steps).items()}
    if steps[0] != "*":
        return next(iter(parts.values()), None)
    parts = {key: part for key, part in parts.items() if part is not None}
    return (parts if isinstance(value, dict) else list(parts.values())) or None


def keys_along(value: Any, steps: Sequence[str]) -> tuple[str | int, ...] | None:
    """The real keys and indices that a path with no `*` goes through, or None."""
    if not steps:
        return ()
    for key, rest in _next_keys(value, steps).items() if steps[0] != "*" else ():
        further = keys_along(value[key], rest)
        return None if further is None else (key % len(value) if isinstance(value, list) else key, *further)
    return None


def without(value: Any, steps: Sequence[str]) -> Any:
    """A copy that lacks what is at the path. An array keeps its length, so that other paths into it still hold."""
    structure = as_structure(value)
    if not (matches := _next_keys(structure, steps)):
        return value
    copy = structure.copy()
    for key, rest in matches.items():
        copy[key] = without(copy[key], rest) if rest else None
        if not rest and isinstance(copy, dict):
            del copy[key]
    return copy


def _next_keys(value: Any, steps: Sequence[str]) -> dict[Any, Sequence[str]]:
    """The keys of `value` that the path starts with, each with the steps that remain."""
    if not isinstance(value, dict | list):
        return {}
    if steps[0] == "*":
        return dict.fromkeys(value if isinstance(value, dict) else range(len(value)), steps[1:])
    if isinstance(value, list):
        valid = re.fullmatch(r"-?[0-9]{1,9}", steps[0]) and -len(value) <= int(steps[0]) < len(value)
        return {int(steps[0]): steps[1:]} if valid else {}
    # A key may itself hold dots, as "input.value" does in traces.
    for end in range(1, len(steps) + 1):
        name = ".".join(steps[:end])
        for key in [name] if name in value else value:
            if column_key(key) == column_key(name):
                return {key: steps[end:]}
    return {}


def leaves(path: str, value: Any, depth: int = 4) -> Iterator[tuple[str, Any]]:
    """The path and value of the first innermost parts. An array of plain values counts as one part."""
    value = as_structure(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value[:3]))
    if depth and value and isinstance(value, dict):
        for key, part in islice(value.items(), 30):
            yield from leaves(f"{path}.{key}", part, depth - 1)
    else:
        yield path, value
