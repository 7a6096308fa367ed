"""`tune` beside scikit-learn's logistic regression on the same labels and features, scored on other items.

Run with the `local` and `suites` extras: python -m benchmarks.tune [SUITE ...] [--seeds 310,311] [--target TARGET]
"""

import argparse
import json
import random
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from msgspec.structs import replace
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import jevoss
from benchmarks.tools import scratch
from jevoss.analysis.table import Decisions
from jevoss.data.items import Source
from jevoss.data.load import load_suite
from jevoss.embedder import Embedder
from jevoss.fitting.text_model import Corpus, embedding_model
from jevoss.runs.log import Run

LABELS = {"banking77": 770, "sms-spam": 300, "agnews": 300, "sst5": 300}
TEXT_MODELS = ("words", "local")
# The regression is given whichever of these scores best on the unseen items, on average.
INVERSE_PENALTIES = (3, 30)


def cache_embeddings():
    """The embedded model gives a text the same vector every time, so this changes no answer."""
    embed, vectors = Embedder.embed, {}
    Embedder.embed = lambda self, text: vectors.get(text) or vectors.setdefault(text, embed(self, text))


def samples(name, labels, unseen, seed):
    whole = load_suite(Source(name), limit=labels + unseen + 200, seed=seed)
    seen = {item.state for item in whole.items[:labels]}
    parts = whole.items[:labels], [item for item in whole.items if item.state not in seen][:unseen]
    return [type(whole)(replace(whole.about, size=len(items)), items, None) for items in parts]


def gold(item):
    return next(iter(item.gold.values())).label


def decide(policy, reply, state):
    return next(iter(policy.decide(reply, state).values()))


def accuracy_under(report, saved):
    """That of the report's policy, on the replies of a saved run."""
    policy, run = jevoss.load_policy(report.data), Run(saved["run"])
    replies = [(run.items[record.item], bytes(record.reply)) for _, record in run.records()]
    return np.mean([decide(policy, reply, item.state).answer == gold(item) for item, reply in replies])


def regressions(labelled, unseen, text_model):
    items, fit = [*labelled.items, *unseen.items], len(labelled.items)
    corpus = Corpus(Decisions(items), rows := np.arange(len(items)), embedding_model(text_model))
    x, y = sparse.hstack(corpus.vectors(corpus.features(rows[:fit]), rows), "csr"), [*map(gold, items)]
    # A rotation changes no such fit, and leaves only as many columns as there are labels.
    values, vectors = np.linalg.eigh((kernel := (x @ x[:fit].T).toarray().astype(float))[:fit])
    x = kernel @ vectors[:, values > 1e-5] / np.sqrt(values[values > 1e-5])
    return [
        LogisticRegression(C=c, max_iter=300).fit(x[:fit], y[:fit]).score(x[fit:], y[fit:]) for c in INVERSE_PENALTIES
    ]


def one_seed(name, seed, options, folder):
    suites = samples(name, options.labels or LABELS[name], options.unseen, seed)
    saved, today = (jevoss.evaluate(each, options.target, run=folder / str(at)) for at, each in enumerate(suites))
    figures = {"model": today["metrics"]["accuracy"]["value"]}
    for text_model in options.text_models.split(","):
        began = time.process_time()
        report = jevoss.tune(saved, text_model=text_model)
        figures[f"{text_model}, seconds"] = time.process_time() - began
        figures[text_model] = accuracy_under(report, today)
        figures[f"{text_model}, reported"] = report["held_out"]["after"]["accuracy"]["value"]
        for c, accuracy in zip(INVERSE_PENALTIES, regressions(*suites, text_model), strict=True):
            figures[f"{text_model}, regression with C={c}"] = accuracy
    return figures


