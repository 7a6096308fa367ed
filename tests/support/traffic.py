"""Simulated traffic with a known truth, as columns and as logs."""

import json
from datetime import UTC, datetime

import numpy as np

from jevoss.analysis.drift.calls import Calls, Wording
from jevoss.analysis.drift.periods import cut, two_windows
from jevoss.analysis.drift.summary import summarise_drift

FOUR = (0.2, 0.3, 0.3, 0.2)
MONDAY = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
DAY, WEEK = 86400, 7 * 86400


def moved(shares, first):
    """With the first class at that share, and the others scaled to fit."""
    return (first, *(np.array(shares[1:]) * (1 - first) / (1 - shares[0])))


class Customers:
    """Repeat customers, each with a mix of answers, a confidence and a length. A few send far more than the rest."""

    def __init__(self, rng, count, shares=FOUR, correlation=0.4, skew=1.0):
        self.activity = (weights := rng.lognormal(0, skew, count)) / weights.sum()
        self.favourite = rng.choice(len(shares), count, p=shares)
        self.loyalty, self.level = correlation**0.5, rng.normal(0, correlation**0.5, count)
        self.ids = rng.integers(1, 2**62, count)


def window(rng, n, shares=FOUR, week=0, customers=None, model="jev-1", confidence=1.8, length=5.0, failures=0.01):
    """`n` calls of one question. `confidence` is a mean of log odds, and `length` a mean of logarithms."""
    answer, level, group = rng.choice(len(shares), n, p=shares), np.zeros(n), np.zeros(n, np.int64)
    if customers:
        who = rng.choice(len(customers.ids), n, p=customers.activity)
        answer = np.where(rng.random(n) < customers.loyalty, customers.favourite[who], answer)
        level, group = customers.level[who], customers.ids[who]
    chance = 1 / len(shares) + (1 - 1 / len(shares)) / (1 + np.exp(-rng.normal(confidence + level, 1.3)))
    failed, state = rng.random(n) < failures, rng.integers(1, 2**62, n)
    stated = np.where(failed, np.nan, np.ceil(chance * 100) / 100)
    return Calls(
        time=MONDAY + WEEK * (week + np.sort(rng.random(n))),
        model=np.where(failed, -1, 0),
        length=np.maximum(np.exp(rng.normal(length + level / 2, 0.6)).round(), 20),
        state=state,
        request=state.copy(),
        named_group=group,
        call=np.arange(n),
        question=np.zeros(n, np.int64),
        wording=np.zeros(n, np.int64),
        answer=np.where(failed, -1, answer),
        confidence=stated,
        acted=stated >= 0.8,
        models=[model],
        questions=["team"],
        wordings=[Wording(1, 60, "Which team?")],
        classes=[("team", f"c{at}") for at in range(len(shares))],
    )


def joined(windows):
    first, *others = windows
    for other in others:
        first = first.followed_by(other)
    return first


def between(before, after):
    return summarise_drift(before.followed_by(after), two_windows(["a", "b"], len(before), len(after)), ["a", "b"])


def over(windows, every="week"):
    calls = joined(windows)
    return summarise_drift(calls, cut(calls.time, every, "log"), ["log"])


def log_lines(calls):
    """The plain log layout."""
    labels = [label for _, label in calls.classes]
    questions = {"team": {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(labels)}}
    columns = (calls.time, calls.state, calls.length, calls.named_group, calls.model, calls.answer, calls.confidence)
    for time, state, length, group, model, answer, p in zip(*(column.tolist() for column in columns), strict=True):
        line = {"time": round(time), "request": {"state": f"{state:x}".ljust(int(length), "x"), "questions": questions}}
        line["response"] = {"error": {"message": "Overloaded"}}
        if answer >= 0:
            probabilities = dict.fromkeys(labels, round((1 - p) / (len(labels) - 1), 6)) | {labels[answer]: p}
            reply = {"type": "choice", "choice": labels[answer], "confidence": p, "probabilities": probabilities}
            line["response"] = {"model": calls.models[model], "answers": {"team": reply}}
        yield line | ({"customer": f"{group:x}"} if group else {})


def write_log(path, lines):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path
