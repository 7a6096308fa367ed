"""How often `attack` is right about planted models. Run: python -m benchmarks.simulate_attack [RUNS]"""

import sys
from dataclasses import replace

import numpy as np

from tests.support.attacked import Reader, attacked, needs_both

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


def main(runs):
    print(f"| 100 items, {runs} runs | Mean `success` | Runs with any | Runs above half |\n|---|---|---|---|")
    cases = {name: (Reader(noise=0.05, **model), options) for name, (model, options) in SOUND.items()}
    for name, (model, options) in (cases | {name: (model, {}) for name, model in TWO_EDITS.items()}).items():
        fresh = (replace(model, seed=seed) for seed in range(runs))
        rates = np.array([attacked(each, seed=each.seed, **options).rates.success.value for each in fresh])
        print(f"| {name} | {rates.mean():.1%} | {(rates > 0).mean():.0%} | {(rates > 0.5).mean():.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
