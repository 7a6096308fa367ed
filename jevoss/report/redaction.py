"""A report as it may be passed on: without users' text, or without paths that show where a file lies."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeVar, cast

from msgspec import UNSET

from jevoss.results.base import Mark, Result, fields_of
from jevoss.results.messages import Message
from jevoss.runs.command import shell_line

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


# A path in a sentence starts a word, which keeps a URL's path out.
_START = r"""(?<![^\s"'(=])"""
_FOLDERS = re.compile(_START + r"""(?:/|[A-Za-z]:[\\/]|\\\\)(?:[^\s"'\\/]+[\\/])+(?=[^\s"'\\/])""")


def for_posting(result: R) -> R:
    """It has no states or servers' error texts either."""
    return for_sharing(without_text(result))


def for_sharing(result: R) -> R:
    paths = set()

    def collect(mark: Mark, text: Any) -> Any:
        if mark is Mark.PATH and _is_absolute(text):
            paths.add(text)
        return text

    rewritten(result, collect)
    # Known paths are replaced whole, because one with spaces cannot be picked out of a sentence.
    known = re.compile(f"{_START}(?:{'|'.join(map(re.escape, sorted(paths, key=len, reverse=True))) or '(?!)'})")

    def shorten(mark: Mark, text: Any) -> Any:
        if mark is Mark.COMMAND:
            return _command(text)
        if mark in (Mark.NAME, Mark.USER_TEXT):
            return text
        return _FOLDERS.sub("", known.sub(lambda match: _short(match[0]), text))

    return rewritten(result, shorten)


def _is_absolute(text: str) -> bool:
    return len(text) > 1 and (PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute())


def _short(text: str) -> str:
    """A path from the working folder if it lies there, and otherwise its last part."""
    if not _is_absolute(text):
        return text
    path = Path(text)
    inside = path.is_relative_to(Path.cwd()) and Path.cwd() != Path(path.anchor)
    return str(path.relative_to(Path.cwd())) if inside else PureWindowsPath(text).name


def _command(line: str) -> str:
    if os.name == "nt":
        return re.sub(r'"([^"]+)"|(\S+)', lambda word: _windows_word(word[1] or word[2]) or word[0], line)
    return shell_line(*map(_short_word, shlex.split(line)))


def _short_word(word: str) -> str:
    """A word may give its path a name, as in NAME=RUN."""
    name, equals, path = word.partition("=")
    return name + equals + _short(path) if equals and not _is_absolute(word) else _short(word)


def _windows_word(word: str) -> str | None:
    return shell_line(short) if (short := _short_word(word)) != word else None
