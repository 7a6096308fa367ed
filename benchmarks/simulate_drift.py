"""How often `drift` is right, on traffic with a known truth.

Run: python -m benchmarks.simulate_drift [--runs N] [--seed N] [--only WORD] [--s1ops VENV] [--time CALLS]

With --s1ops, a virtual environment that has s1ops 0.1.0, its `drift` gets the same calls. It compares two windows, so
over periods it gets the first against each later one, and counts its worst status. --time times both commands.

"found" counts the runs that name the class which really changed. "coverage" is that of the worst kind of interval.
"""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tests.support.traffic import FOUR, Customers, between, log_lines, moved, over, window, write_log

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
        result = between(*windows) if len(windows) == 2 else over(windows)
        drifted.append(result.verdict == "drifted")
        found.append(any(change.label == "c0" for change in result.changes))
        for change in result.measures:
            if change.what in (row.truth or ()) and change.label in (None, "c0"):
                covered.append((change.what, change.estimate.low <= row.truth[change.what] <= change.estimate.high))
        if peer and run < peer_runs:
            paths = [write_records(folder / f"{at}.jsonl", calls) for at, calls in enumerate(windows)]
            print(json.dumps(paths), file=peer.stdin, flush=True)
            statuses.append(peer.stdout.readline().strip())
            assert statuses[-1], "s1ops failed"
    line = f"{row.name:<42}{runs:>6}{np.mean(drifted):>9.1%}"
    line += f"{np.mean(found):>8.1%}" if row.name.startswith("20%") else f"{'':>8}"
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
            if options.only in row.name:
                runs, peer_runs = (max(round(count * row.weight), 1) for count in (options.runs, options.peer_runs))
                simulate((options.seed, number), row, runs, peer, peer_runs, Path(folder))
        if peer:
            peer.communicate()


if __name__ == "__main__":
    main()
