"""Rewriting a result's strings by the kind that their fields declare."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import UNSET

from jevoss.results.base import Mark, Result, fields_of
from jevoss.results.messages import Message

R = TypeVar("R", bound=Result)

Rewrite = Callable[[Mark, str], str]


def without_text(result: R, rewrite: Rewrite = lambda mark, text: text) -> R:
    """A copy with None in place of all `UserText`.

    Each other string but the keys of mappings goes through `rewrite`, which can shorten paths, say. It gets the mark
    `NAME`, `SENTENCE`, `COMMAND` or `PATH`.
    """
    redacted: R = _walk(result, None, rewrite, False)
    return redacted


def rewritten(result: R, rewrite: Rewrite) -> R:
    """Like `without_text`, but all `UserText` stays as it is."""
    copy: R = _walk(result, None, rewrite, True)
    return copy


def _walk(node: Any, mark: Mark | None, rewrite: Rewrite, keep_text: bool) -> Any:
    if node is None or node is UNSET:
        return node
    if mark is Mark.USER_TEXT:
        return node if keep_text else None
    if isinstance(node, str):
        return node if mark is None else rewrite(mark, node)
    if isinstance(node, Result):
        return type(node)(
            **{f.name: _walk(getattr(node, f.name), f.mark, rewrite, keep_text) for f in fields_of(type(node))}
        )
    if isinstance(node, Message):
        return Message(node.code, **_walk(node.values, Mark.SENTENCE, rewrite, keep_text))
    if isinstance(node, dict):
        return {key: _walk(value, mark, rewrite, keep_text) for key, value in node.items()}
    if isinstance(node, (list, tuple)):
        return type(node)(_walk(value, mark, rewrite, keep_text) for value in node)
    return node
