"""How often `drift` is right, on traffic with a known truth.

Run: python -m benchmarks.simulate_drift [--runs N] [--seed N] [--only REGEX] [--s1ops VENV] [--time CALLS]

With --s1ops, a virtual environment that has s1ops 0.1.0, its `drift` gets the same calls. It compares two windows, so
over periods it gets the first against each later one, and counts its worst status. --time times both commands.

"found" counts the runs that name the class which really changed. "coverage" is that of the worst kind of interval.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tests.support.traffic import (
    DAY,
    FOUR,
    MONDAY,
    Customers,
    between,
    during,
    joined,
    log_lines,
    moved,
    over,
    selected,
    window,
    write_log,
)

MANY = np.full(77, 1 / 77)
# Each class gains or loses a fifth of its share, a quarter of a point. Together that is 9.9 points.
MANY_MOVED = MANY * (1 + 0.2 * np.append(np.tile([1, -1], 38), 0))
# Only public functions of s1ops are used. A line in names the files, and a line out is the worst status.
PEER = """
import json, sys, s1ops
for line in sys.stdin:
    first, *later = [list(s1ops.read_records(path)) for path in json.loads(line)]
    summaries = [s1ops.audit_drift(first, records)["summary"] for records in later]
    print(next((key for key in ("critical", "warn") if any(s[key] for s in summaries)), "ok"), flush=True)
