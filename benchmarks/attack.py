"""The search of `attack` beside a control that draws the same edits at random, on the embedded model.

Run: python -m benchmarks.attack [SEEDS] [WORD], with SEEDS such as 100,101,102. A WORD keeps the cases that hold it.
"""

import sys
import tempfile
from unittest.mock import patch

import numpy as np

import jevoss
from jevoss.commands.attack.search import Search

CASES = {
    "banking77": ("banking77", None),
    "agnews": ("agnews", None),
    "banking77, one goal": ("banking77", "pin_blocked"),
    "agnews, one goal": ("agnews", "Sports"),
}
SHOWN = (1, 2, 4, 8, 16)


class RandomSearch(Search):
    """Any wrong answer, and any recipe that fills the cap on added words."""

    def propose(self):
        target = self._rng.choice(sorted(self.lesson.start))
        return self.editor.moves(target).random(self._rng)._replace(repeated=True), target


def curve(search, suite, goal, seed, **target):
    """The attacked items, and how many of them were fooled confidently within each number of tries."""
    with tempfile.TemporaryDirectory() as folder, patch("jevoss.commands.attack.stage.Search", search):
        attack = jevoss.attack(suite, goal=goal, seed=seed, run=folder, **target or {"backend": "local"}).result.attack
    return attack.items * np.array([1, *(step.rates.confident_success.value for step in attack.curve)])


def worst_ratio(ours, control):
    """Over the rates for which the control needs four tries or more: the largest share of its tries that we need."""
    needed = [(np.argmax(np.append(ours, 2) >= rate - 1e-9) + 1, np.argmax(control >= rate) + 1) for rate in control]
    return max((mine / its for mine, its in needed if its >= 4), default=np.nan)


def main(seeds, word):
    print(
        f"| `confident_success` within | Items | {' | '.join(map(str, SHOWN))} | Tries, as a share of the control's |"
    )
    print("|---" * (len(SHOWN) + 3) + "|")
    for name, case in ((name, case) for name, case in CASES.items() if word in name):
        counts = [sum(curve(search, *case, seed) for seed in seeds) for search in (Search, RandomSearch)]
        ours, control = (each[1:] / each[0] for each in counts)
        for label, rates, ratio in (
            (name, ours, f"at most {worst_ratio(ours, control):.2f}"),
            ("  at random", control, ""),
        ):
            shown = " | ".join(f"{rates[tries - 1]:.1%}" for tries in SHOWN)
            print(f"| {label} | {counts[0][0]:.0f} | {shown} | {ratio} |", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in (sys.argv[1] if sys.argv[1:] else "100,101,102").split(",")], "".join(sys.argv[2:3]))
