"""A correction of one question's probabilities: a multinomial logistic model of a reply's answers."""

import math
from collections.abc import Mapping, Sequence
from operator import mul
from typing import Annotated, Literal

from msgspec import Meta, Struct

from jevoss.protocol import PLACES, Answer

CorrectionKind = Literal["temperature", "cut", "weights", "levels", "linear", "combined"]
# Far above any fit, and low enough that no sum of products overflows.
_Weight = Annotated[float, Meta(ge=-1e100, le=1e100)]


class Input(Struct, frozen=True, forbid_unknown_fields=True):
    """An answer that a correction reads."""

    question: str
    labels: tuple[str, ...]
    floor: Annotated[float, Meta(gt=0, le=1)]
    """A lower probability counts as this, since servers that round give exact zeros."""
    form: Literal["log", "mean"] = "log"
    """Its log-probabilities less their mean, or its mean level."""

    @property
    def width(self) -> int:
        return len(self.labels) if self.form == "log" else 1

    def features(self, probs: Sequence[float]) -> list[float]:
        if self.form == "mean":
            return [sum(level * p for level, p in enumerate(probs))]
        logs = [math.log(max(p, self.floor)) for p in probs]
        centre = sum(logs) / len(logs)
        return [value - centre for value in logs]


class Correction(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """softmax(scale * x + weights @ features + text_scale * text + bias).

    x is the first input, the answer to correct, and text is the scores of the question's text model.
    """

    kind: CorrectionKind
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    scale: _Weight
    bias: tuple[_Weight, ...] = ()
    weights: tuple[tuple[_Weight, ...], ...] = ()
    """A row for each label, and a column for each feature of `inputs`."""
    text_scale: _Weight = 0
    sure: Annotated[float, Meta(ge=0, le=1)] | None = None
    """If the model is this sure, another answer is reviewed. Added words move a text model, and must not outvote it."""

    def apply(self, answers: Mapping[str, Answer], text: Sequence[float] = ()) -> Answer | None:
        """None unless every input has an answer. Their probabilities are in the order of the inputs' labels."""
        if any(each.question not in answers for each in self.inputs):
            return None
        features = [x for each in self.inputs for x in each.features(_shares(answers[each.question], each.labels))]
        answer, labels = answers[self.inputs[0].question], self.inputs[0].labels
        if answer.label not in labels:  # A probe added the option.
            return answer
        logits = [self.scale * x for x in features[: len(labels)]]
        products = [sum(map(mul, row, features)) for row in self.weights]
        for terms in filter(None, (self.bias, products, [self.text_scale * score for score in text])):
            logits = [logit + term for logit, term in zip(logits, terms, strict=True)]
        top = max(logits)
        weights = [math.exp(logit - top) for logit in logits]
        total = sum(weights)
        probs = tuple(round(weight / total, PLACES) for weight in weights)
        # A tie keeps the model's choice.
        label = answer.label if logits[labels.index(answer.label)] == top else labels[logits.index(top)]
        disputed = self.sure is not None and label != answer.label and max(_shares(answer, labels)) >= self.sure
        return Answer(label, probs, probs[labels.index(label)], review="disputed" if disputed else answer.review)


def _shares(answer: Answer, labels: Sequence[str]) -> Sequence[float]:
    return answer.probs or [float(label == answer.label) for label in labels]