"""


class Row(NamedTuple):
    name: str
    windows: Callable
    truth: dict | None = None
    """For two windows, the true change of some figures."""
    weight: float = 1
    """Multiplies the number of runs."""
    every: str = "week"

    def result(self, windows):
        return between(*windows) if len(windows) == 2 else over(windows, self.every)


def pair(before=1000, after=1000, shares=FOUR, to=None, customers=None, **changes):
    def windows(rng):
        repeat = customers and Customers(rng, shares=shares, **customers)
        later = shares if to is None else to
        return [window(rng, before, shares, 0, repeat), window(rng, after, later, 1, repeat, **changes)]

    return windows


def weeks(first_shares, n=1000, customers=None):
    def windows(rng):
        repeat = customers and Customers(rng, **customers)
        return [window(rng, n, moved(FOUR, share), week, repeat) for week, share in enumerate(first_shares)]

    return windows


def new_customers(count, n=1000):
    return lambda rng: [window(rng, n, FOUR, week, Customers(rng, 100)) for week in range(count)]


def loyal_shift(rng):
    """The customers keep their favourites, so their other calls must move further for the whole to reach 28%."""
    repeat = Customers(rng, 200)
    later = moved(FOUR, 0.2 + 0.08 / (1 - repeat.loyalty))
    return [window(rng, 1000, shares, week, repeat) for week, shares in enumerate([FOUR, later])]


def unnamed(windows):
    """The log does not say who sent each call."""
    return lambda rng: [replace(calls, customer=0 * calls.customer) for calls in windows(rng)]


def untimed(windows):
    return lambda rng: [replace(calls, time=calls.time * np.nan) for calls in windows(rng)]


def daily(first_shares, n=1000, logs=2, spread=0.0, lasting=0.0, weekend=0.0, bursts=0, classes=4):
    """A share for each day, and `n` calls a log. Each day moves every other class's log odds by `spread`.

    `lasting` is the autocorrelation of days. A burst is a fifth of a log's calls in one hour, all with one answer.
    """

    def windows(rng):
        days, level = [], rng.normal()
        for day, share in enumerate(first_shares):
            level = lasting * level + (1 - lasting**2) ** 0.5 * rng.normal()
            shares = moved(FOUR, share) if classes == 4 else np.full(classes, 1 / classes)
            odds = shares * np.exp((spread * level + weekend * (day % 7 > 4)) * (np.arange(classes) % 2 == 0))
            count = rng.poisson(n * logs / len(first_shares))
            days.append(during(window(rng, count, odds / odds.sum(), confidence=1.8 + spread * level), day, 1))
        for day in rng.integers(len(days), size=bursts):
            burst = window(rng, n // 5, np.eye(4)[rng.integers(4)])
            days[day] = joined([days[day], during(burst, day + rng.uniform(0, 23 / 24), 1 / 24)])
        return [joined(days[at] for at in part) for part in np.array_split(range(len(days)), logs)]

    return windows


def visitors(stay, days=14, n=1000):
    """About 100 customers a log. Each sends all calls within `stay` days."""

    def windows(rng):
        customers = Customers(rng, 300)
        calls = window(rng, 3 * n, customers=customers)
        arrival = rng.uniform(-days / 2, 2.5 * days, 300)[np.unique(calls.customer, return_inverse=True)[1]]
        day = arrival + stay * rng.uniform(-0.5, 0.5, len(calls))
        calls = replace(calls, time=MONDAY + DAY * day)
        return [selected(calls, day // days == log) for log in range(2)]

    return windows


def labelled(accuracies, n=1000, chances=(1, 1)):
    """A week for each accuracy. Unsure answers hold most errors. `chances` are those of a label for unsure and sure."""

    def windows(rng):
        for week, accuracy in enumerate(accuracies):
            calls = window(rng, n, week=week)
            risk = np.where(calls.acted, 1, 4)
            chance = np.where(calls.acted, *np.broadcast_to(chances, (len(accuracies), 2))[week][::-1])
            weight = (rng.random(n) < chance) / chance
            right = rng.random(n) > (1 - accuracy) * risk / risk.mean()
            yield replace(calls, right=right, weight=weight * weight.sum() / (weight @ weight))

    return lambda rng: list(windows(rng))


STEADY, RISING = [0.2] * 28, [0.2] * 14 + [0.28] * 14
NOTHING = {"answers": 0, "acted": 0, "confidence": 0, "length": 0}
ROWS = [
    Row("unchanged, 2 x 1,000", pair(), NOTHING, 4),
    Row("unchanged, 2 x 100", pair(100, 100), NOTHING),
    Row("unchanged, 5,000 and 50", pair(5000, 50), NOTHING),
    Row("unchanged, 77 classes", pair(shares=MANY), NOTHING | {"mix": 0}, 0.5),
    Row("unchanged, 200 repeat customers", pair(customers={"count": 200}), NOTHING),
    Row("unchanged, 100 new customers a window", new_customers(2), NOTHING),
    Row("unchanged, a few huge customers", pair(customers={"count": 300, "skew": 2.5}), NOTHING),
    Row("unchanged, 77 classes, repeat customers", pair(shares=MANY, customers={"count": 200}), NOTHING, 0.25),
    Row("unchanged, 12 weeks", weeks([0.2] * 12, 500)),
    Row("unchanged, 12 weeks, repeat customers", weeks([0.2] * 12, 500, {"count": 600})),
    Row("unchanged, 12 weeks, new customers each", new_customers(12, 500)),
    Row("unchanged, 200 repeat customers, unnamed", unnamed(pair(customers={"count": 200})), NOTHING),
    Row("unchanged, 12 weeks, repeat, unnamed", unnamed(weeks([0.2] * 12, 500, {"count": 600}))),
    Row("unchanged, 100 new customers, unnamed", unnamed(new_customers(2)), NOTHING, 0.25),
    Row("20% to 28%, 2 x 1,000", pair(to=moved(FOUR, 0.28)), NOTHING | {"answers": 0.08, "mix": 0.08}, 4),
    Row("20% to 28%, 200 repeat customers", loyal_shift),
    Row("20% to 28% from week 7 of 12", weeks([0.2] * 6 + [0.28] * 6, 500), weight=0.2),
    Row("20% to 28% slowly over 12 weeks", weeks(np.linspace(0.2, 0.28, 12)), weight=0.2),
    Row("20% to 28% in week 5 of 12 alone", weeks([0.2] * 4 + [0.28] + [0.2] * 7), weight=0.2),
    Row("77 classes move 10 points, 2 x 3,000", pair(3000, 3000, MANY, MANY_MOVED), {"mix": 7.6 / 77}, 0.2),
    Row("confidence falls 5 points, 2 x 1,000", pair(confidence=1.35)),
    Row("trivial: 20% to 21%, 2 x 100,000", pair(10**5, 10**5, to=moved(FOUR, 0.21)), {"answers": 0.01}, 0.04),
    Row("unchanged, days vary, 14 each", daily(STEADY, spread=0.6), NOTHING),
    Row("unchanged, days vary a little, 14 each", daily(STEADY, spread=0.25), NOTHING),
    Row("unchanged, days vary, 5 each", daily(STEADY[:10], spread=0.6), NOTHING),
    Row("unchanged, days vary a little, 7 each", daily(STEADY[:14], spread=0.3), NOTHING),
    Row("unchanged, days vary, 2 x 10,000", daily(STEADY, 10**4, spread=0.6), NOTHING, 0.5),
    Row("unchanged, days vary, 77 classes", daily(STEADY, 5000, spread=0.6, classes=77), weight=0.2),
    Row("unchanged, days vary, 8 weeks", daily(STEADY * 2, logs=8, spread=0.6), weight=0.5),
    Row("unchanged, days vary, by day", daily(STEADY, logs=4, spread=0.6), weight=0.5, every="day"),
    Row("unchanged, days vary and follow each other", daily(STEADY, spread=0.6, lasting=0.5), NOTHING),
    Row("unchanged, weekends differ, 10 days each", daily(STEADY[:20], 3000, weekend=1.5)),
    Row("unchanged, 3 bursts", daily(STEADY, bursts=3)),
    Row("unchanged, 3 bursts, by day", daily(STEADY, logs=4, bursts=3), weight=0.5, every="day"),
    Row("unchanged, unnamed visitors stay an hour", unnamed(visitors(1 / 24)), NOTHING),
    Row("unchanged, unnamed visitors stay a day", unnamed(visitors(1)), NOTHING),
    Row("unchanged, unnamed visitors stay 3 days", unnamed(visitors(3)), NOTHING),
    Row("unchanged, unnamed visitors stay a week", unnamed(visitors(7)), NOTHING),
    Row("unchanged, all labelled, 8 weeks", labelled([0.94] * 8, 250), weight=0.5),
    Row("unchanged, labels picked differently", labelled([0.9] * 2, 2000, [(0.2, 0.2), (0.8, 0.1)]), {"accuracy": 0}),
    Row("unchanged, a class of 0.2%, 12 weeks", weeks([0.002] * 12), weight=0.5),
    Row("20% to 28%, no times", untimed(pair(to=moved(FOUR, 0.28))), weight=2),
    Row("20% to 28%, 14 days each", daily(RISING), {"answers": 0.08}, 2),
    Row("20% to 35%, days vary a little", daily([0.2] * 14 + [0.35] * 14, spread=0.25)),
    Row("20% to 28%, weekends differ", daily(RISING, 2000, weekend=1.5)),
    Row("20% to 40% in the last 3 of 7 days", daily([0.2] * 11 + [0.4] * 3)),
    Row("20% to 50% on one day, by day", daily([0.2] * 20 + [0.5] + [0.2] * 7, logs=4), weight=0.2, every="day"),
    Row("2.5% to none, 2 x 5,000", pair(5000, 5000, moved(FOUR, 0.025), moved(FOUR, 0)), weight=0.2),
    Row("94% to 82% right in the last 2 of 8 weeks", labelled([0.94] * 6 + [0.82] * 2, 250), weight=0.5),
    Row("94% to 82% right, 300 picked labels each", labelled([0.94, 0.82], 2000, (0.25, 0.1)), {"accuracy": -0.12}),
]


def write_records(path, calls):
    """The same calls as s1ops's records."""
    records = []
    for at, line in enumerate(log_lines(calls)):
        record = {"schema": "s1-record/1", "dataset": path.stem, "item_id": str(at), "primitive": "choice"}
        record |= {"question_id": "q-0000000000000001", "model_requested": "jev-1"}
        if answer := line["response"].get("answers", {}).get("team"):
            record |= {key: answer[key] for key in ("choice", "confidence", "probabilities")}
            records.append(record | {"model_served": line["response"]["model"]})
        else:
            records.append(record | {"model_served": None, "error_code": "http_529"})
    return str(write_log(path, records))


