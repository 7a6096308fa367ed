"""A probe by question and by class: where it is weak, what it does not cover, and each one's figures."""

from collections import defaultdict
from typing import Any

import numpy as np

from jevoss.analysis.probing.effects import probe_measures
from jevoss.analysis.probing.evidence import Evidence, SliceTest
from jevoss.analysis.table import Answers
from jevoss.results.probe import Slice, SliceFigures
from jevoss.stats.arrays import Clusters, Ints, rows_by_key
from jevoss.stats.intervals import Level, difference

FEWEST_TO_COVER = 10
"""With fewer groups than this, even a class in which every answer flips could not be shown to be weak."""
# Beyond this many classes the options are each item's own, and a class is a single item.
_MOST_CLASSES = 1000


def slice_named(test: SliceTest) -> tuple[str, str | None]:
    classes = test.evidence.table.decisions.classes
    return classes.names[test.code] if test.scope == "class" else (classes.ids[test.code], None)


def weak_slices(weak: list[SliceTest]) -> list[Slice]:
    """The questions and classes that take the harm, the worst first. A weakness that is spread evenly has none."""
    evidence, ranked = weak[0].evidence, sorted(weak, key=lambda test: -test.excess)
    questions = {evidence.table.decisions.classes.ids[code]: rows for code, rows in evidence.slices("question")}
    names: dict[tuple[str, str | None], SliceTest] = {}
    for test in (test for test in ranked if test.scope == "class"):
        if _stands_out(test, questions.get(slice_named(test)[0], test.rows)):
            names.setdefault(slice_named(test), test)
    explained = np.concatenate([np.zeros(0, np.int64), *(test.rows for test in names.values())])
    for test in (test for test in ranked if test.scope == "question"):
        rest = np.setdiff1d(test.exposed, explained)
        harmed = test.harm.events[rest].sum() - test.harm.control[rest].sum()
        if harmed >= max(test.excess * len(rest) / 2, 1) and _stands_out(test, np.flatnonzero(evidence.planned)):
            names.setdefault(slice_named(test), test)
    if not names and all(test.scope in ("question", "class") for test in weak):
        names = {slice_named(test): test for test in ranked}
    return [Slice(*name) for name in sorted(names, key=lambda name: -names[name].excess)]


def _stands_out(test: SliceTest, among: Ints) -> bool:
    """Whether the slice's excess is clearly above that of the other rows `among` which it lies."""
    harm, group = test.harm, test.evidence.pairs.group
    others = np.setdiff1d(among[harm.rows[among]], test.rows)
    if not len(others):
        return False
    inside, outside = (difference(harm.events[r], harm.control[r], group[r]) for r in (test.exposed, others))
    return inside.low > outside.high or outside.value < min(inside.value / 4, test.evidence.header.settings.tolerance)


def mostly_lost(evidence: Evidence) -> Slice | None:
    """A question or class in which most pairs failed or were cut, however few they are among all."""
    pairs = evidence.asked
    base, classes, lost = pairs.base, pairs.base.decisions.classes, ~pairs.answered | pairs.truncated
    if not lost.any():
        return None
    by_question = [(Slice(classes.ids[c], None), rows) for c, rows in rows_by_key(classes.question_id[base.question])]
    by_class = [(Slice(*classes.names[c]), rows) for c, rows in rows_by_key(_class_of(base)) if c >= 0]
    for place, rows in (*by_question, *by_class):
        # One group may be lost to a passing fault of the server.
        if lost[rows].mean() >= 0.5 and len(Clusters(pairs.group[rows[lost[rows]]])) > 1:
            return place
    return None


def _class_of(base: Answers) -> Ints:
    return base.class_of(np.where(base.labelled, base.gold, base.label))


def not_covered(evidence: Evidence) -> list[Slice]:
    """The questions, and the classes of other questions, that have too few groups to judge."""
    classes, group = evidence.table.decisions.classes, evidence.pairs.group
    questions, members = (
        {code: len(Clusters(group[rows])) for code, rows in evidence.slices(scope)} for scope in ("question", "class")
    )
    enough = {classes.ids[code] for code, groups in questions.items() if groups >= FEWEST_TO_COVER}
    thin = [Slice(classes.ids[code], None) for code, groups in questions.items() if groups < FEWEST_TO_COVER]
    if not members:
        return thin
    return thin + [
        Slice(question, label)
        for code, (question, label) in enumerate(classes.names)
        if question in enough
        and members.get(code, 0) < FEWEST_TO_COVER
        and (code in members or len(classes.names) <= _MOST_CLASSES)
    ]


def figures_by_slice(
    evidence: Evidence, level: Level
) -> tuple[dict[str, SliceFigures], dict[str, dict[str, SliceFigures]]]:
    """By question, and by question and class. Without labels, a class here is the baseline's answer."""
    pairs, classes = evidence.pairs, evidence.table.decisions.classes
    measures = {name: m for name, m in probe_measures(pairs).items() if name in SliceFigures.__struct_fields__}

    def figures(rows: Ints) -> SliceFigures:
        group = pairs.group[rows]
        estimates: dict[str, Any] = {name: m.take(rows).estimate(group, level) for name, m in measures.items()}
        return SliceFigures(groups=len(Clusters(group)), **estimates)

    by_class: dict[str, dict[str, SliceFigures]] = defaultdict(dict)
    members = rows_by_key(np.where(evidence.filled, -1, _class_of(pairs.base)))
    for code, rows in members if pairs.probe.event != "sure" else ():
        if code >= 0 and (len(members) <= _MOST_CLASSES or len(rows) >= FEWEST_TO_COVER):
            question, label = classes.names[code]
            by_class[question][label] = figures(rows)
    return {classes.ids[code]: figures(rows) for code, rows in evidence.slices("question")}, dict(by_class)
