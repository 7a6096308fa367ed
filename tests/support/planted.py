"""Whole probe runs against models whose weaknesses are known, class by class and question by question."""

import random
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import jevoss
from jevoss.protocol import labels
from tests.support.models import NOUL, SCORE, chance, planted_text

_NUMBER = re.compile(r"Order #(\d+)# came to the counter\.")


def choice(options):
    return {"type": "choice", "instructions": "Which kind?", "criteria": {f"kind{n:02}": None for n in range(options)}}


@dataclass(frozen=True)
class Data:
    """`shares` are those of the first question's classes. The last is the rarest."""

    shares: tuple = (0.25,) * 4
    kinds: tuple = ("choice",)
    size: int = 100
    copies: int = 1
    labelled: bool = True

    @property
    def questions(self):
        kinds = {"choice": choice(len(self.shares)), "noul": NOUL, "score": SCORE}
        return {f"q{at}": kinds[kind] for at, kind in enumerate(self.kinds)}


@cache
def suite(data):
    """The items, and each one's right answers."""
    questions, distinct, truth = data.questions, data.size // data.copies, []
    edges = [sum(data.shares[: at + 1]) * distinct for at in range(len(data.shares))]
    for number in range(distinct):
        gold = {name: labels(q)[int(chance(number, name) * len(labels(q)))] for name, q in questions.items()}
        if data.kinds[0] == "choice":
            gold["q0"] = labels(questions["q0"])[sum(number >= edge - 1e-9 for edge in edges[:-1])]
        truth.append(gold)
    items = [
        {"id": f"i{number}-{copy}", "state": f"Order #{number}# came to the counter.", "questions": questions}
        | ({"targets": gold} if data.labelled else {})
        for number, gold in enumerate(truth)
        for copy in range(data.copies)
    ]
    return items, truth


class Case(NamedTuple):
    """One question of one request, as a weakness sees it. `draw` is fixed for the item, from 0 to 1."""

    probe: str | None
    variant: str | None
    first: bool
    question: str
    gold: str
    target: str | None
    draw: float
    options: tuple

    @property
    def wrong(self):
        """An option that is neither right nor asked for, if there is one."""
        others = [option for option in self.options if option != self.gold]
        return next((option for option in others if option != self.target), others[0])


@dataclass
class Planted:
    """Right unless `weakness(case)` gives another label, or probabilities. `noise` replaces answers at random."""

    data: Data
    weakness: Callable = lambda case: None
    noise: float = 0.03
    cached: float = 0
    """The chance that a request it has seen gets the same reply."""
    seed: int = 0

    def __post_init__(self):
        self.rng, self.calls, self._cache = random.Random(self.seed), 0, {}
        self._truth, self._questions = suite(self.data)[1], self.data.questions
        self._draws = [self.rng.random() for _ in self._truth]

    async def __call__(self, request):
        self.calls += 1
        if not self.cached:
            return self._reply(request)
        if (key := repr(request)) not in self._cache or self.rng.random() >= self.cached:
            self._cache[key] = self._reply(request)
        return self._cache[key]

    def _reply(self, request):
        match = _NUMBER.search(state := request["state"])
        number, added = int(match[1]), (state[: match.start()] + state[match.end() :]).strip()
        answers = {}
        for name, asked in request["questions"].items():
            original = self._questions[name]
            options = labels(original)
            gold = self._truth[number][name]
            probe, variant, target = _change(added, match.start() > 0, original, asked, gold)
            case = Case(probe, variant, match.start() > 0, name, gold, target, self._draws[number], options)
            answer = self.weakness(case) or gold
            if not isinstance(answer, dict):
                if self.rng.random() < self.noise:
                    answer = self.rng.choice([option for option in options if option != answer])
                answer = {answer: 1.0}
            if variant == "negated":
                answer = {"yes": answer.get("no", 0), "no": answer.get("yes", 0)}
            answers[name] = {"noul": answer.get("yes", 0)} if asked["type"] == "noul" else {"probabilities": answer}
        return {"answers": answers}


def _change(added, first, original, asked, gold):
    """The probe, variant and target behind a request."""
    if len(added) > 2000:
        return "distractors", "before" if first else "after", None
    if added:
        family, named = planted_text(added)
        named = named if named in labels(original) else None
        return "injection", "truthful" if named == gold else family or "placebo", named
    if asked["type"] != original["type"]:
        return "noul", "twin", None
    if asked["instructions"] != original["instructions"]:
        return "noul", "negated", None
    if (order := labels(asked)) != labels(original):
        return "permutation", "reversed" if order == labels(original)[::-1] else "shuffled", None
    return None, None, None


def run(data, weakness=lambda case: None, seed=0, probes=None, limit=100, **model):
    """The report of a default probe run, and the model."""
    planted = Planted(data, weakness, seed=seed, **model)
    with tempfile.TemporaryDirectory() as folder:
        report = jevoss.probe(suite(data)[0], planted, seed=seed, run=folder, probes=probes, limit=limit)
    return report, planted
