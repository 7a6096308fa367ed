"""How right a set of answers is, and whether its probabilities can be trusted."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from jevoss.analysis import reliability, selective
from jevoss.analysis.arrays import Floats, Ints, Json, groups
from jevoss.analysis.intervals import Estimate, Level, mean
from jevoss.analysis.table import NONE, Answers, Shape

K = TypeVar("K")

LOG_FLOOR = 1e-9
ERROR_LIMIT = 0.05
# A loss has no useful upper limit, so its interval allows for unseen values up to the worst seen, or to this.
_LIKELY_WORST_LOSS = math.log(100)
# With fewer labelled cases than this, a question's commonest label is hindsight, and chance is used in its place.
_FEWEST_FOR_MAJORITY = 5
_CONFUSIONS = 10

NO_LABELS = "the items have no labels"
NO_GOLD_DISTRIBUTIONS = "the items have no gold distributions"
NO_PROBABILITIES = "the model gave no probabilities"


def brier_scores(answers: Answers) -> Floats:
    """The squared distance from each distribution to its gold label, 0 to 2. NaN without both."""
    dists = answers.dists
    scores: Floats = np.clip(dists.sums(np.square(dists.flat())) - 2 * dists.pick(answers.gold) + 1, 0, 2)
    return scores


def log_losses(answers: Answers) -> Floats:
    """NaN without both a distribution and a gold label."""
    return -_log(answers.dists.pick(answers.gold))


def soft_brier_scores(answers: Answers) -> Floats:
    """The squared distance from each distribution to its gold distribution. NaN without both."""
    return answers.dists.sums(np.square(answers.dists.flat() - answers.cases.gold_dist[answers.case].flat()))


def scorable(answers: Answers) -> Answers:
    """The answers that have both a gold label and probabilities."""
    return answers[(answers.gold >= 0) & answers.dists.known]


def why_unscored(answers: Answers) -> str:
    """Why `scorable(answers)` would be empty."""
    if not (answers.label >= 0).any():
        return "no question was answered"
    return NO_PROBABILITIES if (answers.gold >= 0).any() else NO_LABELS


def accuracy(answers: Answers, level: Level) -> Estimate:
    """A failed answer is a miss."""
    known = answers.gold >= 0
    return mean(answers.right[known], answers.item[known], level, NO_LABELS if len(answers) else "nothing was asked")


def metrics(answers: Answers, sure: float, level: Level) -> dict[str, Estimate]:
    why = why_unscored(answers)
    scored = scorable(answers)
    item, right = scored.item, scored.right
    ece, ece_if_calibrated = reliability.ece(scored.probability, right, item, level, why)
    known, is_sure = answers.dists.known, scored.stated >= sure
    none_sure = f"no labelled answer reached {sure:g}" if len(scored) else why
    return {
        "accuracy": accuracy(answers, level),
        "majority_baseline": _majority(answers[answers.gold >= 0], level),
        "brier": mean(brier_scores(scored), item, level, why, top=2),
        **_against_gold_distribution(answers, level),
        "log_loss": _loss(log_losses(scored), item, level, why),
        "ece": ece,
        "ece_if_calibrated": ece_if_calibrated,
        "auroc": selective.auroc(scored.probability, right, item, level, why),
        "mae": _mean_absolute_error(answers, level),
        "accuracy_when_sure": mean(right[is_sure], item[is_sure], level, none_sure),
        "share_sure": mean(
            answers.stated[known] >= sure, answers.item[known], level, NO_PROBABILITIES if why == NO_LABELS else why
        ),
        "coverage_at_5pct_error": selective.coverage_at(ERROR_LIMIT, scored.stated, right, item, level, why),
    }


def _log(probability: Floats) -> Floats:
    logs: Floats = np.log(np.clip(probability, LOG_FLOOR, 1))
    return logs


def _loss(values: Floats, item: Ints, level: Level, why: str) -> Estimate:
    top = max(float(values.max(initial=0)), _LIKELY_WORST_LOSS)
    return mean(np.maximum(values, 0), item, level, why, top) | {"floor": LOG_FLOOR}


def _against_gold_distribution(answers: Answers, level: Level) -> dict[str, Estimate]:
    has_gold = answers.cases.gold_dist.known[answers.case]
    why = why_unscored(answers) if has_gold.any() else NO_GOLD_DISTRIBUTIONS
    soft = answers[has_gold & answers.dists.known]
    p, gold = soft.dists.flat(), soft.cases.gold_dist[soft.case].flat()
    return {
        "soft_brier": mean(soft_brier_scores(soft), soft.item, level, why, top=2),
        "kl": _loss(soft.dists.sums(gold * (_log(gold) - _log(p))), soft.item, level, why),
    }


def _mean_absolute_error(answers: Answers, level: Level) -> Estimate:
    """Levels between a score's answer and its gold. `unknown` is no level."""
    shapes = answers.cases.shapes
    counts = [sum(label.isdecimal() for label in s.labels) if s.kind == "score" else 0 for s in shapes]
    levels = np.array(counts, dtype=np.int64)[answers.shape]
    rows = (np.minimum(answers.label, answers.gold) >= 0) & (np.maximum(answers.label, answers.gold) < levels)
    errors = np.abs(answers.label - answers.gold)[rows].astype(np.float64)
    return mean(errors, answers.item[rows], level, "no labelled score was answered", top=max([2, *counts]) - 1)


