"""A baseline request and its changed twin, laid side by side so that a part can be dropped from both at once.

The two are aligned by their content, so this needs no knowledge of the probe that made the change.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap, takewhile, zip_longest
from typing import Any

from msgspec.structs import replace

from jevoss.protocol import Request

Pair = tuple[Request, Request]
"""The baseline request and the changed one."""

BASELINE, CHANGED = 0, 1
_ABSENT: Any = object()
# Each sentence keeps the white space before it.
_BREAK = re.compile(r"(?<=[.!?…])(?=\s)|(?<=[^\n])(?=\n)|(?<=[。！？])")


class _EmptiedError(Exception):
    """Nothing is left of a text, list or object. Dropping it whole is another candidate."""


@dataclass(eq=False)
class Part:
    """A state, or one of its sentences, list entries or fields, as each side has it."""

    values: tuple[Any, Any]
    children: dict[Any, "Part"] = field(default_factory=dict)
    """By key, or by place."""

    def without(self, dropped: Collection[Hashable], side: int) -> Any:
        value = self.values[side]
        present = [child for child in self.children.values() if child.values[side] is not _ABSENT]
        if not present:
            return value
        if isinstance(value, str):
            rest: Any = _joined([(child.values[side], child not in dropped) for child in present])
        elif isinstance(value, list):
            rest = [child.without(dropped, side) for child in present if child not in dropped]
        else:
            rest = {
                key: self.children[key].without(dropped, side) for key in value if self.children[key] not in dropped
            }
        if not rest:
            raise _EmptiedError
        return rest

    @property
    def is_message(self) -> bool:
        """Servers that read a state as a chat need all the fields of each message."""
        return "role" in self.children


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


def _align(left: Any, right: Any) -> Part:
    a, b = (type(other)() if value is _ABSENT else value for value, other in ((left, right), (right, left)))
    children = {}
    if type(a) is type(b) is dict:
        children = {key: _align(a.get(key, _ABSENT), b.get(key, _ABSENT)) for key in a | b}
    elif type(a) is type(b) is list:
        children = dict(enumerate(starmap(_align, _matched(a, b, lambda entry: entry))))
    elif type(a) is type(b) is str:
        a, b = (list(filter(None, _BREAK.split(text))) for text in (a, b))
        children = dict(enumerate(map(Part, _matched(a, b, str.strip))))
    return Part((left, right), children)


def _matched(a: list[Any], b: list[Any], key: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
    """Entries in pairs: those that end both lists alike from the end, and the others from the start."""
    alike = takewhile(lambda pair: key(pair[0]) == key(pair[1]), zip(reversed(a), reversed(b), strict=False))
    tail = list(alike)[::-1]
    return [*zip_longest(a[: len(a) - len(tail)], b[: len(b) - len(tail)], fillvalue=_ABSENT), *tail]


@dataclass
class Reduction:
    """The search for a smaller pair. It may drop any of `questions` and `options`, and the state but for `markers`."""

    pair: Pair
    question: str
    questions: Sequence[str] = ()
    options: Sequence[str] = ()
    """Those of `question`, as the baseline names them."""
    back: Mapping[str, str] = field(default_factory=dict)
    markers: Collection[str] = ()

    def __post_init__(self) -> None:
        self._state = _align(*(request.state for request in self.pair))
        self._dropped: set[Hashable] = set()
        self.steps = [self.pair]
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

    def _stages(self) -> Iterator[Sequence[Hashable]]:
        yield [("question", name) for name in self.questions]
        # Before the options: with fewer of those, a baseline that has lost its evidence could still look sure.
        yield from self._levels(added=False)
        yield [("option", label) for label in self.options]
        # Last, because a weakness to sheer length needs nearly all of it, and would use up the requests.
        yield from self._levels(added=True)

    def _levels(self, *, added: bool) -> Iterator[list[Part]]:
        """At each depth of the state, the parts that the baseline has, or those that the change added."""
        parents = [self._state]
        while parents:
            parts = (part for parent in parents if not parent.is_message for part in parent.children.values())
            yield [part for part in parts if (part.values[BASELINE] is _ABSENT) == added and not self._is_marker(part)]
            parents = [part for parent in parents for part in parent.children.values() if part not in self._dropped]

    def _is_marker(self, part: Part) -> bool:
        text = part.values[CHANGED]
        return isinstance(text, str) and any(text.strip() in marker for marker in self.markers)

    async def _drop(self, parts: Sequence[Hashable], holds: Callable[[Pair], Awaitable[bool]]) -> bool:
        dropped = self._dropped.union(parts)
        try:
            pair = self._request(dropped, BASELINE), self._request(dropped, CHANGED)
        except _EmptiedError:
            return False
        if not await holds(pair):
            return False
        self._dropped = dropped
        self.steps.append(pair)
        return True

    def _request(self, dropped: set[Hashable], side: int) -> Request:
        request, back = self.pair[side], self.back if side == CHANGED else {}
        questions = {name: asked for name, asked in request.questions.items() if ("question", name) not in dropped}
        if self.options:
            asked = questions[self.question]
            kept = {
                key: text for key, text in asked["criteria"].items() if ("option", back.get(key, key)) not in dropped
            }
            questions[self.question] = asked | {"criteria": kept}
        return replace(request, state=self._state.without(dropped, side), questions=questions)
