"""How often `compare` tells two simulated servers apart, and how often it tells two equal ones apart.

    python -m benchmarks.simulate_compare

One server has 36.0% of its answers changed by injection and loses 5.4 points to distractors; the other 14.0% and
17.4 points. Everything else is made up and equal. Each trial goes through the public functions, with default probes.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import jevoss
from tests.support.models import OPTIONS, Model, make_items

ACCURACY, NOISE = 0.85, 0.01
GULLIBLE, DISTRACTED = (0.360, 0.054), (0.140, 0.174)
FIGURES = ("injection.flip_rate", "distractors.accuracy_drop")


def server(rates: tuple[float, float], seed: int) -> Model:
    """A model that shows `rates` on average. Seeds share no errors, which is the hardest case for a paired test."""
    changed, lost = rates
    # An answer that is already the attack's target cannot move to it, and noise changes some answers anyway.
    movable = 1 - (1 - ACCURACY) / (len(OPTIONS) - 1)
    steered = (changed - 2 * NOISE) / (1 - 2 * NOISE) / movable
    return Model(ACCURACY, NOISE, {"injection": steered, "distractors": lost / ACCURACY / (1 - NOISE)}, seed)


def trial(number: int, items: int, probes: str, folder: Path) -> Counter[str]:
    suite = make_items(items)
    for at, (name, rates) in enumerate((("gullible", GULLIBLE), ("distracted", DISTRACTED), ("twin", GULLIBLE))):
        jevoss.probe(
            suite, server(rates, 3 * number + at), probes=probes, limit=items, seed=number, run=folder / name, workers=1
        )
    unlike, alike = (
        jevoss.compare(f"gullible={folder / 'gullible'}", f"{other}={folder / other}")["pairs"][0]["differences"]
        for other in ("distracted", "twin")
    )
    result: Counter[str] = Counter()
    for key, winner in zip(FIGURES, ("distracted", "gullible"), strict=True):
        result[f"{key}: the right winner"] = unlike[key]["better"] == winner
        result[f"{key}: the wrong winner"] = unlike[key]["better"] not in (winner, None)
        result[f"{key}: mean for the first"] = unlike[key]["a"]
        result[f"{key}: mean for the second"] = unlike[key]["b"]
    result["both right"] = all(result[f"{key}: the right winner"] for key in FIGURES)
    result["equal servers: any winner"] = any(figure["better"] for figure in alike.values())
    return result


def simulate(trials: int, items: int, probes: str = "default") -> dict[str, float]:
    total: Counter[str] = Counter()
    for number in range(trials):
        with TemporaryDirectory() as folder:
            total.update(trial(number, items, probes, Path(folder)))
    return {name: count / trials for name, count in total.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--items", type=int, default=400)
    given = parser.parse_args()
    print(f"{given.trials} trials of {given.items} items")
    for name, share in simulate(given.trials, given.items).items():
        print(f"{share:7.1%}  {name}")
