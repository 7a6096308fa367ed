"""Where a model is right and wrong: by question, segment, trait and probability, and one by one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jevoss.analysis.classes import FALSE_CLAIMS, ClassTable, overconfidence
from jevoss.analysis.metrics import mean_metrics, metrics, why_unscored
from jevoss.analysis.table import Answers, Column
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.messages import Reason
from jevoss.results.run_parts import (
    AccuracyBy,
    Confusion,
    CoveragePoint,
    Metrics,
    Miscalibration,
    Mistake,
    ReliabilityBin,
    Segment,
)
from jevoss.stats.arrays import Ints, rows_by_key, weights_at
from jevoss.stats.intervals import Level, mean
from jevoss.stats.reliability import BINS, accuracy_by_threshold, bin_of
from jevoss.stats.slices import Slices

_SMALLEST_GAP = 0.05
# Some metrics take thousands of random draws, which a suite with a question id for each item could not afford.
_MOST_QUESTIONS = 100
_CONFUSIONS = 10
_MISTAKES = 50
_CURVE_POINTS = 100


def by_question(answers: Answers, overall: Metrics, sure: float, level: Level) -> dict[str, Metrics]:
    """For the question ids that the suite asks most often."""
    classes = answers.decisions.classes
    if len(classes.ids) == 1:
        return {classes.ids[0]: overall}
    counts, rows = np.bincount(classes.question_id[answers.decisions.question]), answers.by_question()
    names = [classes.ids[at] for at in np.sort(np.argsort(-counts, kind="stable")[:_MOST_QUESTIONS])]
    return {name: metrics(answers[rows.get(name, np.arange(0))], sure, level) for name in names}


def segments(answers: Answers, column: Column, sure: float, level: Level) -> list[Segment]:
    measures = mean_metrics(answers, answers.labelled, sure)
    none_sure = missing(Reason.NONE_SURE, sure=sure)

    def by_segment(name: str, rows: Any = True, if_empty: Figure | None = None) -> list[Figure]:
        measure = measures[name].within(rows)
        slices = Slices(column.key[measure.rows], answers.group[measure.rows], weights_at(measure.weight, measure.rows))
        estimates = slices.estimates(measure.values[measure.rows], level, measure.upper)
        return [estimates.get(at) or if_empty or missing(measure.if_empty) for at in range(len(column.values))]

    gaps = overconfidence(answers, column.key, level)
    rows = zip(
        column.values,
        *(Slices(column.key, unit).clusters.tolist() for unit in (answers.item, answers.group)),
        *map(by_segment, ("accuracy", "brier", "share_sure")),
        by_segment("accuracy", answers.stated >= sure, none_sure),
        [gaps.get(at) or missing(why_unscored(answers)) for at in range(len(column.values))],
        strict=True,
    )
    return [Segment(*row) for row in rows]


def miscalibrated(table: ClassTable, columns: dict[str, Column]) -> list[Miscalibration]:
    """The slices whose gap is large and, allowing for their number, significant. The clearest is first."""
    answers, ids = table.answers, table.answers.decisions.classes.ids
    # Each key numbers some slices, and each comes with the fields that name them.
    keys: list[tuple[Ints, Sequence[dict[str, Any]]]] = [
        (table.said, [{"question": question, "label": label} for question, label in table.names])
    ]
    if len(ids) > 1:
        keys.append((table.question_id, [{"question": question} for question in ids]))
    for name, column in columns.items():
        keys.append((column.key, [{"column": name, "segment": at} for at in range(len(column.values))]))
    tests = sum(np.count_nonzero(np.bincount(key[key >= 0])) for key, _ in keys)
    corrected, result = table.level._replace(tail=FALSE_CLAIMS / 2 / max(tests, 1)), []
    for key, places in keys:
        gaps = overconfidence(answers, key, corrected)
        if off := [at for at, gap in gaps.items() if abs(gap.value) >= _SMALLEST_GAP and gap.low * gap.high > 0]:
            gaps = overconfidence(answers, key, table.level)
            result += [Miscalibration(**places[at], overconfidence=gaps[at]) for at in off]
    return sorted(result, key=lambda entry: -max(entry.overconfidence.low, -entry.overconfidence.high))


def _accuracy(answers: Answers, rows: Ints, level: Level) -> Estimate:
    return mean(answers.right[rows], answers.group[rows], level, weight=weights_at(answers.weight, rows))


def accuracy_by(answers: Answers, level: Level) -> AccuracyBy:
    labelled, templates = answers[answers.labelled], answers.decisions.templates
    languages, tags, codes = defaultdict(list), defaultdict(list), dict[tuple[str | None, tuple[str, ...]], int]()
    code = np.array([codes.setdefault((item.lang, item.tags), len(codes)) for item in templates], np.int64)
    traits = list(codes)
    for number, rows in rows_by_key(code[answers.decisions.template[labelled.item]]):
        language, item_tags = traits[number]
        if language:
            languages[language].append(rows)
        for tag in set(item_tags):
            tags[tag].append(rows)
    slices = [labelled.rows_by(lambda question: str(question.kind)), labelled.by_question()]
    slices += [{name: np.sort(np.concatenate(parts)) for name, parts in trait.items()} for trait in (languages, tags)]
    return AccuracyBy(*({name: _accuracy(labelled, its[name], level) for name in sorted(its)} for its in slices))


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
    gold, said, names = answers.class_of(answers.gold), answers.class_of(answers.label), answers.decisions.classes.names
    wrong, totals = answers.labelled & (said >= 0) & ~answers.right, np.bincount(gold[answers.labelled]).tolist()
    counts = Counter(zip(gold[wrong].tolist(), said[wrong].tolist(), strict=True))
    commonest = sorted(counts, key=lambda pair: (-counts[pair], names[pair[0]], names[pair[1]]))[:_CONFUSIONS]
    return [Confusion(names[a][0], names[a][1], names[b][1], counts[a, b], totals[a]) for a, b in commonest]


def mistakes(answers: Answers) -> list[Mistake]:
    """The wrong answers that the model was surest of."""
    wrong = answers[answers.labelled & (answers.label >= 0) & ~answers.right]
    surest = []
    for row in np.argsort(-np.nan_to_num(wrong.stated), kind="stable")[:_MISTAKES].tolist():
        item, (name, _, labels) = wrong.item_at(row), wrong.question_at(row)
        gold, answer = labels[wrong.gold[row]], labels[wrong.label[row]]
        surest.append(Mistake(item.id, name, gold, answer, wrong.stated_at(row), item.request()))
    return surest
