"""One spelling for labels, tags, languages, segments and groups that were typed in several ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import repeat
from typing import Any

import msgspec
from msgspec.structs import replace

from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.suites.labels import MISSING
from jevoss.suites.tables.cells import as_text, fold, is_blank

MAX_SEGMENTS = 1000
_DIGEST = re.compile("g-[0-9a-f]{16}")
# NA may be North America, and rows that are wrongly grouped only widen an interval.
_NO_GROUP = MISSING - {"na"} | {"#n/a"}

_Names = tuple[str | None, tuple[str, ...], tuple[str, ...]]


def commonest_spellings(counts: Counter[str], key: Callable[[str], str]) -> dict[str, str]:
    """The commonest spelling of each key, whatever the order of the rows. 1 is preferred to 1.0."""
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (bool(re.search(r"\d[.,]0+$", text)), -counts[text], text.swapcase())):
        spellings.setdefault(key(text), text)
    return spellings


class Spellings:
    """Counts the tags, languages and segments of a whole file, so that any sample of it spells them the same way."""

    def __init__(self) -> None:
        self._counts: dict[_Names, int] = defaultdict(int)

    def count(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass the items on."""
        for item in items:
            if item.tags or item.lang or item.segments:
                self._counts[_names(item)] += 1
            yield item

    @cached_property
    def _commonest(self) -> dict[object, dict[str, str]]:
        """For "lang", "tags" and each segment's place, the spelling of each key."""
        counts: dict[object, Counter[str]] = defaultdict(Counter)
        for (lang, tags, values), count in self._counts.items():
            for kind, name in (("lang", lang or ""), *zip(repeat("tags"), tags), *enumerate(values)):
                counts[kind][name] += count
        return {kind: commonest_spellings(names, name_key) for kind, names in counts.items()}

    def unify(self, items: list[Item]) -> list[Item]:
        """The items, with each of these in its commonest spelling."""
        changes = {}
        for names, item in {_names(item): item for item in items}.items():
            lang, tags, values = names
            lang = lang and self._commonest["lang"][name_key(lang)]
            tags = tuple(dict.fromkeys(self._commonest["tags"][name_key(tag)] for tag in tags))
            values = tuple(self._commonest[at][name_key(value)] for at, value in enumerate(values))
            if (lang, tags, values) != names:
                segments = item.segments and dict(zip(item.segments, values, strict=True))
                changes[names] = {"lang": lang, "tags": tags, "segments": segments}
        return [replace(x, **new) if (new := changes.get(_names(x))) else x for x in items] if changes else items


def check_segments(items: list[Item]) -> None:
    """Refuse a column with so many values that it cannot be the one meant."""
    for column in items[0].segments or ():
        keys = set()
        for value in {item.segments[column] for item in items if item.segments}:
            keys.add(name_key(value))
            if len(keys) > MAX_SEGMENTS:
                raise InputError(
                    f'"{brief(column)}" has more than {MAX_SEGMENTS:,} different values in the sample, too many to '
                    "give figures for each. Is that the right column?"
                )


def _names(item: Item) -> _Names:
    return item.lang, item.tags, tuple(item.segments.values()) if item.segments else ()


def group_digest(value: Any) -> str | None:
    """What stands for a group's name, which may be a customer's address. A digest stands for itself."""
    if isinstance(value, dict | list):
        return _digest(msgspec.json.encode(value, order="sorted").decode()) if value else None
    return None if is_blank(value) else _digest(as_text(value, "a group"))


@lru_cache(maxsize=4096)
def _digest(name: str) -> str | None:
    if (key := name_key(name)) in _NO_GROUP:
        return None
    return key if _DIGEST.fullmatch(key) else f"g-{blake2b(key.encode(), digest_size=8).hexdigest()}"


def name_key(name: str) -> str:
    """`fold` for a tag, a segment or a group."""
    # Only a whole number loses its decimals: the tags v:1.1 and v:1.10 are two versions.
    return ":".join(fold(part) for part in re.sub(r"(^|:)(\d+)\.0$", r"\1\2", name).split(":"))
