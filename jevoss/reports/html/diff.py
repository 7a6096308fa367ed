"""Two versions of a request as lines of text, with what was added and removed marked."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

Mark = Literal["same", "added", "removed"]
Path = tuple[str, ...]

_SHOWN = 180
_MOST_FOLDED = 6000
# Matching words takes time with the square of their number.
_MOST_MATCHED = 1000
_WORD = re.compile(r"\S+\s*|\s+")


class Piece(NamedTuple):
    mark: Mark
    text: str
    folded: str = ""
    """More of the text, which starts hidden."""
    fold_name: str = ""
    tail: str = ""


class Line(NamedTuple):
    name: str
    pieces: list[Piece]


def lines(before: Any, after: Any) -> list[Line]:
    """A line for each value of `after`, and for each that it lost."""
    if isinstance(before, list) and isinstance(after, list) and len(after) > len(before) and after[1:] == before:
        # An element that went in front moves the others along, and changes none of them.
        before = dict(enumerate(before, 1))
    old, new = dict(_leaves(before)), dict(_leaves(after))
    return [Line(".".join(path), pieces(old.get(path, ""), new.get(path, ""))) for path in new | old]


def _leaves(node: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(node, dict | list) and node:
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(value, (*path, str(key)))
    elif path or node is not None:
        yield path, node if isinstance(node, str) else json.dumps(node)


def pieces(before: str, after: str) -> list[Piece]:
    return [_piece(mark, text) for mark, text in _differences(before, after) if text]


def _differences(before: str, after: str) -> Iterator[tuple[Mark, str]]:
    if before and before in after:
        head, _, tail = after.partition(before) if after.startswith(before) else after.rpartition(before)
        yield from (("added", head), ("same", before), ("added", tail))
        return
    old, new = _WORD.findall(before), _WORD.findall(after)
    matcher = SequenceMatcher(None, old, new, autojunk=False) if len(old) + len(new) <= _MOST_MATCHED else None
    # A text that was rewritten reads better whole than in scraps.
    if matcher is None or matcher.ratio() < 0.5:
        yield from (("removed", before), ("added", after))
        return
    for op, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if op != "equal":
            yield "removed", "".join(old[old_start:old_end])
        yield "same" if op == "equal" else "added", "".join(new[new_start:new_end])


def _piece(mark: Mark, text: str) -> Piece:
    if len(text) <= 4 * _SHOWN:
        return Piece(mark, text)
    start = text.rfind(" ", 0, _SHOWN) + 1 or _SHOWN
    end = max(text.find(" ", -_SHOWN // 2) + 1, len(text) - _SHOWN // 2)
    middle = text[start:end]
    words = len(middle.split())
    name = f"{words:,} more words" if words > 20 else f"{len(middle):,} more characters"
    if len(middle) > _MOST_FOLDED:
        middle = f"{middle[:_MOST_FOLDED]} […the JSON report has the rest…] "
    return Piece(mark, text[:start], middle, name, text[end:])
