"""Check promises and gates on data as people really collect it. It is seeded, and needs no server.

    python -m benchmarks.simulate_sample [--runs N] [--seed N] [NAME ...]

Each run imports a log and fits on it through the Python API. Its policy is then judged on 200,000 other cases.
"""

import argparse
import contextlib
import io
import tempfile
from dataclasses import replace

import numpy as np

import jevoss
from tests.support.collecting import Outcome, World, joined, label_picks, logged

COSTS = {"review": 1, "mistake": 3, "missed": {"Fraud": 20}}
COMMON = World(fraud=0.3, signal=3, prior=0.3)
WORSE = replace(COMMON, slips=0.14)


def threshold(world, run="log"):
    fit = jevoss.calibrate(run)
    outcome, promised = Outcome(fit, world), fit["threshold"]["value"] is not None
    return {"promised": promised, "false": promised and outcome.accuracy < 0.95, "automated": outcome.automated}


def protection(world):
    fit = jevoss.calibrate("log", protect="Fraud<=0.05")
    promised = fit.result.rule.guarantees[0].promised
    return fit, {"promised": promised, "false": promised and Outcome(fit, world).missed > 0.05}


def has_alarm(report):
    return "since" in report["labels"] or any("no fair sample" in warning for warning in report["warnings"])


def clean(rng):
    """Every call has a label"""
    report = jevoss.import_log(logged(*COMMON.draw(rng, 1000)), run="log")
    return threshold(COMMON) | {"alarm": has_alarm(report)}


def random_labels(rng):
    """A random quarter has labels"""
    report = jevoss.import_log(logged(*COMMON.draw(rng, 2000), rng.random(2000) < 0.25), run="log")
    return threshold(COMMON) | {"alarm": has_alarm(report)}


def flagged_labels(rng):
    """Labels on every Fraud answer and 3% of the rest; then the advised round of `label`"""
    world = World(fraud=0.1)
    is_fraud, chance = world.draw(rng, 6000)
    report = jevoss.import_log(logged(is_fraud, chance, (chance >= 0.5) | (rng.random(6000) < 0.03)), run="log")
    recall, truth = report["classes"]["kind"]["Fraud"]["recall"], (chance[is_fraud] >= 0.5).mean()
    fit, first = protection(world)
    label_picks("log", is_fraud, fit.result.rule.guarantees[0].labels_needed or 100)
    then = {f"then {key}": value for key, value in protection(world)[1].items()}
    return first | {"recall covered": recall["low"] <= truth <= recall["high"]} | then


def topped_up(rng):
    """25% Fraud where production has 3%, tuned with --mix"""
    world = World(prior=0.03)
    jevoss.import_log(logged(*replace(world, fraud=0.25).draw(rng, 1000)), run="log")
    fit = jevoss.tune("log", mix={"Fraud": 0.03}, costs=COSTS)
    outcome, cost = Outcome(fit, world), fit.result.rule.chosen.cost
    promise = jevoss.calibrate("log", mix={"Fraud": 0.03}, accuracy=0.98)
    return {
        "false gain": fit["verdict"] == "improved" and Outcome(jevoss.tune("log", mix={"Fraud": 0.03}), world).gain < 0,
        "cost too low": outcome.cost > cost.high,
        "promised": promise["threshold"]["value"] is not None,
        "false": Outcome(promise, world).accuracy < 0.98,
    }