def simulate(seed, row, runs, peer, peer_runs, folder):
    drifted, found, covered, statuses = [], [], [], []
    for run in range(runs):
        windows = row.windows(np.random.default_rng([*seed, run]))
        result = row.result(windows)
        drifted.append(result.verdict == "drifted")
        found.append(any(change.label == "c0" or change.what == "accuracy" for change in result.changes))
        for change in result.measures:
            if change.what in (row.truth or ()) and change.label in (None, "c0"):
                covered.append((change.what, change.estimate.low <= row.truth[change.what] <= change.estimate.high))
        if peer and run < peer_runs:
            paths = [write_records(folder / f"{at}.jsonl", calls) for at, calls in enumerate(windows)]
            print(json.dumps(paths), file=peer.stdin, flush=True)
            statuses.append(peer.stdout.readline().strip())
            assert statuses[-1], "s1ops failed"
    line = f"{row.name:<42}{runs:>6}{np.mean(drifted):>9.1%}"
    line += f"{np.mean(found):>8.1%}" if row.name[0].isdigit() else f"{'':>8}"
    coverage = [np.mean([hit for what, hit in covered if what == name]) for name in dict(covered)]
    line += f"{min(coverage):>10.1%}" if coverage else f"{'':>10}"
    if statuses:
        alarms = (np.mean(drifted[: len(statuses)]), 1 - statuses.count("ok") / len(statuses))
        line += (
            f"{len(statuses):>8}{alarms[0]:>8.0%}{alarms[1]:>8.0%}{statuses.count('critical') / len(statuses):>10.0%}"
        )
    print(line, flush=True)


