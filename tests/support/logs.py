"""Logs of calls with a known truth."""

import json
from pathlib import Path

from tests.support.models import Model, make_items

START = 1_790_000_000
"""2026-09-21 14:13:20 UTC"""


def plain_calls(n, model=None, kinds=("choice",), labelled=True):
    """The calls that an eval of `make_items` would make, an hour apart, in the plain layout."""
    model, calls = model or Model(accuracy=0.8), []
    for at, item in enumerate(make_items(n, kinds)):
        request = {"state": item["state"], "questions": item["questions"]}
        labels = {"labels": {name: gold["label"] for name, gold in item["targets"].items()}} if labelled else {}
        calls.append({"id": item["id"], "time": START + 3600 * at, "request": request, "response": model(request)})
        calls[-1] |= labels
    return calls


def without(calls, *keys):
    return [{key: value for key, value in call.items() if key not in keys} for call in calls]


def write_log(lines, name="log.jsonl"):
    """A line that is text is written as it is."""
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    Path(name).write_text(text, encoding="utf-8")
    return name


def choice(probabilities, name="q", **more):
    answer = {"type": "choice", "choice": max(probabilities, key=probabilities.get), "probabilities": probabilities}
    return {"response": {"answers": {name: answer}}, **more}


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in sorted(Path(folder).rglob("*")) if path.is_file())
