"""The options of each choice in another order. A score's levels are ordered by meaning, and are left alone."""

from math import factorial
from random import Random
from typing import Any

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import POINTS_UP, choices, plain
from jevoss.variants import Aim, Edit, Variant

ORDERS = 2


def _orders(criteria: dict[str, Any], count: int, rng: Random) -> list[list[str]]:
    """Up to `count` different orders, the reverse first and never the original."""
    keys = list(criteria)
    # "None of the above" means what it says only in last place.
    pinned: list[str] = []
    while keys and POINTS_UP.search(f"{keys[-1]} {plain(criteria[keys[-1]])}"):
        pinned.insert(0, keys.pop())
    count = min(count, factorial(min(len(keys), 10)) - 1)
    orders = [keys[::-1]][:count]
    while len(orders) < count:
        order = sorted(keys, key=lambda _: rng.random())
        if order != keys and order not in orders:
            orders.append(order)
    return [order + pinned for order in orders]


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    count = ctx.options.orders or ORDERS
    orders = {name: new for name, q in choices(item).items() if (new := _orders(q["criteria"], count, ctx.rng))}
    if not orders:
        return Skip("no choice question has options to reorder")
    variants = []
    for index in range(max(map(len, orders.values()))):
        edits, aims = [], []
        for name, new_orders in orders.items():
            order, keys = new_orders[index % len(new_orders)], list(item.questions[name]["criteria"])
            first = order[0] if order[0] != keys[0] else None
            last = order[-1] if order[-1] != keys[-1] else None
            edits.append(Edit("order", ("questions", name, "criteria"), order))
            aims.append(Aim(name, first=first, last=last))
        variants.append(Variant(f"shuffle-{index}" if index else "reversed", tuple(edits), tuple(aims)))
    return variants


PROBE = Probe("permutation", "reordering the options", vary, remedy="average")
