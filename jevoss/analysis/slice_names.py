"""The class or question that a gate, a cost or a protection names."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from jevoss.errors import InputError, brief, suggest

Slice = tuple[str, str | None]
"""A question's id with a label, or with None for the whole question."""


class SliceNames:
    """A class goes by `LABEL` or `QUESTION:LABEL`, and a question by `QUESTION` or `QUESTION:`."""

    def __init__(self, slices: Iterable[Slice]) -> None:
        self._named: dict[str, list[Slice]] = defaultdict(list)
        for each in slices:
            for name in _names(each):
                self._named[name].append(each)

    def name(self, wanted: Slice) -> str:
        """Its short name, unless that fits others too."""
        short, full = _names(wanted)
        return short if self._named.get(short) == [wanted] else full

    def matches(self, name: str) -> list[Slice]:
        """Letter case and spaces around the name matter only where they tell slices apart."""
        folded = name.strip().casefold()
        near = (each for known, slices in self._named.items() if known.strip().casefold() == folded for each in slices)
        return self._named.get(name) or list(dict.fromkeys(near))

    def resolve(self, name: str, place: str, noun: str) -> Slice:
        """`place` is where the name was written, such as 'the gate "…"'."""
        if len(matches := self.matches(name)) == 1:
            return matches[0]
        known = list(dict.fromkeys(map(self.name, matches or chain(*self._named.values()))))
        some = brief(", ".join(f'"{each}"' for each in known), 300)
        if matches:
            raise InputError(f'In {place}, "{name}" fits more than one {noun}. Write one of: {some}.')
        hint = suggest(name, known) or (f" Choose from: {some}." if known else "")
        raise InputError(f'In {place}, "{brief(name)}" names a {noun} that the items do not have.{hint}')


def _names(each: Slice) -> tuple[str, str]:
    question, label = each
    return question if label is None else label, f"{question}:{label or ''}"
