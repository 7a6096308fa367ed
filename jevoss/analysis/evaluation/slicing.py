"""What an overall figure can hide: figures by question and by segment, lost classes, and miscalibrated slices."""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jevoss.analysis.classes import ClassTable, Hits, overconfidence
from jevoss.analysis.metrics import mean_metrics, metrics, why_unscored
from jevoss.analysis.table import NONE, Answers, Decisions
from jevoss.results.estimate import Figure, missing
from jevoss.results.messages import Reason
from jevoss.results.run import LostClass, Metrics, Miscalibration, Segment
from jevoss.stats.arrays import Clusters, Ints, take, weights_at
from jevoss.stats.intervals import Level
from jevoss.stats.slices import Slices, lost_slices

# The chance of any false claim of a lost class in a run, and likewise of a miscalibrated slice.
_FALSE_CLAIMS = 0.05
_SMALLEST_GAP = 0.05
# Some metrics take thousands of random draws, which a suite with a question id for each item could not afford.
MOST_QUESTIONS = 100


def main_questions(decisions: Decisions) -> list[str]:
    """The question ids that get all metrics: those that the suite asks most often."""
    counts = np.bincount(decisions.classes.question_id[decisions.question])
    return [decisions.classes.ids[at] for at in np.sort(np.argsort(-counts, kind="stable")[:MOST_QUESTIONS])]


def by_question(answers: Answers, overall: Metrics, sure: float, level: Level) -> dict[str, Metrics]:
    names = main_questions(answers.decisions)
    if len(names) == 1:
        return {names[0]: overall}
    rows = answers.by_question()
    return {name: metrics(answers[rows.get(name, np.arange(0))], sure, level) for name in names}


class Column(NamedTuple):
    values: list[str]
    """The commonest first."""
    key: Ints
    """For each answer, an index into `values`."""


def columns(answers: Answers) -> dict[str, Column]:
    """The columns of `Item.segments`. An item that lacks one has the empty value there."""
    templates, template = answers.decisions.templates, answers.decisions.template
    asked, result = Clusters(answers.item), {}
    for name in dict.fromkeys(chain.from_iterable(item.segments or () for item in templates)):
        texts = [(templates[at].segments or {}).get(name, "") for at in template[asked.shared(answers.item)].tolist()]
        place = {text: at for at, (text, _) in enumerate(Counter(texts).most_common())}
        result[name] = Column(list(place), np.array([place[text] for text in texts], np.int64)[asked.index])
    return result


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


def lost_classes(table: ClassTable) -> list[LostClass]:
    """Classes are judged against the rest of their question, and questions against the others. The worst is first."""
    answers, ids = table.answers, table.answers.decisions.classes.ids
    lost = []
    for by_class, key_of, whole in (
        (True, table.gold, table.question_id),
        (False, table.question_id, np.broadcast_to(np.int64(0), len(answers))),
    ):
        hits = table.by_gold if by_class else Hits.of(answers, key_of)
        # The test is exact, so it takes no weights.
        rows = hits.rows if answers.weight is None else hits.rows[answers.representative[hits.rows]]
        slices = hits.slices if answers.weight is None else Slices(key_of[rows], answers.group[rows])
        wholes = Slices(take(whole, rows), take(answers.group, rows))
        rests = lost_slices(slices, answers.right[rows], wholes, _FALSE_CLAIMS / min(len(ids), 2))
        recalls = hits.rates(table.level) if rests else {}
        for key, rest in rests.items():
            question, label = table.names[key] if by_class else (ids[key], None)
            lost.append(LostClass(question, label, int(hits.right[key_of[hits.rows] == key].sum()), recalls[key], rest))
    return sorted(lost, key=lambda entry: entry.recall.high)


def miscalibrated(table: ClassTable, columns: dict[str, Column]) -> list[Miscalibration]:
    """The slices whose gap is large and, allowing for their number, significant. The clearest is first."""
    answers, ids, names = table.answers, table.answers.decisions.classes.ids, table.names
    keys = [table.said, table.question_id if len(ids) > 1 else np.broadcast_to(np.int64(NONE), len(answers))]
    keys += [column.key for column in columns.values()]
    tests = sum(np.count_nonzero(np.bincount(key[key >= 0])) for key in keys)
    corrected, result = table.level._replace(tail=_FALSE_CLAIMS / 2 / max(tests, 1)), []
    for at, (key, column) in enumerate(zip(keys, [None, None, *columns], strict=True)):
        gaps = overconfidence(answers, key, corrected)
        off = [k for k, gap in gaps.items() if abs(gap.value) >= _SMALLEST_GAP and gap.low * gap.high > 0]
        gaps = overconfidence(answers, key, table.level) if off else {}
        for k in off:
            question, label = names[k] if at == 0 else (ids[k], None) if at == 1 else (None, None)
            segment = None if column is None else k
            result.append(
                Miscalibration(question=question, label=label, column=column, segment=segment, overconfidence=gaps[k])
            )
    return sorted(result, key=lambda entry: -max(entry.overconfidence.low, -entry.overconfidence.high))
