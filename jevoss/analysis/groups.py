"""Groups of items that are not independent. A group is the unit of every interval, test, split and guarantee.

Rows are linked by their text, which near copies share, and by their customer, which is any group that the user named.
Both are given as digests, with 0 for none. Digests take far less memory than texts, and at 64 bits do not collide.
"""

from array import array
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from jevoss.data.items import Item, canonical, is_finding
from jevoss.data.near_copies import join_near_copies
from jevoss.runs.packed import own_parts
from jevoss.stats.arrays import Clusters, Flags, Ints, connected, first_equal

FOLDS = 5
"""The parts of the split in every cross-validation."""
_MANY_CUSTOMERS = 5


class Groups:
    """Each group goes by the position of its first item, so without any duplicates an item is its own group."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items

    @cached_property
    def digests(self) -> tuple[Ints, Ints]:
        """Each item's state, up to case and spacing, and its customer."""
        states, customers = array("q"), array("q")
        for item in own_parts(self._items):
            states.append(hash(canonical(item.state) or 0))
            customers.append(hash(item.group or 0))
        return np.asarray(states), np.asarray(customers)

    @cached_property
    def texts(self) -> Ints:
        """A digest of each item's state, which its near copies share."""
        return join_near_copies(self._items, self.digests[0])

    @cached_property
    def _requests(self) -> Ints:
        """A digest of the text and the questions. Only an item whose text is repeated needs one."""
        state = first_equal(self.texts)
        requests, wordings = np.zeros_like(state), dict[int, int]()
        for at in np.flatnonzero(np.bincount(state)[state] > 1).tolist():
            item = self._items[at]
            if id(item.questions) not in wordings:
                wordings[id(item.questions)] = hash(canonical(item.questions))
            # A regression suite is a checklist and no sample, and its gate counts every line.
            if not is_finding(item.id, item.tags):
                requests[at] = hash((state[at], wordings[id(item.questions)]))
        return requests

    @cached_property
    def of_item(self) -> Ints:
        return group_rows(self._requests, self.digests[1])

    @cached_property
    def is_copy(self) -> Flags:
        """Whether an earlier item has the same state and questions."""
        return first_equal(self._requests * self.digests[0]) < np.arange(len(self._items))

    @cached_property
    def split_unit(self) -> Ints:
        """What a split keeps together: groups, and equal states with their near copies.

        A common state leaves its customers and is one unit. It says nothing about any of them, so nothing leaks.
        """
        states, customers = self.texts, self.digests[1]
        return connected(first_equal(states), first_equal(customers, apart=_is_common(states, customers)))

    def split(self, item: Ints, parts: int, seed: int) -> Ints:
        """Which of `parts` each of these items falls in."""
        units = Clusters(self.split_unit[item])
        part: Ints = (np.random.default_rng(seed).permutation(len(units)) % parts)[units.index]
        return part


def group_rows(texts: Ints, customers: Ints) -> Ints:
    """Each row's group. A common text stays with each of its customers, since it is they who were sampled."""
    return connected(first_equal(texts, apart=_is_common(texts, customers)), first_equal(customers))


def _is_common(texts: Ints, customers: Ints) -> Flags:
    """The rows whose text, such as "thanks", would chain many customers into one group.

    A customer with only one text chains nobody. Its rows are plain duplicates, and count once with their like.
    """
    if not customers.any():
        return np.zeros(len(texts), bool)
    text, customer = first_equal(texts), first_equal(customers)
    has_several_texts = np.isin(customer, customer[text != text[customer]])
    chain = connected(text, customer)
    customers_in_chain = np.bincount(chain[np.unique(customer[has_several_texts])], minlength=len(chain))
    chained = has_several_texts & (customers_in_chain[chain] >= _MANY_CUSTOMERS)
    text = first_equal(texts, apart=~chained)
    return np.isin(text, text[customer != customer[text]])
