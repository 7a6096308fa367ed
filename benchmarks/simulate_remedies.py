"""Whether a remedy's threshold does what it claims, against simulated models whose truth is known.

    python -m benchmarks.simulate_remedies [RUNS]

Each run is a whole probe of 100 items with 3% noise. Under the probe, an answer's probability is spread evenly over a
known range, so the share that any threshold lets through is known too.
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np

import jevoss
from tests.support.models import CHOICE, Model, chance, item_number, make_items, variant_kind, wire

LOWEST, HIGHEST = 0.6, 0.95


def trial(share: float, seed: int) -> tuple[float, float, bool] | None:
    """The claimed and the true share of bad answers that pass, and whether the interval holds the truth."""
    weak = Model(noise=0.03, weak={"distractors": share}, seed=seed)

    async def model(request: dict) -> dict:
        label, draw = weak(request)["answers"]["q0"]["choice"], chance(seed, item_number(request), "probability")
        p = LOWEST + (HIGHEST - LOWEST) * draw if variant_kind(request) else 1 - 0.3 * draw**3
        return {"answers": {"q0": wire(CHOICE, label, p)}}

    with TemporaryDirectory() as folder:
        report = jevoss.probe(make_items(100), model, probes="distractors", seed=seed, run=folder, workers=1)
    remedy = report["probes"]["distractors"].get("remedy", {})
    if remedy.get("kind") != "threshold":
        return None
    claim, truth = remedy["pass_rate"], max((HIGHEST - remedy["threshold"]) / (HIGHEST - LOWEST), 0)
    return claim["value"], truth, claim["low"] - 1e-9 <= truth <= claim["high"]


def simulate(share: float, runs: int) -> tuple[float, ...]:
    """The share of runs that advise a threshold, and the means of `trial` over those."""
    advised = [outcome for seed in range(runs) if (outcome := trial(share, seed))]
    return len(advised) / runs, *np.mean(advised, axis=0).tolist()


if __name__ == "__main__":
    print("Weak on  advised  claimed  true  covered")
    for share in (0.15, 0.4):
        outcomes = simulate(share, int(sys.argv[1]) if len(sys.argv) > 1 else 500)
        print(f"{share:7.0%}", *(f"{value:7.1%}" for value in outcomes))
