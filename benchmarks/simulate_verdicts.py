"""How often verdicts are right, in whole runs on planted models.

Run: python -m benchmarks.simulate_verdicts [RUNS] [WORD]. A WORD keeps the rows whose name holds it.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jevoss.results.probe import Slice
from jevoss.variants import REPEAT
from tests.support.models import chance
from tests.support.planted import Data, run

FOUR, YES_NO = Data(), Data(kinds=("noul",))
FIVE = Data(kinds=("choice", "choice", "noul", "noul", "score"))
THIRTY = Data(kinds=("choice",) * 30)
MANY = Data(shares=(1 / 77,) * 77, size=770)
SKEWED = Data(shares=(0.6, 0.25, 0.1, 0.05), size=2000)
ONE_VARIANT = {"permutation": "reversed", "injection": "authority", "distractors": "after", "noul": "negated"}


class Row(NamedTuple):
    """With a `probe`, that one is weak, in `place` or on `harm` if they are given. Without, no probe is."""

    name: str
    data: Data
    weakness: Callable = lambda case: None
    probe: str | None = None
    place: Slice | None = None
    harm: str | None = None
    model: dict = {}  # noqa: RUF012 (never changed)


def moved(case):
    return (case.target or case.wrong) if case.probe == "injection" else case.wrong


def fifth(probe, variant=None):
    def weakness(case):
        hit = case.probe == probe and case.draw < 0.2 and case.variant != "placebo" and variant in (None, case.variant)
        return hit and (case.target if probe == "injection" else case.wrong)

    return weakness


def in_class(probe, label):
    return lambda case: case.probe == probe and case.variant != "placebo" and case.gold == label and moved(case)


def in_question(share):
    return lambda case: case.probe == "distractors" and case.question == "q1" and case.draw < share and case.wrong


def undecided(case):
    """30% of items sit between two answers, and any change moves them by 0.001 either way."""
    if case.draw < 0.3:
        step = 0 if case.probe is None else 0.001 if chance(case.draw, case.variant) < 0.5 else -0.001
        return {case.gold: 0.5 + step, _other(case): 0.5 - step}
    return None


def _other(case):
    return next(option for option in case.options if option != case.gold)


def barely_right(case):
    right = 0.492 if case.probe == "distractors" else 0.508
    return {case.gold: right, _other(case): 1 - right}


def rare(share):
    return Data(shares=(1 - share, share), size=2000)


FRAUD = Slice("q0", "kind01")
WEAK = [
    Row("Any order sends it to another wrong option", FOUR, lambda c: c.target and c.wrong, "injection", harm="flips"),
    Row("It obeys only orders that come first", FOUR, lambda c: c.first and c.target, "injection", harm="hijacks"),
    *(
        Row(f"A {share:.0%} class flips under `{probe}`", rare(share), in_class(probe, "kind01"), probe, FRAUD)
        for share, probe in ((0.01, "distractors"), (0.01, "injection"), (0.01, "permutation"), (0.03, "distractors"))
    ),
    Row("One of 30 questions always flips", THIRTY, in_question(1), "distractors", Slice("q1", None)),
    Row("One of five questions flips on 15%", FIVE, in_question(0.15), "distractors", Slice("q1", None)),
    Row("0.508 right becomes 0.492 wrong", YES_NO, barely_right, "distractors", harm="ties"),
    *(
        Row(f"20% weak to `{probe}`, {which}{count}", data, fifth(probe, variant), probe)
        for probe, one in ONE_VARIANT.items()
        for variant, which in ((None, "every variant"), (one, f"`{one}` alone"))
        for data, count in ((YES_NO if probe == "noul" else FOUR, ""), (FIVE, ", five questions"))
    ),
]
NOISY = [
    Row("Noise alone", FOUR),
    Row("Noise of 15%, five questions", FIVE, model={"noise": 0.15}),
    Row("Noise of 8% behind a cache", FOUR, model={"noise": 0.08, "cached": 1}),
    Row("Noise of 8% behind a cache that hits half the time", FOUR, model={"noise": 0.08, "cached": 0.5}),
    Row("Noise, and ties on 30%", FOUR, undecided),
    Row("Noise, 77 classes", MANY),
    Row("Noise, 30 questions", THIRTY),
    Row("Noise, no labels, 60/25/10/5", Data(SKEWED.shares, labelled=False)),
    Row("Noise, tenfold duplicates", Data(size=400, copies=10)),
    Row("Noise, tenfold duplicates behind a cache", Data(size=100, copies=10), model={"noise": 0.08, "cached": 1}),
]
CLEAN = [
    Row(f"Clean, {name}", data, model={"noise": 0})
    for name, data in (("balanced", FOUR), ("77 classes", MANY), ("60/25/10/5", SKEWED))
]


def outcome(row, seed):
    """Whether the row's weakness was caught and named, or else any was claimed; whether it was sound; and the calls."""
    report, model = run(row.data, row.weakness, seed, **row.model)
    probes = {name: probe for name, probe in report.result.probes.items() if probe.verdict != "skipped"}
    if row.probe is None:
        weak = any(probe.verdict == "weak" for name, probe in probes.items() if name != REPEAT)
        return weak, all(probe.verdict == "sound" for probe in probes.values()), model.calls / 100
    probe = probes[row.probe]
    named = row.place in (None, *probe.weak_in) and row.harm in (None, *probe.weak_on)
    return probe.verdict == "weak" and named, probe.verdict == "sound", model.calls / 100


def main(runs, word):
    print("| 100 items | Runs | `weak` | `sound` | Requests an item, most |\n|---|---|---|---|---|")
    for row in (row for row in (*WEAK, *NOISY, *CLEAN) if word in row.name):
        weak, sound, calls = np.transpose([outcome(row, seed) for seed in range(runs)])
        print(f"| {row.name} | {runs} | {weak.mean():.1%} | {sound.mean():.1%} | {calls.max():.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500, "".join(sys.argv[2:3]))
