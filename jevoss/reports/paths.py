"""A report as it may be posted: no states, no server's error text, and no path that shows where a file lies."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from jevoss.reports.figures import Json
from jevoss.runs.command import shell_line

# The keys whose whole value may be a path. Some servers name a model by its file.
_PATHS = frozenset({"run", "name", "model", "models", "questions", "rows", "data_dir"})
# A label or a tag may look like a path, and is none.
_LABELS = frozenset({"accuracy_by", "confusions", "code", "calibrated_code"})
# A path in a sentence starts a word, which keeps a URL's path out.
_START = r"""(?<![^\s"'(=])"""
_FOLDERS = re.compile(_START + r"""(?:/|[A-Za-z]:[\\/]|\\\\)(?:[^\s"'\\/]+[\\/])+(?=[^\s"'\\/])""")


def for_posting(bare: Json) -> Json:
    """From the JSON of a result that is already without text."""
    # Known paths are replaced whole, because one with spaces cannot be picked out of a sentence.
    known = sorted(set(filter(_is_absolute, _texts(bare))), key=len, reverse=True)
    posted: Json = _scrubbed(bare, re.compile(f"{_START}(?:{'|'.join(map(re.escape, known)) or '(?!)'})"))
    return posted


def _is_absolute(text: str) -> bool:
    return len(text) > 1 and (PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute())


def _short(text: str) -> str:
    """A path from the working folder if it lies there, and otherwise its last part."""
    if not _is_absolute(text):
        return text
    path = Path(text)
    inside = path.is_relative_to(Path.cwd()) and Path.cwd() != Path(path.anchor)
    return str(path.relative_to(Path.cwd())) if inside else PureWindowsPath(text).name


def _texts(node: Any, key: str = "") -> Iterator[str]:
    if isinstance(node, dict):
        for name, part in node.items():
            yield from _texts(part, name)
    elif isinstance(node, list):
        for part in node:
            yield from _texts(part, key)
    elif isinstance(node, str) and key in _PATHS:
        yield node


def _scrubbed(node: Any, known: re.Pattern[str], key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: part if name in _LABELS else _scrubbed(part, known, name) for name, part in node.items()}
    if isinstance(node, list):
        return [_scrubbed(part, known, key) for part in node]
    if not isinstance(node, str):
        return node
    if key == "command":
        return _command(node)
    return _FOLDERS.sub("", known.sub(lambda match: _short(match[0]), node))


def _command(line: str) -> str:
    if os.name == "nt":
        return re.sub(r'"([^"]+)"|(\S+)', lambda word: _windows_word(word[1] or word[2]) or word[0], line)
    return shell_line(*map(_short, shlex.split(line)))


def _windows_word(word: str) -> str | None:
    return shell_line(_short(word)) if _is_absolute(word) else None
