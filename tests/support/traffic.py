"""Simulated traffic with a known truth, as columns and as logs."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from jevoss.commands.drift.analysis import summarise_drift
from jevoss.commands.drift.calls import Calls
from jevoss.commands.drift.periods import cut, two_logs
from jevoss.commands.drift.result import DriftSettings

FOUR = (0.2, 0.3, 0.3, 0.2)
MONDAY = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
DAY, WEEK = 86400, 7 * 86400
# The answer "c3" has the code 3.
CODES = {("team", f"c{at}"): at for at in range(77)}


def code_of(text, context=""):
    return CODES.setdefault((context, text), len(CODES))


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
        codes=CODES,
        time=MONDAY + WEEK * (week + np.sort(rng.random(n))),
        model=np.where(failed, -1, code_of(model)),
        length=np.maximum(np.exp(rng.normal(length + level / 2, 0.6)).round(), 20),
        start=np.full(n, "", object),
        state=state,
        text=np.zeros(n, np.int64),
        request=state.copy(),
        customer=group,
        call=np.arange(n),
        question=np.full(n, code_of("team")),
        wording=np.full(n, code_of("Which team?")),
        answer=np.where(failed, -1, answer),
        confidence=stated,
        acted=stated >= 0.8,
        right=np.zeros(n, bool),
        weight=np.zeros(n),
    )


def during(calls, start, days):
    """Calls of the first week, moved to other days."""
    return replace(calls, time=MONDAY + start * DAY + (calls.time - MONDAY) * days / 7)


def selected(calls, rows):
    columns = {name: value[rows] for name, value in vars(calls).items() if isinstance(value, np.ndarray)}
    return replace(calls, **columns | {"call": np.arange(len(columns["time"]))})


def joined(windows):
    first, *others = windows
    for other in others:
        first = first.followed_by(other)
    return first


def summary(calls, periods):
    return summarise_drift(calls, periods, DriftSettings(sources=["log"], every=periods.every, sure=0.8, policy=False))


def between(before, after):
    return summary(before.followed_by(after), two_logs(["a", "b"], before.time, after.time))


def over(windows, every="week"):
    calls = joined(windows)
    return summary(calls, cut(calls.time, every, "log"))


def log_lines(calls):
    """The plain log layout."""
    labels = calls.texts[: max(calls.answer.max() + 1, len(FOUR))]
    questions = {"team": {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(labels)}}
    columns = (calls.time, calls.state, calls.length, calls.customer, calls.model, calls.answer, calls.confidence)
    for time, state, length, group, model, answer, p in zip(*(column.tolist() for column in columns), strict=True):
        line = {"time": round(time), "request": {"state": f"{state:x}".ljust(int(length), "x"), "questions": questions}}
        line["response"] = {"error": {"message": "Overloaded"}}
        if answer >= 0:
            probabilities = dict.fromkeys(labels, round((1 - p) / (len(labels) - 1), 6)) | {labels[answer]: p}
            reply = {"type": "choice", "choice": labels[answer], "confidence": p, "probabilities": probabilities}
            line["response"] = {"model": calls.texts[model], "answers": {"team": reply}}
        yield line | ({"customer": f"{group:x}"} if group else {})


def write_log(path, lines):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path
