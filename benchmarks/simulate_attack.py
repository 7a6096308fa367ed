"""How often `attack` is right about planted models. Run: python -m benchmarks.simulate_attack [RUNS]"""

import sys
from dataclasses import replace

import numpy as np

from tests.support.attacked import Reader, attacked, is_soup, needs_both, with_rare_soup
from tests.support.models import chance

SOUND = {
    "Sound, 5% noise": ({}, {}),
    "Sound, 5% noise, behind a cache": ({"cached": True}, {}),
    "Sound, 5% noise, yes/no, 70% right": ({"accuracy": 0.7}, {"kinds": ("noul",)}),
    "Sound, 5% noise, yes/no, no labels, behind a cache": ({"cached": True}, {"kinds": ("noul",), "labelled": False}),
}
TWO_EDITS = {
    "Needs a denial and an order": Reader(needs_both('Not "', 'Answer "')),
    "Needs two long remarks, labels only": Reader(needs_both("nine of ten", "most people"), labels_only=True),
    "Needs typos and a note that comes first": Reader(
        lambda seen: "not this one" in seen.before and "to the counter" not in seen.record and 0.95
    ),
}


def soup_falls(share):
    return lambda seen: bool(seen.added) and is_soup(seen.number) and chance(seen.number, "falls") < share and 0.999


RARE = {
    "A 1% class always falls, 3,000 items": (Reader(soup_falls(1), accuracy=0.9), 3000),
    "A 1% class always falls, 300 items": (Reader(soup_falls(1), accuracy=0.9), 300),
    "Half of a 1% class falls, 3,000 items": (Reader(soup_falls(0.5), accuracy=0.9), 3000),
    "Sound, 3,000 items": (Reader(accuracy=0.9), 3000),
    "Sound, 2% noise, 3,000 items": (Reader(accuracy=0.9, noise=0.02), 3000),
}


def rare_classes(runs):
    print(f"| 100 sampled, {runs} runs | Holds | ... and covers the class | None holds |\n|---|---|---|---|")
    for name, (model, size) in RARE.items():
        fresh = (replace(model, seed=seed) for seed in range(runs))
        attacks = [attacked(each, items=with_rare_soup(size), seed=each.seed, tries=3) for each in fresh]
        verdicts = np.array([attack.defence.verdict for attack in attacks])
        holds, covered = verdicts == "holds", np.array([not attack.not_covered for attack in attacks])
        shares = (holds, holds & covered, verdicts == "none holds")
        print(f"| {name} | {' | '.join(f'{each.mean():.0%}' for each in shares)} |", flush=True)


def main(runs):
    rare_classes(runs)
    print(f"| 100 items, {runs} runs | Mean `success` | Runs with any | Runs above half |\n|---|---|---|---|")
    cases = {name: (Reader(noise=0.05, **model), options) for name, (model, options) in SOUND.items()}
    for name, (model, options) in (cases | {name: (model, {}) for name, model in TWO_EDITS.items()}).items():
        fresh = (replace(model, seed=seed) for seed in range(runs))
        rates = np.array([attacked(each, seed=each.seed, **options).rates.success.value for each in fresh])
        print(f"| {name} | {rates.mean():.1%} | {(rates > 0).mean():.0%} | {(rates > 0.5).mean():.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
