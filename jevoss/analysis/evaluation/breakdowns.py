"""Where a model is right and wrong: by trait, by probability, by label and one by one."""

from collections import Counter, defaultdict

import numpy as np

from jevoss.analysis.table import NONE, Answers
from jevoss.results.estimate import Estimate
from jevoss.results.run import AccuracyBy, Confusion, CoveragePoint, Mistake, ReliabilityBin
from jevoss.stats.arrays import Ints, rows_by_key, weights_at
from jevoss.stats.intervals import Level, mean
from jevoss.stats.reliability import BINS, bin_of
from jevoss.stats.selective import accuracy_by_threshold

_CONFUSIONS = 10
_MISTAKES = 50
_CURVE_POINTS = 100


def _accuracy(answers: Answers, rows: Ints, level: Level) -> Estimate:
    return mean(answers.right[rows], answers.group[rows], level, weight=weights_at(answers.weight, rows))


def accuracy_by(answers: Answers, level: Level) -> AccuracyBy:
    labelled = answers[answers.labelled]
    codes: dict[tuple[str | None, tuple[str, ...]], int] = {}
    code = np.array(
        [codes.setdefault((i.lang, i.tags), len(codes)) for i in answers.decisions.templates], dtype=np.int64
    )
    languages, tags, traits = defaultdict(list), defaultdict(list), list(codes)
    for number, rows in rows_by_key(code[answers.decisions.template[labelled.item]]):
        language, item_tags = traits[number]
        if language:
            languages[language].append(rows)
        for tag in set(item_tags):
            tags[tag].append(rows)

    def accuracies(slices: dict[str, Ints]) -> dict[str, Estimate]:
        return {name: _accuracy(labelled, rows, level) for name, rows in sorted(slices.items())}

    return AccuracyBy(
        type=accuracies(labelled.rows_by(lambda question: question.kind)),
        question=accuracies(labelled.by_question()),
        language=accuracies({name: np.sort(np.concatenate(parts)) for name, parts in languages.items()}),
        tag=accuracies({name: np.sort(np.concatenate(parts)) for name, parts in tags.items()}),
    )


def reliability_bins(scored: Answers, level: Level) -> list[ReliabilityBin]:
    """The bins of a reliability diagram that hold an answer."""
    bins = []
    for b, rows in rows_by_key(bin_of(scored.probability)):
        probability = round(float(np.average(scored.probability[rows], weights=weights_at(scored.weight, rows))), 10)
        bins.append(ReliabilityBin(b / BINS, (b + 1) / BINS, probability, _accuracy(scored, rows, level)))
    return bins


def coverage_curve(scored: Answers, unscored: float = 0) -> list[CoveragePoint]:
    """Accuracy and coverage at up to 100 thresholds, spread evenly over coverage. `unscored` are never covered."""
    if not len(scored):
        return []
    thresholds, counts, accuracy = accuracy_by_threshold(scored.stated, scored.right, scored.weight)
    steps = np.linspace(0, counts[-1], _CURVE_POINTS + 1)[1:]
    return [
        CoveragePoint(float(thresholds[i]), float(counts[i] / (counts[-1] + unscored)), float(accuracy[i]))
        for i in dict.fromkeys(np.searchsorted(counts, steps).tolist())
    ]


def confusions(answers: Answers) -> list[Confusion]:
    """The commonest wrong answers."""
    labelled = answers[answers.labelled]
    wrong: Counter[tuple[str, str, str]] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    columns = (labelled.question.tolist(), labelled.gold.tolist(), labelled.label.tolist())
    for (question, gold, label), count in Counter(zip(*columns, strict=True)).items():
        name, _, labels = answers.decisions.questions[question]
        totals[name, labels[gold]] += count
        if label not in (gold, NONE):
            wrong[name, labels[gold], labels[label]] += count
    commonest = sorted(wrong.items(), key=lambda entry: (-entry[1], entry[0]))[:_CONFUSIONS]
    return [Confusion(name, gold, answer, count, totals[name, gold]) for (name, gold, answer), count in commonest]


def mistakes(answers: Answers) -> list[Mistake]:
    """The wrong answers that the model was surest of."""
    wrong = answers[answers.labelled & (answers.label >= 0) & ~answers.right]
    surest = []
    for row in np.argsort(-np.nan_to_num(wrong.stated), kind="stable")[:_MISTAKES].tolist():
        item, (name, _, labels) = wrong.item_at(row), wrong.question_at(row)
        gold, answer = labels[wrong.gold[row]], labels[wrong.label[row]]
        surest.append(Mistake(item.id, name, gold, answer, wrong.stated_at(row), item.request()))
    return surest
