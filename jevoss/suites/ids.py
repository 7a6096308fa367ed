"""Each item's id, which does not depend on where it stands in its file, and `--rows`, which picks items by it."""

import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import force_setattr

from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.suites.tables.cells import CACHE_SIZE, as_text, id_key, trim
from jevoss.suites.tables.table import Notes
from jevoss.text import UTF8_ONLY, parse_json, read_text

# Sorted only to be hashed: the same state with its keys in another order is the same case.
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def state_id(state: Any) -> str:
    """The id of a case that has none written."""
    return "s-" + blake2b(_sorted_json(state), digest_size=6).hexdigest()


class Ids:
    """Refuses an id that is written twice, and makes a missing one from the state, with repeats numbered.

    Repeats that differ in their questions or labels are numbered by content. That is only possible once all of
    them are known, so while `is_settled` is false after a pass, the caller makes another. Published data cannot be
    corrected by the user, so there an id that is written twice counts as missing.
    """

    def __init__(self, notes: Notes, is_published: bool) -> None:
        self._notes, self._is_published = notes, is_published
        self._replaced: set[str] = set()
        self._first_numbers: dict[tuple[str, float], int] = {}
        self._checksums: dict[int, tuple[object, int]] = {}
        self.count, self.is_settled = 0, True

    def assign(self, placed: Iterable[tuple[int, Item]]) -> Iterator[Item]:
        """The items, which must be fresh objects: a missing id is filled in place."""
        places: dict[str, int] = {}
        contents: dict[str, list[float]] = {}
        numbers, repeated, self.count = self._first_numbers.copy(), set(), 0
        for place, item in placed:
            self.count += 1
            if not item.id or item.id in self._replaced:
                name, content = state_id(item.state), self._content(item)
                contents.setdefault(name, []).append(content)
                number = numbers.get((name, content), len(contents[name]))
                if (name, content) in numbers:
                    numbers[name, content] += 1
                force_setattr(item, "id", name if number == 1 else f"{name}.{number}")
            first = places.setdefault(item.id, place)
            if first != place:
                repeated.add(item.id)
                if not self._is_published:
                    self._notes.problem(place, f'the id "{brief(item.id)}" is also on {self._notes.unit} {first}')
            yield item
        numbers = {}
        for name, seen in contents.items():
            if len(set(seen)) > 1:
                for number, content in enumerate(sorted(seen), 1):
                    numbers.setdefault((name, content), number)
        self.is_settled = numbers == self._first_numbers and repeated <= self._replaced
        self._first_numbers = numbers
        self._replaced |= repeated

    def _content(self, item: Item) -> float:
        content: float = self._checksum(item.questions) ^ self._checksum(item.gold)
        if item.lang or item.tags:
            content = int(content) ^ crc32(_sorted_json((item.lang, item.tags)))
        if item.group or item.segments:
            # As a fraction it only breaks ties, so naming these columns never changes which label an id has.
            content += crc32(_sorted_json((item.group, item.segments))) / 2**33
        return content

    def _checksum(self, shared: object) -> int:
        """Of an object that many items share. Holding the object keeps its address from being reused."""
        if id(shared) not in self._checksums:
            if len(self._checksums) == CACHE_SIZE:
                self._checksums.clear()
            self._checksums[id(shared)] = shared, crc32(_sorted_json(shared))
        return self._checksums[id(shared)][1]


class RowSelection:
    """Ids, or row numbers counted from 0. A bare number is an id if the suite has ids that are numbers."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._ids, self._numbers, self._bare = set[str](), set[str](), set[str]()
        text = read_text(path, hint=UTF8_ONLY).strip()
        entries = parse_json(text, path) if text.startswith("[") else list(_entries(text, path))
        if not entries:
            raise InputError(f"{path} names no rows. List ids or row numbers, one a line.")
        for entry in entries:
            if not isinstance(entry, dict):
                name = id_key(as_text(entry, "a row"))
                (self._bare if name.isdecimal() else self._ids).add(name)
            elif "row" in entry:
                self._numbers.add(as_text(entry["row"], "a row"))
            elif entry.keys() & {"item", "id"}:
                self._ids.add(id_key(as_text(entry.get("item", entry.get("id")), "an id")))
            else:
                raise InputError(f'{path}: an entry has no "row", "item" or "id"')

    def pick(self, numbered: Iterable[tuple[int, Item]], notes: Notes) -> Iterable[Item]:
        """The named ones among items that come with their row numbers."""
        ids, numbers = self._ids | self._bare, self._numbers | self._bare
        by_id, by_number, has_numeric_ids = {}, {}, False
        for number, item in numbered:
            name = id_key(item.id)
            has_numeric_ids = has_numeric_ids or name.isdecimal()
            if name in ids:
                by_id[name] = item
            if str(number) in numbers:
                by_number[str(number)] = item
        if has_numeric_ids:
            numbers = self._numbers
        elif self._bare:
            ids, file = self._ids, Path(self._path).name
            notes.warn("rows", f"The numbers in {file} are read as row numbers; the first row of data is 0.")
        picked: dict[str, Item] = {}
        for what, wanted, found in (("ids", ids, by_id), ("rows, counted from 0,", numbers, by_number)):
            if missing := brief(", ".join(sorted(wanted - found.keys()))):
                raise InputError(f"{self._path} names {what} that {notes.name} does not have: {missing}")
            picked |= {found[key].id: found[key] for key in wanted}
        return picked.values()


def _entries(text: str, path: str) -> Iterator[Any]:
    for line in map(trim, text.split("\n")):
        if line.startswith("{"):
            yield parse_json(line, path)
        elif re.fullmatch(r"[\d,; \t]*", line):
            yield from re.findall(r"\d+", line)
        elif not line.startswith("# "):
            yield line
