"""A report as it may be posted: no states, no server's error text, and no path that shows where a file lies."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from jevoss.reports.outline import Json
from jevoss.reports.privacy import without_text
from jevoss.reports.repeat import nearby

# A label or a tag may look like a path, and is none.
_LABELS = frozenset({"accuracy_by", "confusions", "options", "question"})
# The folders of an absolute path inside a sentence. What goes before it keeps a URL's path out.
_FOLDERS = re.compile(r"""(?<![^\s"'(=])(?:/|[A-Za-z]:[\\/]|\\\\)(?:[^\s"'\\/]+[\\/])+(?=[^\s"'\\/])""")


def for_posting(report: Json) -> Json:
    bare = without_text(report)
    # Known paths go first and whole, because one with spaces cannot be picked out of a sentence.
    known = sorted({text for text in _texts(bare) if _is_absolute(text)}, key=len, reverse=True)
    posted: Json = _scrubbed(bare, {path: _short(path) for path in known})
    return posted


def _is_absolute(text: str) -> bool:
    return len(text) > 1 and (PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute())


def _short(path: str) -> str:
    near = nearby(path)
    return PureWindowsPath(near).name if _is_absolute(near) else near


def _texts(node: Any, key: str = "") -> Iterator[str]:
    if isinstance(node, dict):
        for name, part in node.items():
            yield from _texts(part, name)
    elif isinstance(node, list):
        for part in node:
            yield from _texts(part, key)
    elif isinstance(node, str) and key in ("run", "name", "model", "models", "questions", "rows", "data_dir", "file"):
        yield node


def _scrubbed(node: Any, known: dict[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: part if key in _LABELS else _scrubbed(part, known) for key, part in node.items()}
    if isinstance(node, list):
        return [_scrubbed(part, known) for part in node]
    if not isinstance(node, str):
        return node
    for path, short in known.items():
        node = node.replace(path, short)
    return _FOLDERS.sub("", node)
