"""Runs with several columns, in which the items of known slices have more errors."""

import numpy as np

from jevoss.analysis.table import Answers, Decisions
from jevoss.data.items import Gold, Item
from jevoss.stats.arrays import Distributions

YES_NO = {"type": "noul", "instructions": "Is it urgent?"}
SLICES = {
    "value": lambda c: c["region"] == "r3",
    "pair": lambda c: (c["channel"] == "c1") & (c["plan"] == "p2"),
    "length": lambda c: c["length"] >= 317,
    "length band": lambda c: (c["length"] >= 129) & (c["length"] < 154),
    "amount": lambda c: c["amount"] < 13.9,
    "none": lambda c: np.zeros(len(c["region"]), bool),
}
"""Each but the last holds a tenth of the items."""


def draw_columns(rng, customer):
    """A customer keeps one region and one plan."""
    n = len(customer)

    def values(prefix, shares):
        return np.char.add(prefix, rng.choice(len(shares), n, p=shares).astype(str))

    return {
        "region": values("r", [0.1] * 10)[customer],
        "channel": values("c", [0.4, 0.3, 0.3]),
        "plan": values("p", [1 / 3] * 3)[customer],
        "device": values("d", [0.5, 0.5]),
        "agent": values("a", [0.04] * 25),
        "amount": rng.lognormal(np.log(50), 1, n).round(1),
        "length": rng.lognormal(np.log(130), 0.7, n).round().astype(int) + 1,
    }


def answers_with(columns, wrong, customer=None, weight=None, question=None):
    """One question an item. All `columns` but the text's "length" are segments."""
    n, names = len(wrong), [name for name in columns if name != "length"]
    question = ["q"] * n if question is None else question.tolist()
    asked, weights = {name: {name: YES_NO} for name in set(question)}, [1] * n if weight is None else weight.tolist()
    cells, lengths = [columns[name].astype(str).tolist() for name in names], columns["length"].tolist()
    groups = [None] * n if customer is None else customer.astype(str).tolist()
    items = [
        Item(
            str(i),
            str(i).rjust(lengths[i], "x"),
            asked[question[i]],
            {question[i]: Gold("yes", weight=weights[i])},
            group=groups[i],
            segments=dict(zip(names, values, strict=True)) or None,
        )
        for i, *values in zip(range(n), *cells, strict=True)
    ]
    decisions = Decisions(items)
    unknown = Distributions(np.full(2, np.nan), np.zeros(n, int), decisions.size)
    label, stated = decisions.gold ^ wrong, np.full(n, np.nan)
    return Answers(decisions, np.arange(n), label, unknown, stated, np.zeros(n, bool), np.zeros(n, np.int8))


def members(error_slice, columns):
    """Which items meet a reported slice's conditions."""
    inside = np.ones(len(columns["length"]), bool)
    for name, value in [*((c.column, c.value) for c in error_slice.columns), ("length", error_slice.length)]:
        if isinstance(value, str):
            inside &= columns[name].astype(str) == value
        elif value is not None:
            inside &= columns[name] >= (-np.inf if value.at_least is None else value.at_least)
            inside &= columns[name] < (np.inf if value.below is None else value.below)
    return inside
