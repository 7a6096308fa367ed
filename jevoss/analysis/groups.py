"""Groups of items that are not independent. A group is the unit of every interval, test, split and guarantee."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from jevoss.items import Item, canonical, is_finding
from jevoss.runs.packed import own_parts
from jevoss.stats.arrays import Clusters, Flags, Ints


class Groups:
    """Each group goes by the position of its first item, so without any duplicates an item is its own group."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items, self._alone = items, np.arange(len(items))

    @cached_property
    def _same_state_and_name(self) -> tuple[Ints, Ints]:
        # Hashes take far less memory than the texts, and at 64 bits do not collide.
        states, names = array("q"), array("q")
        for at, item in enumerate(own_parts(self._items)):
            states.append(hash(text) if (text := canonical(item.state)) else at)
            names.append(hash(item.group) if item.group else at)
        return self._first_equal(np.asarray(states)), self._first_equal(np.asarray(names))

    def _first_equal(self, keys: Ints) -> Ints:
        ordered = np.sort(keys)
        return first_equal(keys) if (ordered[1:] == ordered[:-1]).any() else self._alone

    @cached_property
    def _same_request(self) -> Ints:
        state, wordings = self._same_state_and_name[0], dict[int, Hashable]()

        def request(at: int, item: Item) -> Hashable:
            if is_finding(item.id, item.tags):
                return at  # A regression suite is a checklist and no sample, and its gate counts every line.
            if id(item.questions) not in wordings:
                wordings[id(item.questions)] = hash(canonical(item.questions))
            return state[at], wordings[id(item.questions)]

        repeated = np.flatnonzero(np.bincount(state)[state] > 1)
        return self._first_with(request, repeated.tolist())

    @cached_property
    def of_item(self) -> Ints:
        """Items with the same state and questions, up to case and spacing, or with the same `group`."""
        return connected(self._same_request, self._same_state_and_name[1])

    @cached_property
    def is_copy(self) -> Flags:
        """Whether an earlier item has the same state and questions."""
        copy: Flags = self._same_request != self._alone
        return copy

    def split(self, item: Ints, parts: int, seed: int) -> Ints:
        """Which of `parts` each of these items falls in. A group stays together, and so do equal states."""
        units = Clusters(self._split_units[item])
        part: Ints = (np.random.default_rng(seed).permutation(len(units)) % parts)[units.index]
        return part

    @cached_property
    def _split_units(self) -> Ints:
        return connected(*self._same_state_and_name)

    def _first_with(self, key: Callable[[int, Item], Hashable], among: Iterable[int]) -> Ints:
        """For the items `among`, the first that has the same key. Any other item is its own first."""
        if not (rows := list(among)):
            return self._alone
        first, seen = self._alone.copy(), dict[Hashable, int]()
        first[rows] = [seen.setdefault(key(at, self._items[at]), at) for at in rows]
        return first


def first_equal(keys: Ints) -> Ints:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse], np.int64)


def connected(a: Ints, b: Ints) -> Ints:
    """The connected components of two partitions, each given as every member's first fellow member."""
    members = np.arange(len(a))
    if (b == members).all():
        return a
    parent = a.tolist()

    def root(at: int) -> int:
        while parent[at] != at:
            parent[at] = parent[parent[at]]
            at = parent[at]
        return at

    for at in np.flatnonzero(b != members).tolist():
        low, high = sorted((root(at), root(int(b[at]))))
        parent[high] = low
    return np.array([root(at) for at in range(len(a))], np.int64)
