"""The time and memory of `jevoss import`, its report included, at two sizes of log, and with `--labels`.

python benchmarks/import_log.py [CALLS]
"""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from timing import timed

OPTIONS = ("billing", "delivery", "account", "other")
QUESTIONS = {"team": {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(OPTIONS)}}


def calls(count):
    """In the plain layout, all labelled, with one failure in a hundred."""
    rng = random.Random(0)
    for at in range(count):
        answer, p = rng.choice(OPTIONS), rng.randrange(31, 101, 3) / 100
        shares = {option: p if option == answer else round((1 - p) / 3, 2) for option in OPTIONS}
        reply = {
            "model": "jev-1.13.0",
            "answers": {"team": {"type": "choice", "choice": answer, "probabilities": shares}},
            "usage": {"input_tokens": 120, "output_tokens": 4},
        }
        yield {
            "id": f"call-{at}",
            "time": f"2026-09-{1 + 30 * at // count:02}T{at % 24:02}:{at % 60:02}:00Z",
            "request": {
                "state": f"Ticket {at}: I wrote last week and have had no reply since.",
                "questions": QUESTIONS,
            },
            "labels": {"team": answer if rng.random() < p else rng.choice(OPTIONS)},
        } | ({"response": reply} if at % 100 else {"error": "HTTP 529"})


def measure(count, labels_apart=False):
    options = ["--labels", "labels.csv"] if labels_apart else []
    with TemporaryDirectory() as folder:
        with Path(folder, "log.jsonl").open("wb") as log, Path(folder, "labels.csv").open("w") as labels:
            labels.write("id,label\n")
            for call in calls(count):
                if labels_apart:
                    labels.write(f"{call['id']},{call.pop('labels')['team']}\n")
                log.write(msgspec.json.encode(call) + b"\n")
        timing = timed(folder, [sys.executable, "-m", "jevoss", "import", "log.jsonl", *options])
    print(f"{count:,} calls{' with --labels' * labels_apart}: {timing}", flush=True)
    return timing


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    small, large = measure(size // 10), measure(size)
    print(f"Ten times the calls take {large.cpu / small.cpu:.1f} times the CPU time.")
    measure(size, labels_apart=True)
