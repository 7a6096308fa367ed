"""`tune` beside DSPy's ReAnchor, with the same labels and probabilities, scored on 1,000 other items.

Run with the `local` and `suites` extras: python -m benchmarks.tune [SUITE ...] [--seeds 100,101] [--target TARGET]
ReAnchor gets an environment of its own, and a loopback server that replays the model's answers.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import jevoss
from benchmarks.tools import installed, scratch
from jevoss import tune
from jevoss.data.items import Source
from jevoss.data.load import load_suite
from jevoss.embedder import Embedder
from jevoss.runs.log import Run
from tests.support.server import serving

LABELS = {"banking77": 770, "sms-spam": 300, "agnews": 300, "sst5": 300}
PEER = Path(__file__).with_name("tune_reanchor.py")


def cache_embeddings():
    """The embedded model gives a text the same vector every time, so this changes no answer."""
    embed, vectors = Embedder.embed, {}
    Embedder.embed = lambda self, text: vectors.get(text) or vectors.setdefault(text, embed(self, text))


def accuracy(report):
    return report["metrics"]["accuracy"]["value"]


def reanchor(folder, labelled, unseen, seconds):
    """Its accuracy on the unseen items, and the CPU seconds that its fit took."""
    runs = [Run(report["run"]) for report in (labelled, unseen)]
    replies = {run.items[r.item].state: json.loads(bytes(r.reply)) for run in runs for _, r in run.records()}
    ((name, question),) = runs[0].items[0].questions.items()
    sets = [[(item.state, item.gold[name].label) for item in run.items] for run in runs]
    (folder / "job.json").write_text(json.dumps([question, *sets]), encoding="utf-8")

    def replay(request):
        reply = replies[request["state"]["inputs"]["text"]]
        return reply | {"answers": dict.fromkeys(request["questions"], reply["answers"][name])}

    python = installed("dspy", "dspy==3.5.1") / "python"
    with serving(replay) as url:
        try:
            done = subprocess.run([python, PEER, url], cwd=folder, stdout=subprocess.PIPE, check=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return np.nan, np.nan
    return json.loads(done.stdout.splitlines()[-1])


def one_seed(name, seed, options, folder):
    count = options.labels or LABELS[name]
    whole = load_suite(Source(name), limit=count + options.unseen + 200, seed=seed)
    labelled = replace_items(whole, whole.items[:count])
    seen = {item.state for item in labelled.items}
    unseen = replace_items(whole, [item for item in whole.items if item.state not in seen][: options.unseen])

    def evaluate(suite, run, policy=None):
        return jevoss.evaluate(suite, options.target, run=folder / run, policy=policy and policy.data)

    saved, today = evaluate(labelled, "labelled"), evaluate(unseen, "today")
    began = time.process_time()
    corrected = tune(saved)
    seconds = time.process_time() - began
    tuned = tune(labelled, options.target, seed=seed, probes=["none"], run=folder / "tune")
    peer = reanchor(folder, saved, today, options.peer_seconds) if options.peer_seconds else (np.nan, np.nan)
    after = accuracy(evaluate(unseen, "tuned", tuned))
    claim = tuned["held_out"]["after"]["accuracy"]
    print(f"  {name}, seed {seed}: {after:.1%}, claimed {claim}, {tuned['by_question']}, ReAnchor {peer}", flush=True)
    figures = (accuracy(today), peer[0], accuracy(evaluate(unseen, "corrected", corrected)), after, claim["value"])
    return *figures, tuned["requests"] / count, seconds, peer[1]


def replace_items(suite, items):
    return type(suite)(replace(suite.about, size=len(items)), items, None)


def recorded_jev(path, seeds):
    """The change in accuracy on half of the recorded answers, from tuning on the other half."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    question = {"q": {"type": "noul", "instructions": "Is the answer yes?"}}
    items = [{"state": [row["row"], row["noul"]], "questions": question, "targets": {"q": row["gold"]}} for row in rows]

    def model(request):
        return {"answers": {"q": {"noul": request["state"][1]}}}

    changes = []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(items))
        fit, test = ([items[at] for at in half] for half in np.split(order, 2))
        with scratch() as folder:
            policy = tune(jevoss.evaluate(fit, model, run=folder / "fit")).data
            before, after = (jevoss.evaluate(test, model, policy=p, run=folder / str(bool(p))) for p in (None, policy))
        changes.append(accuracy(after) - accuracy(before))
    with scratch() as folder:
        whole = tune(jevoss.evaluate(items, model, run=folder / "all"))
    print(f"Recorded Jev, all: {whole['verdict']}, shipped {whole['shipped']}, {whole['held_out']['change']}")
    print(f"{len(changes)} halves: {100 * np.mean(changes):+.2f} points, at worst {100 * min(changes):+.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(LABELS))
    parser.add_argument("--seeds", default="100,101,102,103,104")
    parser.add_argument("--target", default="local")
    parser.add_argument("--labels", type=int)
    parser.add_argument("--unseen", type=int, default=1000)
    parser.add_argument("--peer-seconds", type=int, default=480, help="ReAnchor's time limit; 0 leaves it out")
    parser.add_argument("--recorded", type=Path, help="Only this file of recorded yes/no answers")
    options = parser.parse_args()
    if options.recorded:
        recorded_jev(options.recorded, range(100, 140))
        return
    cache_embeddings()
    rows = []
    for name in options.suites:
        results = []
        for seed in map(int, options.seeds.split(",")):
            with scratch() as folder:
                results.append(one_seed(name, seed, options, folder))
        *rates, requests, ours, theirs = np.mean(results, axis=0)
        rows.append([name, *(f"{r:.1%}" for r in rates), f"{requests:.1f}", f"{ours:.2f} s", f"{theirs:.1f} s"])
    print("| Suite | Today | ReAnchor | Saved run | `tune` | Its claim | Requests an item | Our fit | ReAnchor's |")
    print("|---" * 9 + "|", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
