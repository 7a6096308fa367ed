"""`--rows FILE`: the items that the user names, in place of a sample."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.suites.tables.cells import as_text, is_blank, trim
from jevoss.suites.tables.notes import Notes
from jevoss.text import UTF8_ONLY, parse_json, read_text


class RowSelection:
    """Ids, or row numbers counted from 0. A bare number is an id if the suite has ids that are numbers."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.ids: set[str] = set()
        self.numbers: set[str] = set()
        self.bare: set[str] = set()
        text = read_text(path, hint=UTF8_ONLY).strip()
        try:
            for entry in parse_json(text) if text.startswith("[") else _entries(text):
                self._add(entry)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if not (self.ids or self.numbers or self.bare):
            raise InputError(f"{path} names no rows. List ids or row numbers, one a line.")

    def _add(self, entry: Any) -> None:
        if not isinstance(entry, dict):
            text = as_text(entry, "a row")
            (self.bare if text.isdecimal() else self.ids).add(text)
        elif "row" in entry:
            self.numbers.add(as_text(entry["row"], "a row"))
        elif (name := entry.get("item", entry.get("id"))) is not None:
            self.ids.add(as_text(name, "an id"))
        else:
            raise InputError(f'an entry has no "row", "item" or "id": {brief(entry)}')

    def pick(self, items: Iterable[Item], notes: Notes) -> Iterator[Item]:
        """The named items, once the whole stream has passed."""
        names, places = self.ids | self.bare, self.numbers | self.bare
        by_id, by_number = {}, {}
        numeric, count = False, 0
        for kept, item in enumerate(items, 1):
            # Rows that are left out keep their numbers.
            count = kept + notes.left_out.total()
            numeric = numeric or item.id.isdecimal()
            if item.id in names:
                by_id[item.id] = item
            if str(count - 1) in places:
                by_number[str(count - 1)] = item
        ids, numbers = (names, self.numbers) if numeric else (self.ids, places)
        if missing := sorted(ids - by_id.keys()):
            raise InputError(f"{self.path} names ids that {notes.name} does not have: {brief(', '.join(missing))}")
        if missing := sorted(numbers - by_number.keys()):
            raise InputError(
                f"{self.path} names rows that {notes.name} does not have, or that hold no text: "
                f"{brief(', '.join(missing))}. Its rows are numbered from 0 to {count - 1}."
            )
        if self.bare and not numeric:
            name = Path(self.path).name
            notes.warn("rows", f"The numbers in {name} are read as row numbers; the first row of data is 0.")
        picked = [*(by_id[name] for name in ids), *(by_number[number] for number in numbers)]
        yield from {item.id: item for item in picked}.values()


def _entries(text: str) -> Iterator[Any]:
    for line in map(trim, text.split("\n")):
        if line.startswith("{"):
            yield parse_json(line)
        elif re.fullmatch(r"[\d,; \t]+", line):
            yield from re.findall(r"\d+", line)
        elif not (is_blank(line) or line.startswith("# ")):
            yield line
