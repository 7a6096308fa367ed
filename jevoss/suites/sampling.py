"""A seeded order of items in which every prefix is a fair sample, drawn from a stream."""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from itertools import islice

import numpy as np

from jevoss.items import Item

BATCH = 20_000


def sample(items: Iterable[Item], limit: int | None, seed: int) -> list[Item]:
    """The first `limit` items of the seeded order, which depends on ids and labels, never on the stream's order.

    Items are ranked by a hash of the seed and their id. When all ask one question with the same options, the
    labels are then interleaved in proportion: the item of rank r among the n of its label stands at (r + u) / n,
    where u is a seeded offset for that label.
    """
    pool = _Pool(seed)
    stream = iter(items)
    kept = 0
    while batch := list(islice(stream, BATCH)):
        pool.add(batch)
        if limit is not None and len(pool.items) > 2 * kept + limit:
            kept = pool.prune(limit)
    return pool.ordered(limit)


class _Pool:
    """The items that may yet be in the sample, and how many of each label have passed."""

    def __init__(self, seed: int) -> None:
        self.prefix = f"{seed}:"
        self.items: list[Item] = []
        self.priorities = bytearray()
        self.strata: list[int] = []
        self.codes: dict[str | None, int] = {}
        self.counts: Counter[int] = Counter()
        self.first: Item | None = None
        self.stratified = True

    def hashes(self, names: Iterable[str]) -> bytes:
        prefix = self.prefix
        return b"".join([blake2b((prefix + name).encode(), digest_size=8).digest() for name in names])

    def add(self, batch: list[Item]) -> None:
        self.items += batch
        self.priorities += self.hashes([item.id for item in batch])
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

    def ranked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Indices in order of label and then priority, with each one's label and its rank within that label."""
        order = np.argsort(np.frombuffer(self.priorities, ">u8").astype(np.uint64))
        if not self.stratified:
            return order, np.zeros_like(order), np.arange(len(order))
        strata = np.array(self.strata, np.int16)
        order = order[np.argsort(strata[order], kind="stable")]
        strata = strata[order]
        return order, strata, np.arange(len(order)) - np.searchsorted(strata, strata)

    def prune(self, limit: int) -> int:
        """Keep the first `limit` of each label, which hold the sample whatever follows."""
        order, strata, ranks = self.ranked()
        keep = ranks < limit
        self.items = [self.items[i] for i in order[keep].tolist()]
        self.priorities = bytearray(np.frombuffer(self.priorities, ">u8")[order[keep]].tobytes())
        self.strata = strata[keep].tolist()
        return len(self.items)

    def ordered(self, limit: int | None) -> list[Item]:
        if not self.items:
            return []
        order, strata, ranks = self.ranked()
        if self.stratified:
            offsets = np.frombuffer(self.hashes(f"label:{label!r}" for label in self.codes), ">u8") / 2.0**64
            counts = np.array([self.counts[code] for code in self.codes.values()])
            order = order[np.argsort((ranks + offsets[strata]) / counts[strata], kind="stable")]
        return list(map(self.items.__getitem__, order[:limit].tolist()))


def _same_options(item: Item, first: Item) -> bool:
    """Whether both ask one question, whose labels mean the same. The "A" of one exam question is not another's."""
    if len(item.questions) != 1 or item.questions.keys() != first.questions.keys():
        return False
    (question,), (other,) = item.questions.values(), first.questions.values()
    return question["type"] == other["type"] and (
        question["type"] == "noul" or question["criteria"] == other["criteria"]
    )
