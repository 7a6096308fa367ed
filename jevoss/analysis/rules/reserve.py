"""The groups that are kept from every fit, so that the guarantees can be tested on them."""

import math

import numpy as np

from jevoss.analysis.table import Decisions
from jevoss.policy.goals import Goals, Protection
from jevoss.stats.arrays import Flags, Ints
from jevoss.stats.certification import RISK
from jevoss.stats.miss_rate import fewest_cases, independent_rows, most_misses
from jevoss.stats.sampling import equal_chance_rows

# The rest is needed for the fit and for the figures.
_MOST_RESERVED = 0.8
# A failed answer is no evidence, and without a margin a single one could cost the promise.
_MARGIN = 1.03


def risk_of_each(goals: Goals) -> float:
    return RISK / goals.guarantees


class ProtectedCases:
    """The decisions of a protected class. Those that count are drawn before any answer is seen."""

    def __init__(self, decisions: Decisions, protection: Protection, risk: float, seed: int) -> None:
        classes = decisions.classes
        code = classes.names.index((protection.question, protection.label))
        self.rows: Flags = classes.of(decisions.question, decisions.gold) == code
        if decisions.weight is not None:
            # Against the question's largest weight, since the class may lack its heavy cases, the misses, by chance.
            asked = np.flatnonzero(classes.question_id[decisions.question] == classes.ids.index(protection.question))
            self.rows[asked] &= equal_chance_rows(decisions.weight[asked], asked)
        self.independent = self.rows.copy()
        if self.rows.any():
            self.independent[self.rows] = independent_rows(decisions.groups.split_unit[decisions.item[self.rows]], seed)
        self.needed = fewest_cases(0, protection.rate, risk)
        self.needed_in_all = math.ceil(self.needed / _MOST_RESERVED)


def reserved_items(decisions: Decisions, goals: Goals, seed: int, among: Ints | None = None) -> Flags:
    """For each item, whether it is reserved: whole groups, and none if nothing can be promised.

    They are the start of a seeded order, so both they and the rest are fair samples. `among` are the items in use,
    where those are not all.
    """
    items = np.arange(len(decisions.items)) if among is None else np.unique(among)
    if not (goals.needs_reserve and len(items)):
        return np.zeros(len(decisions.items), bool)
    place = np.full(len(decisions.items), len(items))
    place[items] = decisions.groups.split(items, len(items), seed)
    end, risk = 0 if goals.accuracy is None else (place[items].max() + 1) // 2, risk_of_each(goals)
    for protection in goals.protect:
        cases = ProtectedCases(decisions, protection, risk, seed)
        places = np.sort(place[decisions.item[cases.independent]])
        if (count := int((places < len(items)).sum())) >= cases.needed_in_all:
            # About half, but no more than it takes to allow as many misses, since the others would be wasted.
            misses = max(most_misses(count // 2, protection.rate, risk), 0)
            end = max(end, places[math.ceil(fewest_cases(misses, protection.rate, risk) * _MARGIN) - 1] + 1)
    reserved: Flags = place < end
    return reserved
