"""Rewriting a result's strings by the kind that their fields declare."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from msgspec import UNSET

from jevoss.results.base import Mark, Result, fields_of
from jevoss.results.messages import Message

R = TypeVar("R", bound=Result)


def without_text(result: R) -> R:
    """A copy with None in place of all `UserText`."""
    return rewritten(result, lambda mark, value: None if mark is Mark.USER_TEXT else value)


def rewritten(result: R, rewrite: Callable[[Mark, Any], Any]) -> R:
    """A copy in which `rewrite` has replaced each whole `UserText`, and each other string but the keys of mappings."""

    def walk(node: Any, mark: Mark | None) -> Any:
        if node is None or node is UNSET:
            return node
        if mark and (mark is Mark.USER_TEXT or isinstance(node, str)):
            return rewrite(mark, node)
        if isinstance(node, Result):
            fields = fields_of(type(node))
            return type(node)(**{field.name: walk(getattr(node, field.name), field.mark) for field in fields})
        if isinstance(node, Message):
            return Message(node.code, **walk(node.values, Mark.SENTENCE))
        if isinstance(node, dict):
            return {key: walk(value, mark) for key, value in node.items()}
        if isinstance(node, (list, tuple)):
            return type(node)(walk(value, mark) for value in node)
        return node

    return cast(R, walk(result, None))
