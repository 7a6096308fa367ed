"""Dotted paths into nested values, such as `ticket.body`, `messages.-1.content` and `questions.*.label`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from jevoss.errors import InputError, as_json, brief
from jevoss.protocol import MAX_DEPTH
from jevoss.suites.tables.cells import CACHE_SIZE, as_structure, as_text, column_key, label_key

Row = dict[str, Any]

_SECRET_NAME = re.compile(r"header|auth|cookie|secret|passw|credential|(key|token)$", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"\bsk[-_]|bearer |://|\w=", re.IGNORECASE)
_PATHS_SHOWN, _PATHS_OF_A_COLUMN = 60, 12


@lru_cache(CACHE_SIZE)
def split_path(path: str) -> tuple[str, ...]:
    """The steps of a path. `a[0].b` is another way to write `a.0.b`."""
    return tuple(re.sub(r"\[(-?\d+|\*)\]", r".\1", path).removeprefix("$.").strip(".").split(".", MAX_DEPTH))


@lru_cache(CACHE_SIZE)
def by_column_key(names: tuple[str, ...]) -> dict[str, str]:
    """The names by their `column_key`. Databases add "_id" beside the user's "id", which then comes first."""
    return {column_key(name): name for name in sorted(names, key=lambda name: not name.startswith("_"))}


def value_at(row: Row, path: str | None) -> Any:
    """The value in a column or at a path, or None."""
    if path is None:
        return None
    return row[path] if path in row else _follow(row, split_path(path))


def _follow(value: Any, steps: Sequence[str]) -> Any:
    """JSON text is entered, and `*` keeps the object or array that it stands for."""
    if not steps:
        return value
    value = as_structure(value)
    parts = {key: _follow(value[key], rest) for key, rest in _next_keys(value, steps).items()}
    if steps[0] != "*":
        return next(iter(parts.values()), None)
    parts = {key: part for key, part in parts.items() if part is not None}
    return (parts if isinstance(value, dict) else list(parts.values())) or None


def keys_along(value: Any, steps: Sequence[str]) -> tuple[str | int, ...] | None:
    """The real keys and indices that a path with no `*` goes through, or None."""
    keys = []
    while steps:
        matches = _next_keys(value, steps)
        if steps[0] == "*" or not matches:
            return None
        key, steps = matches.popitem()
        keys.append(key)
        value = value[key]
    return tuple(keys)


def without(value: Any, steps: Sequence[str]) -> Any:
    """A copy that lacks what is at the path. An array keeps its length, so that other paths into it still hold."""
    structure = as_structure(value)
    matches = _next_keys(structure, steps)
    if not matches:
        return value
    copy = structure.copy()
    for key, rest in matches.items():
        copy[key] = without(copy[key], rest) if rest else None
        if not rest and isinstance(copy, dict):
            del copy[key]
    return copy


def _next_keys(value: Any, steps: Sequence[str]) -> dict[Any, Sequence[str]]:
    """The keys of `value` that the path starts with, each with the steps that remain."""
    if isinstance(value, list):
        if steps[0] == "*":
            return dict.fromkeys(range(len(value)), steps[1:])
        if re.fullmatch(r"-?[0-9]{1,9}", steps[0]) and -len(value) <= int(steps[0]) < len(value):
            return {int(steps[0]) % len(value): steps[1:]}
    elif isinstance(value, dict):
        if steps[0] == "*":
            return dict.fromkeys(value, steps[1:])
        # A key may itself hold dots, as "input.value" does in traces.
        for end in range(len(steps), 0, -1):
            name = ".".join(steps[:end])
            key = name if name in value else by_column_key(tuple(value)).get(column_key(name))
            if key is not None:
                return {key: steps[end:]}
    return {}


def leaves(path: str, value: Any, depth: int = 8) -> Iterator[tuple[str, Any]]:
    """The path and value of the innermost parts. An array of plain values is one part, and any other shows three."""
    value = as_structure(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value[:3]))
    if depth and value and isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(f"{path}.{key}", part, depth - 1)
    else:
        yield path, value


def listing(row: Row, show_text: bool) -> str:
    """A row's paths with their values, from which the user can choose. What may be a key is never shown."""
    lines = []
    for column, cell in row.items():
        for path, value in islice(leaves(column, cell), _PATHS_OF_A_COLUMN):
            shown = as_json(value, 40)
            if _SECRET_NAME.search(path) or _SECRET_VALUE.search(shown) or not show_text:
                shown = "(not shown)"
            lines.append(f"\n  {brief(path)}: {shown}")
    return "Its first row has:" + "".join(lines[:_PATHS_SHOWN])


class RowFilter:
    """`--where PATH=VALUE`. A row needs one of the values given for each path, which are compared as labels are."""

    def __init__(self, conditions: Sequence[str]) -> None:
        self.values: dict[str, set[str]] = {}
        for condition in conditions:
            path, equals, value = condition.partition("=")
            if not (equals and path.strip()):
                raise InputError(f'--where needs PATH=VALUE, such as type=decision, not "{brief(condition)}".')
            self.values.setdefault(path.strip(), set()).add(label_key(value))

    def accepts(self, row: Row) -> bool:
        for path, values in self.values.items():
            cell = value_at(row, path)
            if isinstance(cell, dict | list) or label_key(as_text(cell, f'"{path}"')) not in values:
                return False
        return True
