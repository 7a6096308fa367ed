"""How often a slice with more errors is found, how often one is invented, and whether its figures hold the truth.

    python -m benchmarks.simulate_slices [--runs 400] [--only TEXT]

Items have six columns and a length. A planted slice holds a tenth of them, and the others have 15% errors. It counts
as found when the first reported slice names the right columns and shares over half of their joint items. A slice is
invented when its true error rate is no higher than elsewhere. The truth of a reported slice comes from a large sample.
"""

import argparse
from typing import NamedTuple

import numpy as np

from jevoss.commands.evaluate.error_slices import error_slices
from tests.support.sliced import SLICES, answers_with, draw_columns, members

ELSEWHERE = 0.15
NAMES = {"value": {"region"}, "pair": {"channel", "plan"}, "amount": {"amount"}}


class Design(NamedTuple):
    planted: str
    rate: float = 0.45
    items: int = 1000
    kind: str = "independent"

    def __str__(self):
        return f"{self.planted}{f' at {self.rate:.0%}' * (self.planted != 'none')}, {self.items:,} items, {self.kind}"


HARD = ("repeat customers", "few large customers", "weights", "a harder question")
DESIGNS = (
    *(Design(name) for name in SLICES),
    *(Design("none", kind=kind) for kind in HARD),
    *(Design("none", items=items) for items in (100, 300)),
    *(Design(name, kind=kind) for name in ("value", "length") for kind in ("repeat customers", "weights")),
    Design("value", 0.3),
    Design("value", 0.45, 300),
    Design("value", 0.71, 300),
)


def draw(design, rng):
    """The columns, and the answers."""
    n, kind, customer, weight, question = design.items, design.kind, None, None, None
    if "customers" in kind:
        shares = rng.lognormal(0, 1.5 if "large" in kind else 0.7, n // (20 if "large" in kind else 4))
        customer = rng.choice(len(shares), n, p=shares / shares.sum())
    pool = 3 * n if kind == "weights" else n
    columns = draw_columns(rng, np.arange(pool) if customer is None else customer)
    chance, luck = np.where(SLICES[design.planted](columns), design.rate, ELSEWHERE), rng.random(pool)
    if customer is not None:
        # Six in ten of a customer's items share their luck.
        luck = np.where(rng.random(n) < 0.6, rng.random(n)[customer], luck)
    if kind == "a harder question":
        hard = rng.random(n) < np.where(SLICES["value"](columns), 0.9, 0.2)
        chance, question = np.where(hard, 0.5, 0.05), np.where(hard, "hard", "easy")
    wrong = luck < chance
    if kind == "weights":
        # Unsure answers are labelled far more often, and on one device they are nearly all of the errors.
        unsure = rng.random(pool) < np.where(wrong, np.where(columns["device"] == "d0", 0.9, 0.3), 0.17)
        picked = rng.random(pool) < np.where(unsure, 0.8, 0.2)
        columns = {name: values[picked] for name, values in columns.items()}
        wrong, weight = wrong[picked], np.where(unsure, 1.25, 5)[picked]
    return columns, answers_with(columns, wrong, customer, weight, question)


def simulate(design, runs, rng, population):
    planted, hits, invented, errors, covered, limits = SLICES[design.planted](population), 0, 0, [], [], []
    chance = np.where(planted, design.rate, ELSEWHERE)
    for _ in range(runs):
        result = error_slices(draw(design, rng)[1], int(rng.integers(1000)))
        left, any_false = np.ones(len(planted), bool), False
        limits.append(result.detectable_error_rate or np.inf)
        for at, each in enumerate(result.slices):
            inside = members(each, population) & left
            left &= ~inside
            truth, names = chance[inside].mean(), {column.column for column in each.columns}
            any_false |= truth <= chance[left].mean() + 0.005
            named = names == NAMES.get(design.planted, set()) and bool(each.length) == ("length" in design.planted)
            hits += at == 0 and named and (inside & planted).sum() > (inside | planted).sum() / 2
            if at == 0 and planted.any():
                errors.append(each.error_rate.value - truth)
                covered.append(each.error_rate.low <= truth <= each.error_rate.high)
        invented += any_false
    figures = [f"{hits / runs:.1%}", f"{np.mean(covered):.1%}", f"{100 * np.mean(errors):+.1f}"] if errors else [""] * 3
    return [f"{invented / runs:.1%}", *figures, f"{limit:.0%}" if (limit := np.median(limits)) <= 1 else "none"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", default="", help="Only the designs whose name holds this")
    options = parser.parse_args()
    population = draw_columns(np.random.default_rng(options.seed), np.arange(100_000))
    print("| Design | Invented | Found | Covered | Bias, points | Said to be detectable |", "|---" * 6 + "|", sep="\n")
    for number, design in enumerate(DESIGNS):
        if options.only in str(design):
            row = simulate(design, options.runs, np.random.default_rng([options.seed, number]), population)
            print(f"| {design} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
