"""Ranking labels by their chance of being wrong, from a correction that never saw the label or its copies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import Answers, QuestionInfo
from jevoss.analysis.tuning.corrections import corrected_logits, forms_of, input_of, losses_of, simplest_good
from jevoss.analysis.tuning.tasks import CHOSEN, FEWEST_LABELS, Task
from jevoss.policy.correction import Correction
from jevoss.stats.arrays import Floats, Ints, rows_by_key
from jevoss.stats.logistic import log_softmax

_FOLDS = 5
# The share of wrong labels that is assumed. It changes no rank among questions with the same number of options.
_PRIOR = 0.05
# More labels than this slow a fit down, and hardly improve it.
_MOST_TO_FIT = 5000


class _Pool(NamedTuple):
    """Rows that share one correction."""

    rows: Ints
    same_options: bool
    """Without the same options there are no classes to learn about, which leaves a temperature."""


def suspicion(answers: Answers, seed: int) -> Floats:
    """For each row, roughly the chance that its label is wrong. NaN without a label or an answer."""
    scores = np.full(len(answers), np.nan)
    for pool in _pools(answers):
        chance = _label_probability(answers, pool, seed)
        # Bayes' rule, where a wrong label is any of the other options alike.
        wrong = _PRIOR * (1 - chance) / max(answers.dists.size[pool.rows[0]] - 1, 1)
        scores[pool.rows] = wrong / (wrong + (1 - _PRIOR) * chance)
    return scores


def _sorted_options(info: QuestionInfo) -> QuestionInfo:
    return info._replace(labels=tuple(sorted(info.labels))) if info.kind == "choice" else info


def _pools(answers: Answers) -> Iterator[_Pool]:
    """Each question with enough labels, and then all other rows by their number of options."""
    judged = answers.labelled & (answers.label >= 0)
    left, gold_class = judged.copy(), answers.class_of(answers.gold)
    for rows in answers.rows_by(_sorted_options).values():
        rows = rows[judged[rows]]
        if len(rows) >= FEWEST_LABELS and len(np.unique(gold_class[rows])) > 1:
            left[rows] = False
            yield _Pool(rows, same_options=True)
    rest = np.flatnonzero(left)
    for _, rows in rows_by_key(answers.dists.size[rest]):
        yield _Pool(rest[rows], same_options=False)


def _task(answers: Answers) -> tuple[Task, Floats]:
    """Rows with equally many options as one task, and their probabilities. A failure favours no option."""
    info = _sorted_options(answers.question_at(0))
    probs = np.nan_to_num(answers.dists.flat()).reshape(len(answers), -1)
    probs[np.arange(len(answers)), answers.label.clip(0)] += (CHOSEN + ~answers.dists.known) * (answers.label >= 0)
    gold = answers.gold.copy()
    for code, rows in rows_by_key(answers.question):
        if (its := answers.decisions.questions[code]).kind == "choice":
            order = np.argsort(np.array(its.labels, object))
            probs[rows], gold[rows] = probs[rows][:, order], np.argsort(order)[gold[rows]]
    question = answers.item_at(0).questions[info.name]
    return Task(info.name, info.kind, info.labels, question, False, (), answers.decision, gold, None), probs


def _other_questions(answers: Answers, rows: Ints) -> Iterator[Answers]:
    """The answers to each other question that all these rows' items ask, with the same options."""
    decisions, items = answers.decisions, answers.item[rows]
    first_item = decisions.layouts[int(items[0])]
    if len(first_item) == 1:
        return
    layouts, first = [decisions.layouts[at] for at in items.tolist()], np.array([decisions.first[at] for at in items])
    for name, (_, _, options) in first_item.items():
        asked = all(name in layout and layout[name][2] == options for layout in layouts)
        if asked and name != answers.question_at(int(rows[0])).name:
            yield answers.at(first + [layout[name][0] for layout in layouts])


def _label_probability(answers: Answers, pool: _Pool, seed: int) -> Floats:
    """The corrected probability of each row's label, by the form of correction that predicts the labels best."""
    judged = answers[pool.rows]
    others = _other_questions(answers, pool.rows) if pool.same_options else ()
    tasks, matrices = zip(*map(_task, (judged, *others)), strict=True)
    task, probs, rows = tasks[0], dict(zip((t.name for t in tasks), matrices, strict=True)), np.arange(len(judged))
    fold = judged.split(_FOLDS, seed)
    if len(rows) < FEWEST_LABELS or not fold.any():
        unchanged = Correction("temperature", (input_of(task, probs, rows),), 1)
        return _probability_of(corrected_logits(unchanged, probs, rows), task.gold)
    forms = list(forms_of(task, tasks, probs, rows))[: None if pool.same_options else 1]
    shuffled, chances, losses = np.random.default_rng(seed).permutation(rows), [], []
    for form in forms:
        logits = np.zeros(matrices[0].shape)
        for number, test in rows_by_key(fold):
            correction = form.fit(probs, task.gold, shuffled[fold[shuffled] != number][:_MOST_TO_FIT])
            logits[test] = corrected_logits(correction, probs, test)
        chances.append(_probability_of(logits, task.gold))
        losses.append(losses_of(logits, task.gold))
    return chances[simplest_good(losses, judged.group)]


def _probability_of(logits: Floats, gold: Ints) -> Floats:
    chance: Floats = np.exp(log_softmax(logits)[np.arange(len(gold)), gold])
    return chance
