"""Simulated models whose true class probabilities are known, for judging rules for acting."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from jevoss.analysis.table import Answers, Decisions, new_pool
from jevoss.data.items import Gold, Item
from jevoss.fitting.choosing import choose_rules
from jevoss.fitting.guarantees import decide_all, reserved_items
from jevoss.policy.rule import Costs
from jevoss.stats.arrays import Distributions
from jevoss.stats.logistic import log_softmax
from tests.support.models import item_number

LABELS = ("Fraud", "Fees", "Cards", "Loans")
QUESTION = {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(LABELS)}
COSTS = Costs(review=1, mistake=3, missed={"Fraud": 100})
COSTS_FILE = "review = 1\nmistake = 3\n\n[missed]\nFraud = 100\n"
FRESH = 20_000


@dataclass(frozen=True)
class World:
    """Each class lifts its signal by `signal`, so the true probabilities follow from Bayes's rule.

    The model states them distorted: `sharpen` and `lean` scale and shift the log-probabilities, by class if they are
    tuples. A share `blind` of Fraud cases looks like Fees.
    """

    fraud: float = 0.05
    signal: float = 2.5
    sharpen: float | tuple = 1.0
    lean: float | tuple = 0.0
    places: int = 9
    blind: float = 0.0

    def draw(self, rng, n, hard=None):
        """Gold labels, true probabilities and stated ones. `hard` cases have half the signal."""
        prior = np.array([self.fraud, *[(1 - self.fraud) / 3] * 3])
        gold = rng.choice(4, n, p=prior)
        looks = np.where((gold == 0) & (rng.random(n) < self.blind), 1, gold)
        lift = self.signal * np.where(hard, 0.5, 1)[:, None] if hard is not None else self.signal
        evidence = self.signal * (rng.standard_normal((n, 4)) + lift * np.eye(4)[looks])
        likelihood = np.exp(log_softmax(evidence))
        likelihood[:, 0] += self.blind * (likelihood[:, 1] - likelihood[:, 0])
        truth = prior * likelihood / (likelihood @ prior)[:, None]
        stated = np.exp(log_softmax(log_softmax(evidence + np.log(prior)) * self.sharpen + self.lean))
        stated = stated.round(self.places)
        return gold, truth, stated / stated.sum(axis=1, keepdims=True)

    def suite(self, n, seed=0):
        """Items, and a model that answers them whatever the options' order and descriptions."""
        gold, _, stated = self.draw(np.random.default_rng(seed), n)
        items = [
            {"id": f"i{at}", "state": f"Case #{at}# of {seed}", "questions": {"team": QUESTION}}
            | {"targets": {"team": {"label": LABELS[label]}}}
            for at, label in enumerate(gold)
        ]

        async def model(request):
            shares = dict(zip(LABELS, stated[item_number(request)].tolist(), strict=True))
            answer = {"type": "choice", "choice": max(shares, key=shares.get), "probabilities": shares}
            return {"model": "teams-1", "answers": dict.fromkeys(request["questions"], answer)}

        return items, model


_QUESTIONS = {"team": QUESTION}
_GOLD = [{"team": Gold(label)} for label in LABELS]


def answers_of(gold, stated, group=None, states=None):
    names = [None] * len(gold) if group is None else map(str, group.tolist())
    rows = zip(states or [""] * len(gold), gold.tolist(), names, strict=True)
    items = [Item("", state, _QUESTIONS, _GOLD[g], group=name) for state, g, name in rows]
    decisions, rows, pool = Decisions(items), np.arange(len(gold)), new_pool()
    dists = Distributions(np.r_[pool, stated.ravel()], len(pool) + 4 * rows, decisions.size)
    review = np.zeros(len(rows), np.int8)
    return Answers(decisions, rows, stated.argmax(axis=1), dists, stated.max(axis=1).round(9), rows < 0, review)


def fitted(answers, goals, seed=0):
    held = reserved_items(answers.decisions, goals, seed, answers.item)[answers.item]
    rules, report = choose_rules(answers[~held], answers[held], answers, goals, seed)
    return rules["team"], report


class Population:
    """Fresh cases, on which a rule is judged by the true probabilities."""

    def __init__(self, gold, truth, stated):
        self.truth, self.answers = truth, answers_of(gold, stated)
        self.prices = np.array([[COSTS.of(a, b) for b in LABELS] for a in LABELS])
        # No rule can tell apart cases whose replies are the same, as rounding makes many.
        same = np.unique(stated, axis=0, return_inverse=True)[1].ravel()
        by_reply = np.column_stack([np.bincount(same, column) for column in (truth @ self.prices).T])
        self.least_cost = np.minimum(by_reply.min(axis=1), np.bincount(same) * COSTS.review).sum() / len(gold)

    def cost(self, rule):
        _, label, acted = decide_all(self.answers, {"team": rule})
        return np.where(acted, (self.truth @ self.prices)[np.arange(len(label)), label], COSTS.review).mean()

    def missed(self, rule, gold=0):
        cases = self.answers[self.answers.gold == gold]
        _, label, acted = decide_all(cases, {"team": rule})
        return (acted & (label != gold)).mean()

    def accuracy(self, rule):
        _, label, acted = decide_all(self.answers, {"team": rule})
        return self.truth[np.arange(len(label)), label][acted].mean() if acted.any() else 1


@cache
def population(world, n=FRESH):
    return Population(*world.draw(np.random.default_rng(10**6), n))
