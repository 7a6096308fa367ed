"""ReAnchor's side of `benchmarks.tune`, which runs it in DSPy's environment. Prints its accuracy and CPU seconds."""

import json
import sys
import time
from pathlib import Path


def loopback_only(event, arguments):
    """DSPy would otherwise look for newer model metadata on the internet."""
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"The benchmark does not reach {host}")


sys.addaudithook(loopback_only)

import dspy  # noqa: E402
from dspy.experimental import Choice, Noul, ReAnchor, Score  # noqa: E402

question, labelled, unseen = json.loads(Path("job.json").read_text(encoding="utf-8"))
criteria = question.get("criteria")
if question["type"] == "choice":
    kind = Choice[tuple((label, text or label) for label, text in criteria.items())]
else:
    kind = Noul if question["type"] == "noul" else Score[tuple(criteria)]


class Decide(dspy.Signature):
    """Answer the question."""

    text: str = dspy.InputField()
    answer: kind = dspy.OutputField(desc=question["instructions"])


def metric(example, prediction, trace=None):
    answer = prediction.answer
    if question["type"] == "score":
        return float(str(answer.level) == example.gold)
    return float(({True: "yes", False: "no"}[answer.value] if kind is Noul else answer.value) == example.gold)


def examples(rows):
    return [dspy.Example(text=text, gold=gold).with_inputs("text") for text, gold in rows]


dspy.configure_cache(enable_disk_cache=False)
dspy.configure(lm=dspy.LM("jev-latest", api_base=sys.argv[1], api_key="x", engine="lm15"))
train, program = examples(labelled), dspy.Predict(Decide)
# These calls fill its cache, so that its fit, like ours, is timed on saved answers.
for example in train:
    program(text=example.text)
began = time.process_time()
tuned = ReAnchor(metric).compile(program, trainset=train)
seconds = time.process_time() - began
scores = [metric(example, tuned(text=example.text)) for example in examples(unseen)]
print(json.dumps([sum(scores) / len(scores), seconds]))