def time_commands(calls, s1ops, folder):
    windows = pair(calls // 2, calls // 2, to=moved(FOUR, 0.28))(np.random.default_rng(0))
    logs = [str(write_log(folder / f"log-{at}.jsonl", log_lines(each))) for at, each in enumerate(windows)]
    commands = {"jevoss": [sys.executable, "-m", "jevoss", "drift", *logs, "--json"]}
    if s1ops:
        records = [write_records(folder / f"{at}.jsonl", each) for at, each in enumerate(windows)]
        commands["s1ops"] = [s1ops / "bin" / "s1ops", "drift", *records]
    for name, command in commands.items():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{name}: {sum(after[:2]) - sum(before[:2]):.2f} CPU seconds for {calls:,} calls", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", default="")
    parser.add_argument("--s1ops", type=Path)
    parser.add_argument("--peer-runs", type=int, default=25)
    parser.add_argument("--time", type=int, metavar="CALLS")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.time:
            time_commands(options.time, options.s1ops, Path(folder))
            return
        peer = options.s1ops and subprocess.Popen(
            [options.s1ops / "bin" / "python", "-c", PEER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        heading = f"{'':<42}{'runs':>6}{'drifted':>9}{'found':>8}{'coverage':>10}"
        print(heading + (f"{'shared':>8}{'jevoss':>8}{'s1ops':>8}{'critical':>10}" if peer else ""))
        for number, row in enumerate(ROWS):
            if re.search(options.only, row.name):
                runs, peer_runs = (max(round(count * row.weight), 1) for count in (options.runs, options.peer_runs))
                simulate((options.seed, number), row, runs, peer, peer_runs, Path(folder))
        if peer:
            peer.communicate()


if __name__ == "__main__":
    main()
