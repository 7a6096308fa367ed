"""Calls of a fraud model whose truth is known, logged and labelled as people really do it."""

import csv
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import jevoss

QUESTIONS = {"kind": {"type": "choice", "instructions": "Is it fraud?", "criteria": {"Fraud": None, "OK": None}}}
START = datetime(2026, 3, 2, tzinfo=UTC)
DAYS = 56


@dataclass(frozen=True)
class World:
    fraud: float = 0.03
    signal: float = 2.4
    """How far apart the two classes' scores lie, in standard deviations."""
    prior: float = 0.1
    """The share of fraud that the model believes in."""
    slips: float = 0
    """The share of cases whose label has nothing to do with their score, and is the opposite."""

    def draw(self, rng, n):
        """Whether each case is fraud, and the model's probability of that, in two decimals."""
        is_fraud = rng.random(n) < self.fraud
        odds = self.signal * (rng.normal(size=n) + self.signal * (is_fraud - 0.5)) + np.log(
            self.prior / (1 - self.prior)
        )
        return is_fraud ^ (rng.random(n) < self.slips), (1 / (1 + np.exp(-odds))).round(2).clip(0.01, 0.99)


def reply(chance, model="m1"):
    probabilities = {"Fraud": float(chance), "OK": round(1 - float(chance), 2)}
    answer = {"type": "choice", "choice": "Fraud" if chance >= 0.5 else "OK", "probabilities": probabilities}
    return {"model": model, "answers": {"kind": answer}}


def logged(is_fraud, chance, labelled=True, models=None, **columns):
    """Spread evenly over `DAYS`."""
    n = len(chance)
    for at, has_label in enumerate(np.broadcast_to(labelled, n)):
        yield {
            "id": f"c{at}",
            "time": (START + timedelta(days=DAYS * at / n)).isoformat(),
            "request": {"state": f"call {at}", "questions": QUESTIONS},
            "response": reply(chance[at], "m1" if models is None else str(models[at])),
            "labels": {"kind": "Fraud" if is_fraud[at] else "OK"} if has_label else None,
        } | {name: str(values[at]) for name, values in columns.items()}


def joined(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def label_picks(run, is_fraud, count=None, skips=(), other=None, **options):
    """One round of `jevoss label`, filled in with the truth, but for the cases whose numbers are in `skips`."""
    sheet = Path(run) / ".." / f"{Path(run).name}.csv"
    jevoss.label(run, other, count=count, out=sheet, **options)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            at = int(row["text"].split()[1])
            writer.writerow(row | {"label": "" if at in skips else "Fraud" if is_fraud[at] else "OK"})
    report = jevoss.label(run, other, from_=sheet)
    sheet.unlink()
    return report


class Outcome:
    """What a fit's policy comes to on a large population of cases."""

    def __init__(self, report, world):
        policy = jevoss.load_policy(report.data)
        decisions = [policy.decide(reply(at / 100), "call 0")["kind"] for at in range(101)]
        is_fraud, chance = world.draw(np.random.default_rng(2**31), 200_000)
        at = (chance * 100).round().astype(int)
        acted = np.array([each.action == "act" for each in decisions])[at]
        right = np.array([each.answer == "Fraud" for each in decisions])[at] == is_fraud
        self.automated, self.accuracy = acted.mean(), right[acted].mean() if acted.any() else 1
        self.missed = (acted & ~right)[is_fraud].mean()
        self.gain = right.mean() - ((chance >= 0.5) == is_fraud).mean()
        self.cost = np.where(acted, ~right * np.where(is_fraud, 20, 3), 1).mean()
