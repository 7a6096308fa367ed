"""A seeded order of items in which every prefix is a fair sample, drawn from a stream."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from hashlib import blake2b
from heapq import heappush, heapreplace
from itertools import islice
from typing import NamedTuple

from jevoss.items import Item, canonical

BATCH = 20_000
CLASS_ITEMS = 15
"""A class with fewer items in the sample may be rare, and then gets up to this many more."""
MAX_RARE = 3
_TOO_SMALL = 5
# Held for each class, so that duplicates among its first items leave enough others.
_CANDIDATES = 200
# With more, the labels or the questions differ from item to item, and make no classes.
_MAX_CLASSES = 10_000

_Class = tuple[str, str]


class Sampling(NamedTuple):
    """Which items to take. `extra` asks for further items of rare classes."""

    limit: int | None = None
    seed: int = 0
    extra: bool = False
    skip: int = 0
    reach: int = 2
    """With `skip`, how many times more of the order is held than would be needed if no item were tied to another."""


class Sample(NamedTuple):
    items: list[Item]
    rare_classes: tuple[_Class, ...]
    extra_items: list[Item]
    skipped: int


def sample(items: Iterable[Item], how: Sampling) -> Sample | None:
    """The first items of the seeded order, which depends on ids and labels, never on the stream's order.

    Items are ranked by a hash of the seed and their id. When all ask one question with the same options, the
    labels are then interleaved in proportion: the item of rank r among the n of its label stands at (r + u) / n,
    where u is a seeded offset for that label. Returns None if the sample lies beyond `how.reach`.
    """
    pool, limit = _Pool(how.seed), how.limit
    depth = how.reach * (how.skip + limit) if how.skip and limit else limit
    classes = _Classes(_CANDIDATES + depth - limit) if how.extra and depth and limit else None
    stream = iter(items)
    kept = 0
    while batch := list(islice(stream, BATCH)):
        priorities = pool.add(batch)
        if classes:
            classes.add(batch, priorities)
        if depth and len(pool.items) > 2 * kept + depth:
            kept = pool.prune(depth)
    chosen, skipped = pool.ordered(depth), 0
    if barred := _ties(*chosen[: how.skip]):
        places = list(islice((at for at, item in enumerate(chosen) if barred.isdisjoint(_ties(item))), limit))
        if len(chosen) == depth and len(places) != limit:
            return None
        chosen, skipped = [chosen[at] for at in places], max(places, default=0) + 1 - len(places)
    rare = classes.rare(chosen, barred) if classes else {}
    extra = {item.id: item for further in rare.values() for item in further}
    return Sample(chosen, tuple(rare), list(extra.values()), skipped)


def _ties(*items: Item) -> set[Hashable]:
    """The items' ids, states and groups. An item that has one of them is not independent of these."""
    return {tie for x in items for tie in ((0, x.id), canonical(x.state), x.group and (1, x.group)) if tie}


