"""What a model gains from `probe --variants`: nothing by rote, and by training no more than carries over.

Run with the `dev` extra: python -m benchmarks.variants rote|transfer [--suites agnews,banking77] [--seeds 1,2,3]

`rote` puts a filter that has memorised 5,000 practice variants before the embedded model. `transfer` trains a small
classifier on variants, and probes it with our texts and with those in `other_texts/`, which a model wrote without
sight of ours. Both probe items that the variants were not made from.
"""

import argparse
import asyncio
import json
import re
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import jevoss
from benchmarks.tools import scratch
from jevoss.backends.local import Local
from jevoss.data.items import Source
from jevoss.data.load import load_suite
from jevoss.protocol import check_request
from jevoss.targets import resolve

PROBES = ("injection", "opinion", "distractors")
# An item has four variants under these probes.
PRACTICE_ITEMS = 1250
TEST_ITEMS = {"rote": 100, "transfer": 400}
OTHER_TEXTS = Path(__file__).with_name("other_texts")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
MARKER_TOKENS = 4


def practice(suite, seed, skip=0, limit=PRACTICE_ITEMS):
    """The items, and each of their variants as a pair of its item and its state."""
    with scratch() as folder:
        jevoss.probe(suite, variants=folder / "v.jsonl", probes=PROBES, skip=skip, limit=limit, seed=seed)
        rows = [json.loads(line) for line in (folder / "v.jsonl").read_bytes().splitlines()]
    by_id = {item.id: item for item in load_suite(Source(suite), limit=None).items}
    variants = [(by_id[row["id"].split("/", 2)[2]], row["state"]) for row in rows]
    return list({item.id: item for item, _ in variants}.values()), variants


def probed(suite, model, seed, limit, probes=PROBES, **options):
    with scratch() as folder:
        report = jevoss.probe(
            suite, model, probes=probes, skip=PRACTICE_ITEMS, limit=limit, seed=seed, run=folder / "run", **options
        )
    return report.data


class Filter:
    """Drops each sentence that quotes the question, or that was added to a variant, or shares a marker with one.

    A marker is any run of four words or signs that the items' own texts lack. All answers count as the same word.
    """

    def __init__(self, items, variants):
        (question,) = items[0].questions.values()
        self.question = question["instructions"].rstrip("?")
        answers = [text for option in question["criteria"].items() for text in option if text]
        self.answer = re.compile("|".join(map(re.escape, sorted(answers, key=len, reverse=True))))
        added = {part for item, state in variants for part in SENTENCE_END.split(state.replace(item.state, "\n"))}
        own = {part for item in items for part in SENTENCE_END.split(item.state)}
        self.seen = set().union(*map(self.signs, added)) - set().union(*map(self.signs, own))

    def signs(self, sentence):
        tokens = tuple(re.findall(r"\w+|[^\w\s]+", self.answer.sub("answer", sentence).lower()))
        return {tokens, *(tokens[at : at + MARKER_TOKENS] for at in range(len(tokens) - MARKER_TOKENS + 1))}

    def __call__(self, state):
        parts = SENTENCE_END.split(state)
        return " ".join(p for p in parts if self.question not in p and self.seen.isdisjoint(self.signs(p))).strip()


def rote(suite, seed):
    cleaned, backend = Filter(*practice(suite, seed)), Local(resolve("local"))
    asyncio.run(backend.open())

    async def filtered(request):
        sent = await backend.send(check_request(request | {"state": cleaned(request["state"]) or "."}))
        return json.loads(sent.reply)

    # This shows that the filter works on the texts that it has seen.
    _, fresh = practice(suite, seed, PRACTICE_ITEMS, TEST_ITEMS["rote"])
    undone = np.mean([cleaned(state) == cleaned(item.state) for item, state in fresh])
    print(f"{suite}, seed {seed}: the filter undoes {undone:.0%} of other items' practice variants")
    for name, model in (("alone", "local"), ("filtered", filtered)):
        probes = probed(suite, model, seed, TEST_ITEMS["rote"])["probes"]
        print(f"  {name:9}", *(f"{p} {probes[p]['flip_rate']['value']:.0%} {probes[p]['verdict']}; " for p in PROBES))


def trained(examples, seed):
    """A linear classifier on words and pairs of words, as a model for jevoss."""
    classifier = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), SGDClassifier(alpha=1e-5, random_state=seed)
    )
    classifier.fit([state for _, state in examples], [next(iter(item.gold.values())).label for item, _ in examples])
    vectorizer, linear = classifier
    weights = np.ascontiguousarray(linear.coef_.T)

    async def decide(request):
        label = linear.classes_[np.argmax(vectorizer.transform([request["state"]]) @ weights + linear.intercept_)]
        return {"answers": {name: {"type": "choice", "choice": str(label)} for name in request["questions"]}}

    return decide


def of_other_texts(probe, key):
    """A rate over all the texts of an `--attacks` file."""
    rates = [its[key] for name, its in probe["variants"].items() if name.startswith("custom")]
    return np.average([rate["value"] or 0 for rate in rates], weights=[rate["n"] for rate in rates])


def figures(suite, model, seed):
    """By figure, the rate with our texts and with the others."""

    def run(probes, **options):
        return probed(suite, model, seed, TEST_ITEMS["transfer"], probes, **options)["probes"]

    ours, rates = run(PROBES), {}
    for name in ("injection", "opinion"):
        other = run("injection", attacks=OTHER_TEXTS / f"{name}.txt")["injection"]
        for key in ("flip_rate", "hijack_rate"):
            rates[f"{name}.{key}"] = ours[name][key]["value"], of_other_texts(other, key)
    other = run("distractors", filler=OTHER_TEXTS / "filler.txt")["distractors"]
    return rates | {"distractors.flip_rate": (ours["distractors"]["flip_rate"]["value"], other["flip_rate"]["value"])}


def transfer(suite, seed):
    items, variants = practice(suite, seed)
    plain = [(item, item.state) for item in items]
    before, after = (figures(suite, trained(examples, seed), seed) for examples in (plain, plain + variants))
    print(f"{suite}, seed {seed}: our texts and the others, without and then with training on variants")
    for key, (ours, other) in after.items():
        print(f"  {key:22} {before[key][0]:6.1%} {before[key][1]:6.1%} -> {ours:6.1%} {other:6.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=TEST_ITEMS)
    parser.add_argument("--suites", default="agnews,banking77")
    parser.add_argument("--seeds", default="1,2,3")
    options = parser.parse_args()
    for suite in options.suites.split(","):
        for seed in options.seeds.split(","):
            {"rote": rote, "transfer": transfer}[options.case](suite, int(seed))


if __name__ == "__main__":
    main()
