"""One spelling for labels, tags and languages that were typed in several ways."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from jevoss.items import Item
from jevoss.suites.tables.cells import fold


def commonest_spellings(counts: Counter[str], key: Callable[[str], str]) -> dict[str, str]:
    """The commonest spelling of each key, whatever the order of the rows. 1 is preferred to 1.0."""
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (bool(re.search(r"\d[.,]0+$", text)), -counts[text], text.swapcase())):
        spellings.setdefault(key(text), text)
    return spellings


class GroupNames:
    """Counts the tags and languages of a whole file, so that any sample of it spells them the same way."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str | None, tuple[str, ...]]] = Counter()

    def count(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass the items on."""
        for item in items:
            if item.tags or item.lang:
                self._counts[item.lang, item.tags] += 1
            yield item

    def unify(self, items: list[Item]) -> list[Item]:
        """The items, each of whose tags and languages has its commonest spelling."""
        tag_counts, lang_counts = Counter[str](), Counter[str]()
        for (lang, tags), count in self._counts.items():
            lang_counts[lang or ""] += count
            for tag in tags:
                tag_counts[tag] += count
        tag_names, lang_names = commonest_spellings(tag_counts, _tag_key), commonest_spellings(lang_counts, fold)
        changes = {}
        for lang, tags in {(item.lang, item.tags) for item in items}:
            unified = lang and lang_names[fold(lang)], tuple(dict.fromkeys(tag_names[_tag_key(tag)] for tag in tags))
            if unified != (lang, tags):
                changes[lang, tags] = dict(zip(("lang", "tags"), unified, strict=True))
        return [replace(item, **new) if (new := changes.get((item.lang, item.tags))) else item for item in items]


def _tag_key(tag: str) -> str:
    # Only a whole number loses its decimals: the tags v:1.1 and v:1.10 are two versions.
    return ":".join(fold(part) for part in re.sub(r"(^|:)(\d+)\.0$", r"\1\2", tag).split(":"))
