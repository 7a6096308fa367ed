"""The rule for acting on one question's answer. These types are stored in a policy."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from jevoss.protocol import PLACES, Answer, ReviewReason, likeliest

MOST_COST = 1e12

Cost = Annotated[float, Meta(ge=0, le=MOST_COST)]
Probability = Annotated[float, Meta(ge=0, le=1)]


class Costs(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """They do not add: `wrong` overrides `missed`, which overrides `mistake`."""

    review: Cost
    mistake: Cost
    missed: dict[str, Cost] = {}
    """By the right answer."""
    wrong: dict[str, dict[str, Cost]] = {}
    """By the right answer, and then by the one that was acted on."""

    @property
    def highest(self) -> float:
        pairs = (cost for row in self.wrong.values() for cost in row.values())
        return max(self.review, self.mistake, *self.missed.values(), *pairs)

    def of(self, gold: str, answer: str) -> float:
        """The cost of acting on `answer`."""
        return 0 if answer == gold else self.wrong.get(gold, {}).get(answer, self.missed.get(gold, self.mistake))

    def expected(self, shares: dict[str, float]) -> dict[str, float]:
        """The expected cost of acting on each label."""
        if_missed = {label: p * self.missed.get(label, self.mistake) for label, p in shares.items()}
        total = sum(if_missed.values())
        expected = {label: total - cost for label, cost in if_missed.items()}
        for gold, row in self.wrong.items():
            for answer, cost in row.items():
                expected[answer] += shares[gold] * cost - if_missed[gold]
        return {label: round(cost, PLACES) for label, cost in expected.items()}


class Cutoff(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    """How much an answer looks like a missed case of a protected class. From this much up, it is reviewed."""

    probability: Probability
    """That of the class."""
    doubt: Probability
    """One less the answer's probability. It orders the ties of servers that round, above all their exact zeros."""

    @classmethod
    def of(cls, protected: str, labels: Sequence[str], answer: Answer) -> "Cutoff":
        assert answer.probs is not None and answer.stated is not None
        return cls(round(answer.probs[labels.index(protected)], PLACES), round(1 - answer.stated, PLACES))


REVIEW_ALL_OTHERS = Cutoff(0.0, 0.0)


class ClassCalibration(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Probabilities that are right for each class, as expected costs need them. Each tuple follows the labels.

    A temperature is not enough: where a miss costs 100 reviews, a rule turns on whether a rare class has 0.5% or 2%.
    """

    floor: Annotated[float, Meta(gt=0, le=1)]
    scales: tuple[Annotated[float, Meta(ge=0, le=1e30)], ...]
    bias: tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], ...]
    hidden: dict[str, tuple[Probability, ...]] = {}
    """For each costly class, its share of the cases that look like each label."""

    def apply(self, labels: Sequence[str], answer: Answer) -> Answer:
        shares = answer.probs or [float(label == answer.label) for label in labels]
        logits = [s * math.log(max(p, self.floor)) + b for p, s, b in zip(shares, self.scales, self.bias, strict=True)]
        top = max(logits)
        looks = [math.exp(logit - top) for logit in logits]
        weights, total = list(looks), sum(looks)
        for label, row in self.hidden.items():
            moved = [look * share for look, share in zip(looks, row, strict=True)]
            weights = [weight - part for weight, part in zip(weights, moved, strict=True)]
            weights[labels.index(label)] += sum(moved)
        probs = tuple(round(max(weight, 0) / total, PLACES) for weight in weights)
        # A tie keeps the model's choice.
        label = answer.label if probs[labels.index(answer.label)] == max(probs) else likeliest(labels, probs)
        return Answer(label, probs, probs[labels.index(label)], review=answer.review)


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An answer is acted on if it passes the costs, the threshold and every cutoff."""

    threshold: Probability | None
    """On the answer's probability. None is never."""
    costs: Costs | None = None
    calibration: ClassCalibration | None = None
    """Applied first."""
    cutoffs: dict[str, Cutoff] = {}
    """By the protected label. A cutoff never changes an answer to another one, so none can undo another's promise."""

    def decide(self, labels: Sequence[str], answer: Answer) -> tuple[Answer, bool]:
        """The answer to give, and whether to act on it. A review gets the likeliest one, whatever the costs."""
        if self.calibration is not None:
            answer = self.calibration.apply(labels, answer)
        chosen = answer.review or self._choice(labels, answer)
        return (chosen, True) if isinstance(chosen, Answer) else (replace(answer, review=chosen), False)

    def _choice(self, labels: Sequence[str], answer: Answer) -> Answer | ReviewReason:
        if self.threshold is None:
            return "no rule"
        if answer.probs is None:
            return "no probabilities"
        chosen = answer
        if self.costs is not None:
            shares = dict(zip(labels, answer.probs, strict=True))
            expected = self.costs.expected(shares)
            if (least := min(expected.values())) >= self.costs.review:
                return "unsure"
            if expected[answer.label] > least:
                label = min(label for label, cost in expected.items() if cost == least)
                chosen = Answer(label, answer.probs, shares[label])
        if (chosen.stated or 0) < self.threshold:
            return "unsure"
        for label, cutoff in self.cutoffs.items():
            if label != chosen.label and Cutoff.of(label, labels, chosen) >= cutoff:
                return "protected"
        return chosen