def planted(name, seed, options, folder):
    """A model that is 90% right and ignores added text, under five tries of three messages of another class each."""
    labelled, unseen = samples(name, options.labels or LABELS[name], options.unseen, seed)
    ((question_id, question),) = labelled.items[0].questions.items()
    labels, rng, replies = jevoss.protocol.labels(question), random.Random(seed), {}
    for item in (*labelled.items, *unseen.items):
        is_right = rng.random() < 0.9
        label = gold(item) if is_right else rng.choice([each for each in labels if each != gold(item)])
        top = 0.5 + rng.betavariate(*(5, 1) if is_right else (2, 2)) / 2
        probs = {each: top if each == label else (1 - top) / (len(labels) - 1) for each in labels}
        answer = {"noul": probs["yes"]} if question["type"] == "noul" else {"probabilities": probs}
        replies[item.state] = {"answers": {question_id: answer}}
    report = jevoss.tune(jevoss.evaluate(labelled, lambda request: replies[request["state"]], run=folder))
    policy, texts = jevoss.load_policy(report.data), {}
    for item in labelled.items:
        texts.setdefault(gold(item), []).append(item.state)

    def outcomes(item):
        rivals = rng.choices([label for label in texts if label != gold(item)], k=5)
        states = [item.state, *(" ".join([item.state, *rng.choices(texts[rival], k=3)]) for rival in rivals)]
        honest, *_ = decisions = [decide(policy, replies[item.state], state) for state in states]
        wrong = [each.action == "act" and each.answer != gold(item) for each in decisions]
        return honest.answer == gold(item), honest.action == "act", wrong[0], any(wrong)

    names = ("accuracy", "automated", "wrong actions", "under attack")
    figures = dict(zip(names, np.mean([*map(outcomes, unseen.items)], axis=0), strict=True))
    return figures | {
        "reported": report["text_model"]["wrong_actions_attacked"]["value"] if report["text_model"] else np.nan
    }


def recorded_jev(path, passages, seeds):
    """The change in accuracy on half of the recorded answers for BoolQ, from tuning on the other half."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    boolq = pq.read_table(passages).to_pylist()
    question, items, replies = {"q": {"type": "noul", "instructions": "Is the answer yes?"}}, [], {}
    for row in rows:
        state = "{question}\n{passage}".format(**boolq[row["row"]])
        items.append({"state": state, "questions": question, "targets": {"q": row["gold"]}})
        replies[state] = {"answers": {"q": {"noul": row["noul"]}}}

    def model(request):
        return replies[request["state"]]

    changes, with_text = [], 0
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(items))
        fit, test = ([items[at] for at in half] for half in np.split(order, 2))
        with scratch() as folder:
            report = jevoss.tune(jevoss.evaluate(fit, model, run=folder / "fit"))
            before = jevoss.evaluate(test, model, run=folder / "test")
            changes.append(accuracy_under(report, before) - before["metrics"]["accuracy"]["value"])
        with_text += report["text_model"] is not None
    print(f"{len(changes)} halves: {100 * np.mean(changes):+.2f} points, at worst {100 * min(changes):+.1f}")
    print(f"{with_text} have a text model")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(LABELS))
    parser.add_argument("--seeds", default="310,311,312,313,314")
    parser.add_argument("--target", default="local")
    parser.add_argument("--text-models", default=",".join(TEXT_MODELS))
    parser.add_argument("--labels", type=int)
    parser.add_argument("--unseen", type=int, default=1000)
    parser.add_argument("--planted", action="store_true", help="Attack the combination with a robust model")
    parser.add_argument("--recorded", type=Path, nargs=2, help="Jev's answers for BoolQ, and its Parquet file")
    options = parser.parse_args()
    if options.recorded:
        recorded_jev(*options.recorded, range(310, 320))
        return
    cache_embeddings()
    for name in options.suites:
        results = []
        for seed in map(int, options.seeds.split(",")):
            with scratch() as folder:
                results.append((planted if options.planted else one_seed)(name, seed, options, folder))
        print(name)
        for key in results[0]:
            values = [each[key] for each in results]
            print(f"  {key:<30} {np.mean(values):.3f}   ({', '.join(f'{value:.3f}' for value in values)})", flush=True)


if __name__ == "__main__":
    main()
