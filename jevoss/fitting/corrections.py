"""Choosing and fitting a correction: the simplest that is about as good as the best in cross-validation."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.fitting.tasks import CHOSEN, Probabilities, Task
from jevoss.policy.correction import Correction, CorrectionKind, Input
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights, weights_at
from jevoss.stats.logistic import fit_logistic, log_softmax

_LOWEST_FLOOR, _HIGHEST_FLOOR = 1e-8, 0.005
# For each feature that the weights read.
_PENALTIES = (2, 0.1)
# A simpler choice is as good if its loss is within both this many standard errors and this share of the lowest.
_MARGIN, _RELATIVE_MARGIN = 0.5, 0.02
_FEWEST_TO_MEASURE, _ENOUGH_TO_MEASURE = 10, 50
# Beyond this many features, other questions' answers would take more labels than anyone has.
_MOST_FEATURES = 500


class Form(NamedTuple):
    """A kind of correction, before it is fitted."""

    kind: CorrectionKind
    inputs: tuple[Input, ...]
    penalty: float = math.inf
    """That of the weights. With an infinite one there are none."""

    def fit(self, probs: Probabilities, gold: Ints, rows: Ints, weight: Weights = None) -> Correction:
        """`gold` and `weight` have an entry for every item."""
        x, features = _features(self.inputs, probs, rows)
        known = ~np.isnan(features).any(axis=1)
        if not known.any():
            return Correction("temperature", self.inputs[:1], 1)
        # Score cuts read the mean level alone.
        used = np.arange(features.shape[1]) >= (x.shape[1] if self.kind == "levels" else 0)
        used &= self.penalty < math.inf
        bias_penalty = math.inf if self.kind == "temperature" else 1
        fit = fit_logistic(
            x[known],
            features[known][:, used],
            gold[rows[known]],
            self.penalty,
            bias_penalty,
            weights_at(weight, rows[known]),
        )
        weights = np.zeros((x.shape[1], len(used)))
        weights[:, used] = fit.weights
        bias = () if self.kind == "temperature" else tuple(fit.bias.round(6).tolist())
        rows_of_weights = tuple(map(tuple, weights.round(6).tolist())) if used.any() else ()
        return Correction(self.kind, self.inputs, round(fit.scale, 6), bias, rows_of_weights)


def corrected_logits(correction: Correction, probs: Probabilities, rows: Ints) -> Floats:
    """What `Correction.apply` takes the softmax of, for many items at once."""
    x, features = _features(correction.inputs, probs, rows)
    logits: Floats = correction.scale * x + (correction.bias or 0)
    return logits + features @ np.transpose(correction.weights) if correction.weights else logits


def sharpness(logits: Floats, gold: Ints, weight: Weights = None) -> float:
    """The factor that calibrates these logits. A fit on quoted items needs one, as they look easier than they are."""
    known = (gold >= 0) & ~np.isnan(logits[:, 0])
    x = logits[known] - logits[known].mean(axis=1, keepdims=True)
    return fit_logistic(x, x[:, :0], gold[known], 1, math.inf, weights_at(weight, known)).scale if known.any() else 1


def sharpened(correction: Correction, factor: float) -> Correction:
    """With all its logits multiplied, which changes no answer."""
    bias, weights = (np.round(np.multiply(part, factor), 6).tolist() for part in (correction.bias, correction.weights))
    return replace(correction, scale=correction.scale * factor, bias=tuple(bias), weights=tuple(map(tuple, weights)))


def _features(inputs: Sequence[Input], probs: Probabilities, rows: Ints) -> tuple[Floats, Floats]:
    parts = []
    for each in inputs:
        shares = probs[each.question][rows]
        if each.form == "mean":
            parts.append(shares @ np.arange(len(each.labels))[:, np.newaxis])
        else:
            logs = np.log(np.maximum(shares, each.floor))
            parts.append(logs - logs.mean(axis=1, keepdims=True))
    return parts[0], np.hstack(parts)


def input_of(task: Task, probs: Probabilities, rows: Ints) -> Input:
    """An exact zero counts as half of the least that the server reports."""
    shares = probs[task.name][rows]
    least = float(shares[shares > 2 * CHOSEN].min(initial=1))
    return Input(task.name, task.labels, float(f"{min(max(least / 2, _LOWEST_FLOOR), _HIGHEST_FLOOR):.2g}"))


def forms_of(task: Task, tasks: Sequence[Task], probs: Probabilities, rows: Ints) -> Iterator[Form]:
    """The simplest first."""
    answer = input_of(task, probs, rows)
    yield Form("temperature", (answer,))
    yield Form("cut" if task.kind == "noul" else "weights", (answer,))
    if task.kind == "score":
        yield Form("levels", (answer, replace(answer, form="mean")), 1)
    if len(task.labels) > 2:
        yield from (Form("linear", (answer,), penalty * answer.width) for penalty in _PENALTIES)
    always_asked = [other for other in tasks if other is not task and (other.decision[task.decision >= 0] >= 0).all()]
    if always_asked and sum(len(each.labels) for each in (task, *always_asked)) <= _MOST_FEATURES:
        inputs = (answer, *(input_of(other, probs, rows) for other in always_asked))
        yield from (Form("combined", inputs, penalty * sum(each.width for each in inputs)) for penalty in _PENALTIES)


def losses_of(logits: Floats, gold: Ints, weight: Weights = None) -> Floats:
    """The Brier score, which a few wrong labels cannot dominate. No answer is as bad as a sure mistake."""
    errors = np.exp(log_softmax(logits)) - np.eye(logits.shape[1])[gold]
    losses: Floats = np.nan_to_num(np.square(errors).sum(axis=1), nan=2)
    return losses if weight is None else losses * weight


def simplest_good(losses: Sequence[Floats], group: Ints) -> int:
    """The first whose mean is within the margin of the lowest."""
    best, clusters = min(losses, key=np.mean), Clusters(group)
    for at, each in enumerate(losses):
        gaps = clusters.sums(each - best)
        if gaps.sum() <= min(_MARGIN * gaps.std() * math.sqrt(len(gaps)), _RELATIVE_MARGIN * best.sum()):
            return at
    raise AssertionError("the best is within its own margin")


class TrainingSet(NamedTuple):
    """Answers to fit on. The last three have an entry for each of `rows`."""

    tasks: Sequence[Task]
    probs: Probabilities
    rows: Ints
    fold: Ints
    group: Ints
    quoted: Flags
    """Those that the wording quotes, which may help to fit, but never to measure."""

    def with_further(self, further: Probabilities) -> "TrainingSet":
        """With a second answer to each item that has one in `further`, under a wording that did not quote it.

        These measure only if few others can, since a fit carries over less well to their other wordings.
        """
        asked = np.all([~np.isnan(its[self.rows, 0]) for its in further.values()], axis=0)
        return TrainingSet(
            [task.doubled() for task in self.tasks],
            {name: np.vstack([its, further.get(name, its)]) for name, its in self.probs.items()},
            np.append(self.rows, self.rows[asked] + len(self.tasks[0].gold)),
            np.append(self.fold, self.fold[asked]),
            np.append(self.group, self.group[asked]),
            np.append(self.quoted, np.full(asked.sum(), (~self.quoted).sum() >= _ENOUGH_TO_MEASURE)),
        )


def choose_correction(task: Task, sample: TrainingSet, changes_answers: bool) -> Correction:
    """Unless it `changes_answers`, it is a temperature."""
    gold, probs, weight = task.gold, sample.probs, task.weight
    labelled = gold[sample.rows] >= 0
    rows, fold, group, quoted = (
        sample.rows[labelled],
        sample.fold[labelled],
        sample.group[labelled],
        sample.quoted[labelled],
    )
    forms = list(forms_of(task, sample.tasks, probs, rows))
    if not changes_answers or (~quoted).sum() < _FEWEST_TO_MEASURE:
        return forms[0].fit(probs, gold, rows, weight)
    losses = []
    for form in forms:
        logits = np.zeros((len(rows), len(task.labels)))
        for test in (fold == number for number in np.unique(fold)):
            logits[test] = corrected_logits(form.fit(probs, gold, rows[~test], weight), probs, rows[test])
        logits, truth = logits[~quoted], (gold[rows[~quoted]], weights_at(weight, rows[~quoted]))
        losses.append(losses_of(logits * (sharpness(logits, *truth) if quoted.any() else 1), *truth))
    return forms[simplest_good(losses, group[~quoted])].fit(probs, gold, rows, weight)