class _Classes:
    """How many items each class has, and the first `depth` of them in the seeded order."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.counts: dict[_Class, int] = defaultdict(int)
        self.heaps: dict[_Class, list[tuple[int, int, Item]]] = defaultdict(list)

    def add(self, batch: list[Item], priorities: list[int]) -> None:
        counts, heaps, depth = self.counts, self.heaps, self.depth
        if len(counts) > _MAX_CLASSES:
            return
        for item, priority in zip(batch, priorities, strict=True):
            for name, gold in item.gold.items():
                heap = heaps[key := (name, gold.label)]
                counts[key] = count = counts[key] + 1
                if count <= depth:
                    heappush(heap, (-priority, count, item))
                elif -priority > heap[0][0]:
                    heapreplace(heap, (-priority, count, item))

    def rare(self, chosen: list[Item], barred: set[Hashable]) -> dict[_Class, list[Item]]:
        """Further items for the rarest classes that have any, without those that are tied to `barred`."""
        if len(self.counts) > _MAX_CLASSES:
            return {}
        totals, kinds = Counter[str](), Counter(name for name, _ in self.counts)
        for (name, _), count in self.counts.items():
            totals[name] += count
        sampled = Counter((name, gold.label) for item in chosen for name, gold in item.gold.items())
        # A few mistyped labels cannot be judged with any help, and must not take the place of a real class.
        rare = sorted(
            (count < _TOO_SMALL, count / totals[key[0]], key)
            for key, count in self.counts.items()
            if sampled[key] < min(CLASS_ITEMS, count) and 5 * count * kinds[key[0]] < 4 * totals[key[0]]
        )
        ids, ties = {item.id for item in chosen}, _ties(*chosen) if rare else set()
        further = ((key, self._further(key, ids, barred, ties.copy())) for *_, key in rare)
        return dict(islice(((key, items) for key, items in further if items), MAX_RARE))

    def _further(self, key: _Class, ids: set[str], barred: set[Hashable], ties: set[Hashable]) -> list[Item]:
        fresh, duplicates = list[Item](), list[Item]()
        for *_, item in sorted(self.heaps[key], reverse=True):
            if item.id not in ids and barred.isdisjoint(its := _ties(item)):
                (fresh if ties.isdisjoint(its) else duplicates).append(item)
                ties |= its
        return [*fresh, *duplicates][:CLASS_ITEMS]


class _Pool:
    """The items that may yet be in the sample, and how many of each label have passed."""

    def __init__(self, seed: int) -> None:
        self.prefix = f"{seed}:"
        self.items: list[Item] = []
        self.priorities = array("Q")
        self.strata: list[int] = []
        self.codes: dict[str | None, int] = {}
        self.counts: Counter[int] = Counter()
        self.first: Item | None = None
        self.stratified = True

    def hashes(self, names: Iterable[str]) -> list[int]:
        prefix = self.prefix
        return [int.from_bytes(blake2b((prefix + name).encode(), digest_size=8).digest()) for name in names]

    def add(self, batch: list[Item]) -> list[int]:
        """Returns the batch's priorities."""
        self.items += batch
        self.priorities.fromlist(priorities := self.hashes([item.id for item in batch]))
        self.first = self.first or batch[0]
        distinct = {id(item.questions): item for item in batch}.values()
        self.stratified = self.stratified and all(_same_options(item, self.first) for item in distinct)
        if self.stratified:
            (name,) = self.first.questions
            gold = [item.gold[name].label if item.gold else None for item in batch]
            for label in dict.fromkeys(gold):
                self.codes.setdefault(label, len(self.codes))
            strata = list(map(self.codes.__getitem__, gold))
            self.strata += strata
            self.counts.update(strata)
        return priorities

    def ranked(self) -> list[list[int]]:
        """Each label's indices, in order of priority. Plain lists, so that a run begins without importing numpy."""
        by_label: list[list[int]] = [[] for _ in self.codes] if self.stratified else [list(range(len(self.items)))]
        for at, stratum in enumerate(self.strata if self.stratified else ()):
            by_label[stratum].append(at)
        return [sorted(indices, key=self.priorities.__getitem__) for indices in by_label]

    def prune(self, limit: int) -> int:
        """Keep the first `limit` of each label, which hold the sample whatever follows."""
        kept = [at for indices in self.ranked() for at in indices[:limit]]
        self.items = [self.items[at] for at in kept]
        self.priorities = array("Q", [self.priorities[at] for at in kept])
        self.strata = [self.strata[at] for at in kept] if self.stratified else []
        return len(self.items)

    def ordered(self, limit: int | None) -> list[Item]:
        ranked = self.ranked()
        items = [self.items[at] for indices in ranked for at in indices]
        if not self.stratified:
            return items[:limit]
        offsets = [number / 2.0**64 for number in self.hashes(f"label:{label!r}" for label in self.codes)]
        places = [
            (rank + offset) / self.counts[code]
            for code, (indices, offset) in enumerate(zip(ranked, offsets, strict=True))
            for rank in range(len(indices))
        ]
        return [items[at] for at in sorted(range(len(items)), key=places.__getitem__)[:limit]]


def _same_options(item: Item, first: Item) -> bool:
    """Whether both ask one question, whose labels mean the same. The "A" of one exam question is not another's."""
    if len(item.questions) != 1 or item.questions.keys() != first.questions.keys():
        return False
    (question,), (other,) = item.questions.values(), first.questions.values()
    return question["type"] == other["type"] and (
        question["type"] == "noul" or question["criteria"] == other["criteria"]
    )
