"""The CPU time and memory of `tune` on many labels, its policy's size, and the time of a decision.

Run with the `suites` extra: python -m benchmarks.text_model_speed LABELS CLASSES [TEXT_MODEL]
Each text has 20 words of its class in banking77, and 10 of any class. The model is 70% right.
"""

import json
import random
import resource
import sys
import time
from collections import defaultdict

import jevoss
from benchmarks.tools import scratch
from jevoss.data.items import Source
from jevoss.data.load import load_suite


def calls(count, classes):
    words, rng = defaultdict(list), random.Random(0)
    for item in load_suite(Source("banking77")).items:
        words[item.gold["intent"].label] += item.state.split()
    labels, every = sorted(words)[:classes], [word for its in words.values() for word in its]
    question = {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(labels)}
    for number in range(count):
        gold = rng.choice(labels)
        state = " ".join(rng.choices(words[gold], k=20) + rng.choices(every, k=10))
        said = gold if rng.random() < 0.7 else rng.choice(labels)
        reply = {"answers": {"q": {"probabilities": dict.fromkeys(labels, 0.2 / (classes - 1)) | {said: 0.8}}}}
        yield {"id": str(number), "state": state, "questions": {"q": question}, "targets": {"q": gold}}, reply


def main(count, classes, text_model="words"):
    cases = list(calls(int(count), int(classes)))
    replies = {item["state"]: reply for item, reply in cases}

    async def model(request):
        return replies[request["state"]]

    with scratch() as folder:
        run = jevoss.evaluate([item for item, _ in cases], model, run=folder)["run"]
        cases, began = [(item["state"], json.dumps(reply)) for item, reply in cases[:500]], time.process_time()
        replies.clear()
        report = jevoss.tune(run, text_model=text_model)
        print(f"tune: {time.process_time() - began:.0f} s, {report['held_out']['after']['accuracy']}")
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB at most")
        report.save(path := folder / "policy.json")
        policy, began = jevoss.load_policy(path), time.process_time()
        for state, reply in cases:
            policy.decide(reply, state)
        print(
            f"{1000 * (time.process_time() - began) / len(cases):.2f} ms a decision, {path.stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
