"""Probabilities that are right for each class, as expected costs need them. See `stats.vector_scaling` for the fit.

A temperature is not enough: where a miss costs 100 reviews, a rule turns on whether a rare class has 0.5% or 2%.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from jevoss.protocol import PLACES, Answer, likeliest

Probability = Annotated[float, Meta(ge=0, le=1)]


class ClassCalibration(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Each tuple follows the question's labels."""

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
        return Answer(label, probs, probs[labels.index(label)])