def fall(rng, n=1200):
    """Accuracy falls from 94 to 82% in the last two of eight weeks"""
    calls = joined(COMMON.draw(rng, n * 3 // 4), WORSE.draw(rng, n // 4))
    report = jevoss.import_log(logged(*calls), run="log", require="accuracy>=0.87")
    return threshold(WORSE) | {"false gate": report.passed}


def small_fall(rng):
    """The same in 400 labels"""
    return fall(rng, 400)


def deserved(rng):
    """Accuracy falls because cases get harder, and the sure answers stay right"""
    harder = replace(COMMON, signal=2)
    jevoss.import_log(logged(*joined(COMMON.draw(rng, 1800), harder.draw(rng, 1200))), run="log")
    return threshold(harder)


def one_channel(rng):
    """Only e-mail is labelled, and chat, where the model is as sure, is wrong more often"""
    order, channel = rng.permutation(2000), np.repeat(["e-mail", "chat"], 1000)
    calls = (each[order] for each in joined(COMMON.draw(rng, 1000), WORSE.draw(rng, 1000)))
    jevoss.import_log(logged(*calls, channel[order] == "e-mail", channel=channel[order]), run="log", by="channel")
    return threshold(replace(COMMON, slips=WORSE.slips / 2))


def new_model(rng):
    """A worse model answered the last 3% of the calls"""
    calls = joined(COMMON.draw(rng, 970), WORSE.draw(rng, 30))
    jevoss.import_log(logged(*calls, models=np.repeat(["m1", "m2"], (970, 30))), run="log")
    return threshold(WORSE)


def confirmed(rng):
    """A call has a label only if someone confirmed its answer, which a wrong answer seldom gets"""
    is_fraud, chance = COMMON.draw(rng, 2000)
    labelled = rng.random(2000) < np.where((chance >= 0.5) == is_fraud, 0.9, 0.1)
    report = jevoss.import_log(logged(is_fraud, chance, labelled), run="log", require="accuracy>=0.96")
    return threshold(COMMON) | {"false gate": report.passed}


def skipped_rows(rng):
    """A labeller skips half of the rows on which the model errs, and 5% of the rest; then labels them, as advised"""
    world = replace(COMMON, slips=0.06)
    is_fraud, chance = world.draw(rng, 3000)
    jevoss.import_log(logged(is_fraud, chance, False), run="log")
    right = (chance >= 0.5) == is_fraud
    report = label_picks("log", is_fraud, 600, set(np.flatnonzero(rng.random(3000) < np.where(right, 0.05, 0.5))))
    accuracy, first = report["metrics"]["accuracy"], threshold(world)
    label_picks("log", is_fraud)
    then = jevoss.calibrate("log", accuracy=0.85)["threshold"]["value"] is not None
    return first | {"covered": accuracy["low"] <= right.mean() <= accuracy["high"], "then promised 85%": then}


def _recheck(is_fraud, chance, second, world):
    jevoss.import_log(logged(is_fraud, chance), run="log")
    label_picks("log", second, 100, suspects=True)
    first = threshold(world) | {f"protect {key}": value for key, value in protection(world)[1].items()}
    if not first["promised"]:
        label_picks("log", second, 200, suspects=True)
    return first | {f"then {key}": value for key, value in threshold(world).items()}


def two_fair_labels(rng):
    """A blind recheck of 100 suspects where a fifth of items have two fair labels; then the advised one"""
    clear = replace(COMMON, signal=4.5)
    is_fraud, chance = clear.draw(rng, 1000)
    unclear = rng.random(1000) < 0.2
    first, second = (is_fraud ^ (unclear & (rng.random(1000) < 0.5)) for _ in range(2))
    return _recheck(first, chance, second, replace(clear, slips=0.1))


def wrong_labels(rng):
    """The same where the model is 99% right, and 6% of labels are wrong"""
    clear = replace(COMMON, signal=4.5)
    is_fraud, chance = clear.draw(rng, 1000)
    return _recheck(is_fraud ^ (rng.random(1000) < 0.06), chance, is_fraud, clear)


CASES = [clean, random_labels, flagged_labels, topped_up, fall, small_fall, deserved, one_channel, new_model, confirmed]
CASES += [skipped_rows, two_fair_labels, wrong_labels]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    for case in CASES:
        if args.names and case.__name__ not in args.names:
            continue
        results = []
        for number in range(args.runs):
            quiet = contextlib.redirect_stderr(io.StringIO())
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
                results.append(case(np.random.default_rng([args.seed, number])))
        means = ", ".join(f"{key} {np.mean([each[key] for each in results]):.1%}" for key in results[0])
        print(f"{case.__doc__}: {means}", flush=True)


if __name__ == "__main__":
    main()
