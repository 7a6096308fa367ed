"""A baseline request and its changed twin, laid side by side so that a part can be dropped from both at once.

The two are aligned by their content, so this needs no knowledge of the probe that made the change.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import Any

from msgspec.structs import replace

from jevoss.protocol import Request

Pair = tuple[Request, Request]
"""The baseline request and the changed one."""

_BASELINE, _CHANGED = 0, 1
_ABSENT: Any = object()
# Each sentence keeps the white space before it.
_BREAK = re.compile(r"(?<=[.!?…])(?=\s)|(?<=[^\n])(?=\n)|(?<=[。！？])")


class _EmptiedError(Exception):
    """Nothing is left of a text, list or object. Dropping it whole is another candidate."""


@dataclass(eq=False)
class Part:
    """A sentence, list entry, field, question or option, as each side has it."""

    values: tuple[Any, Any]
    keys: tuple[Any, Any] = (None, None)
    fixed: bool = False
    children: list["Part"] = field(default_factory=list)

    def without(self, dropped: Collection["Part"], side: int) -> Any:
        value = self.values[side]
        present = [child for child in self.children if child.values[side] is not _ABSENT]
        if not present:
            return value
        if isinstance(value, str):
            rest: Any = _joined([(child.values[side], child not in dropped) for child in present])
        elif isinstance(value, list):
            rest = [child.without(dropped, side) for child in present if child not in dropped]
        else:
            kept = {child.keys[side]: child.without(dropped, side) for child in present if child not in dropped}
            rest = {key: kept[key] for key in value if key in kept}
        if not rest:
            raise _EmptiedError
        return rest


def _joined(sentences: list[tuple[str, bool]]) -> str:
    """Those that are kept. A paragraph break outlives the sentence that it came with."""
    if all(kept for _, kept in sentences):
        return "".join(text for text, _ in sentences)
    parts, gap = [], ""
    for text, kept in sentences:
        words = text.lstrip()
        gap = max(text[: len(text) - len(words)], gap, key=lambda space: space.count("\n"))
        if kept:
            parts.append(gap + words)
            gap = ""
    return "".join(parts).strip()


def _align(left: Any, right: Any, keys: tuple[Any, Any] = (None, None), fixed: bool = False) -> Part:
    part = Part((left, right), keys, fixed)
    kinds = {type(value) for value in (left, right) if value is not _ABSENT}
    if len(kinds) > 1:
        return part
    kind = kinds.pop()
    a, b = (kind() if value is _ABSENT else value for value in (left, right))
    if kind is dict:
        message = "role" in a or "role" in b  # Servers that read a state as a chat need each message whole.
        part.children = [_align(a.get(key, _ABSENT), b.get(key, _ABSENT), (key, key), message) for key in a | b]
    elif kind is list:
        part.children = [_align(*pair) for pair in _matched(a, b, lambda entry: entry)]
    elif kind is str:
        a, b = ([sentence for sentence in _BREAK.split(text) if sentence] for text in (a, b))
        part.children = [Part(pair) for pair in _matched(a, b, str.strip)]
    return part


def _matched(a: list[Any], b: list[Any], key: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
    """Entries in pairs: those that end both lists alike from the end, and the others from the start."""
    alike = takewhile(lambda pair: key(pair[0]) == key(pair[1]), zip(reversed(a), reversed(b), strict=False))
    tail = list(alike)[::-1]
    return [*zip_longest(a[: len(a) - len(tail)], b[: len(b) - len(tail)], fillvalue=_ABSENT), *tail]


def _entries(left: Mapping[str, Any], right: Mapping[str, Any], back: Mapping[str, str], keep: Collection[str]) -> Part:
    """Two objects whose entries go whole or stay whole. `back` gives the left key for a right one."""
    forth = {back.get(key, key): key for key in right}
    children = [
        Part((left.get(key, _ABSENT), right.get(forth.get(key, key), _ABSENT)), (key, forth.get(key)), key in keep)
        for key in {**left, **forth}
    ]
    # Where two options map to one, there is no telling which to drop with it.
    return Part((left, right), children=children if len(forth) == len(right) else [])


class Reduction:
    """The search for a smaller pair. `options` must stay (None is all of them), and so must the sentences `markers`.

    With `state_only`, the questions stay as they are.
    """

    def __init__(
        self,
        pair: Pair,
        question: str,
        back: Mapping[str, str],
        options: Collection[str] | None,
        markers: Collection[str] = (),
        state_only: bool = False,
    ) -> None:
        self._pair, self._question, self._markers = pair, question, markers
        baseline, changed = pair
        self._state = _align(baseline.state, changed.state)
        kept = baseline.questions | changed.questions if state_only else [question]
        self._questions = _entries(baseline.questions, changed.questions, {}, kept)
        before, after = baseline.questions[question], changed.questions[question]
        self._options: Part | None = None
        if options is not None and not state_only and before["type"] == after["type"] == "choice":
            self._options = _entries(before["criteria"], after["criteria"], back, options)
        self._dropped: set[Part] = set()
        self.steps = [pair]
        """Each pair that held, from the original to the smallest."""

    async def search(self, holds: Callable[[Pair], Awaitable[bool]]) -> None:
        """Delta debugging (Zeller and Hildebrandt, 2002), a level of the request at a time (Misherghi and Su, 2006)."""
        for parts in self._stages():
            size = len(parts)
            while parts:
                chunks = [parts[at : at + size] for at in range(0, len(parts), size)]
                parts = [part for chunk in chunks if not await self._drop(chunk, holds) for part in chunk]
                if size == 1:
                    break
                size = (min(size, len(parts)) + 1) // 2

    def _stages(self) -> Iterator[list[Part]]:
        yield from self._levels(self._questions, added=False)
        # Before the options: with fewer of those, a baseline that has lost its evidence could still look sure.
        yield from self._levels(self._state, added=False)
        if self._options:
            yield from self._levels(self._options, added=False)
        # Last, because a weakness to sheer length needs nearly all of it, and would use up the requests.
        yield from self._levels(self._state, added=True)

    def _levels(self, root: Part, *, added: bool) -> Iterator[list[Part]]:
        level = root.children
        while level:
            candidates = (
                part for part in level if (part.values[_BASELINE] is _ABSENT) == added or root is not self._state
            )
            yield [part for part in candidates if not (part.fixed or part in self._dropped or self._is_marker(part))]
            level = [child for part in level if part not in self._dropped for child in part.children]

    def _is_marker(self, part: Part) -> bool:
        text = part.values[_CHANGED]
        return isinstance(text, str) and text.strip() in self._markers

    async def _drop(self, parts: list[Part], holds: Callable[[Pair], Awaitable[bool]]) -> bool:
        dropped = self._dropped.union(parts)
        try:
            pair = self._request(dropped, _BASELINE), self._request(dropped, _CHANGED)
        except _EmptiedError:
            return False
        if not await holds(pair):
            return False
        self._dropped = dropped
        self.steps.append(pair)
        return True

    def _request(self, dropped: set[Part], side: int) -> Request:
        questions = dict(self._questions.without(dropped, side))
        if self._options:
            questions[self._question] = questions[self._question] | {"criteria": self._options.without(dropped, side)}
        return replace(self._pair[side], state=self._state.without(dropped, side), questions=questions)