def _majority(labelled: Answers, level: Level) -> Estimate:
    """The accuracy of always giving each question its commonest gold label."""
    hits = 1 / labelled.dists.size
    for _, rows in _by_shape(labelled, lambda shape: (shape.name, frozenset(shape.labels))).items():
        if len(rows) >= _FEWEST_FOR_MAJORITY:
            names = label_codes(labelled[rows], labelled.gold[rows])
            hits[rows] = names == np.bincount(names).argmax()
    return mean(hits, labelled.item, level, NO_LABELS)


def label_codes(answers: Answers, label: Ints) -> Ints:
    """Numbers that are equal where the labels' texts are, whatever the order of each item's options."""
    codes: dict[str, int] = {}
    result = np.empty(len(answers), np.int64)
    for shape, rows in groups(answers.shape):
        own = [codes.setdefault(name, len(codes)) for name in answers.cases.shapes[shape].labels]
        result[rows] = np.array(own)[label[rows]]
    return result


def _by_shape(answers: Answers, key: Callable[[Shape], K]) -> dict[K, Ints]:
    codes: dict[K, int] = {}
    code = np.array([codes.setdefault(key(shape), len(codes)) for shape in answers.cases.shapes], dtype=np.int64)
    names = list(codes)
    return {names[number]: rows for number, rows in groups(code[answers.shape])}


def by_question(answers: Answers) -> dict[str, Ints]:
    """The rows of each question id."""
    return _by_shape(answers, lambda shape: shape.name)


def breakdown(answers: Answers, level: Level) -> dict[str, dict[str, Estimate]]:
    """Accuracy by question type, question, language and tag."""
    labelled = answers[answers.gold >= 0]
    kinds: dict[tuple[str | None, tuple[str, ...]], int] = {}
    code = np.array([kinds.setdefault((i.lang, i.tags), len(kinds)) for i in answers.cases.items], dtype=np.int64)
    languages, tags, traits = defaultdict(list), defaultdict(list), list(kinds)
    for number, rows in groups(code[labelled.item]):
        language, own = traits[number]
        if language:
            languages[language].append(rows)
        for tag in set(own):
            tags[tag].append(rows)
    slices: dict[str, dict[str, Ints]] = {
        "type": _by_shape(labelled, lambda shape: str(shape.kind)),
        "question": by_question(labelled),
        "language": {name: np.sort(np.concatenate(parts)) for name, parts in languages.items()},
        "tag": {name: np.sort(np.concatenate(parts)) for name, parts in tags.items()},
    }
    return {
        trait: {name: mean(labelled.right[rows], labelled.item[rows], level, "") for name, rows in sorted(own.items())}
        for trait, own in slices.items()
    }


def confusions(answers: Answers) -> list[Json]:
    """The commonest wrong answers, each with the number of cases that have its gold label."""
    labelled = answers[answers.gold >= 0]
    wrong: Counter[tuple[str, str, str]] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    columns = (labelled.shape.tolist(), labelled.gold.tolist(), labelled.label.tolist())
    for (shape, gold, label), count in Counter(zip(*columns, strict=True)).items():
        name, _, labels = answers.cases.shapes[shape]
        totals[name, labels[gold]] += count
        if label not in (gold, NONE):
            wrong[name, labels[gold], labels[label]] += count
    return [
        {"question": name, "gold": gold, "answer": answer, "count": count, "of": totals[name, gold]}
        for (name, gold, answer), count in sorted(wrong.items(), key=lambda entry: (-entry[1], entry[0]))[:_CONFUSIONS]
    ]


def constant_questions(answers: Answers) -> tuple[list[str], bool]:
    """The questions that got one answer on several items, and whether that is every question asked that often."""
    answered = answers[answers.label >= 0]
    common = {name: rows for name, rows in by_question(answered).items() if len(rows) >= _FEWEST_FOR_MAJORITY}
    codes = label_codes(answered, answered.label)
    constant = [name for name, rows in common.items() if (codes[rows] == codes[rows[0]]).all()]
    covered = sum(len(common[name]) for name in constant)
    return constant, len(constant) == len(common) and covered > len(answered) / 2
