"""Gives every item a unique id that does not depend on where it stands in its file."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from zlib import crc32

import msgspec
from msgspec.structs import force_setattr

from jevoss.errors import brief
from jevoss.items import Item
from jevoss.suites.tables.notes import Notes

# Sorted only to be hashed: the same state with its keys in another order is the same case.
_canonical = msgspec.json.Encoder(order="sorted").encode


class Ids:
    """Refuses an id that is written twice, and makes a missing one from the state, with repeats numbered.

    Repeats that differ in their questions or labels are numbered by content. That is only possible once all of
    them are known, so when `unsettled` is true after a pass, the caller makes another. Published data cannot be
    corrected by the user, so with `replace_repeats` an id that is written twice counts as missing.
    """

    def __init__(self, notes: Notes, *, replace_repeats: bool = False) -> None:
        self.notes, self.replace_repeats = notes, replace_repeats
        self._replaced: set[str] = set()
        self.count = 0
        self.unsettled = False
        self._next: dict[str, dict[float, int]] = {}
        self._digests: dict[int, tuple[object, int]] = {}

    def assign(self, placed: Iterable[tuple[int, Item]]) -> Iterator[Item]:
        """The items, which must be fresh objects: a missing id is filled in place."""
        places: dict[str, int] = {}
        firsts: dict[str, float] = {}
        repeats: dict[str, list[float]] = {}
        count, repeated = 0, set()
        for place, item in placed:
            count += 1
            if item.id and item.id not in self._replaced:
                if (first := places.setdefault(item.id, place)) != place and self.replace_repeats:
                    repeated.add(item.id)
                elif first != place:
                    self.notes.problem(place, f'the id "{brief(item.id)}" is also on {self.notes.unit} {first}')
            elif name := self._derive(item, place, firsts, repeats):
                force_setattr(item, "id", name)
            yield item
        if firsts:
            for name, place in places.items():
                base, _, number = name.partition(".")
                if base in firsts and (not number or (number.isdecimal() and base in repeats)):
                    self.notes.problem(place, f'the id "{name}" is also that of an item that has none written')
        self.notes.check()
        self.count = count
        self._replaced |= repeated
        mixed = {} if self._next or repeated else {name: seen for name, seen in repeats.items() if len(set(seen)) > 1}
        self._next = {name: _first_numbers(seen) for name, seen in mixed.items()}
        self.unsettled = bool(mixed or repeated)

    def _derive(self, item: Item, place: int, firsts: dict[str, float], repeats: dict[str, list[float]]) -> str:
        try:
            name = "s-" + blake2b(_canonical(item.state), digest_size=6).hexdigest()
        except (TypeError, ValueError) as error:
            self.notes.problem(place, f"the state holds something that JSON cannot carry: {brief(error)}")
            return ""
        slices = crc32(_canonical((item.lang, item.tags))) if item.lang or item.tags else 0
        content: float = self._digest(item.questions) ^ self._digest(item.gold) ^ slices
        if item.group or item.segments:
            # As a fraction it only breaks ties, so naming these columns never changes which label an id has.
            content += crc32(_canonical((item.group, item.segments))) / 2**33
        if (numbers := self._next.get(name)) and content in numbers:
            number = numbers[content]
            numbers[content] += 1
        elif name not in firsts:
            firsts[name] = content
            return name
        else:
            seen = repeats.setdefault(name, [firsts[name]])
            seen.append(content)
            number = len(seen)
        return name if number == 1 else f"{name}.{number}"

    def _digest(self, shared: object) -> int:
        """A checksum of an object that many items share. Holding the object keeps its address from being reused."""
        if (known := self._digests.get(id(shared))) is None:
            if len(self._digests) > 4096:
                self._digests.clear()
            known = self._digests[id(shared)] = shared, crc32(_canonical(shared))
        return known[1]


def _first_numbers(seen: list[float]) -> dict[float, int]:
    numbers: dict[float, int] = {}
    for number, content in enumerate(sorted(seen), 1):
        numbers.setdefault(content, number)
    return numbers
