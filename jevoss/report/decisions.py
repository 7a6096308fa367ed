"""Every decision of a report as a row: of a decisions file, a CSV file, a data frame or the page."""

import csv
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import isnan
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct

from jevoss.analysis.table import NONE, Answers, QuestionInfo, Table, Trials
from jevoss.data.items import Item
from jevoss.errors import InputError
from jevoss.report.escaping import as_cell
from jevoss.report.files import Subject
from jevoss.results.fit import FitResult
from jevoss.results.run import RunResult
from jevoss.runs.log import Run
from jevoss.stats.arrays import Distributions
from jevoss.variants import SEARCH, Variant

KEYS = ("item", "field", "kind", "lang", "values", "probs", "gold", "gold_dist", "tags", "answer")
"""What each line of a decisions file has."""
if TYPE_CHECKING:
    import pandas as pd

Rows = Iterator[Sequence[object]]

COLUMNS = (
    *("target", "item", "question", "probe", "variant", "gold", "answer", "probability", "right"),
    *("probability_change", "baseline_answer"),
)
_NUMBERS = {"right": "Int64", "probability": float, "probability_change": float, "weight": float}


class Decision(Struct):
    """The answer to one question about one item, in the baseline's terms. Whatever is absent is None."""

    answers: Answers
    row: int
    question: QuestionInfo
    probe: str | None
    variant: str
    placebo: bool
    log_offset: int
    """Where the variant lies in the run log."""
    gold: str | None
    answer: str | None
    probability: float | None
    baseline_answer: str | None
    probability_change: float | None

    @property
    def changed(self) -> bool:
        """By a probe. A placebo is a control, and counts in no probe's rate."""
        return not self.placebo and len({self.answer, self.baseline_answer} - {None}) == 2

    @property
    def item(self) -> Item:
        return self.answers.item_at(self.row)

    @property
    def call(self) -> str:
        """The id by which `ask --finding` sends it again."""
        return f"call-{self.log_offset}"

    @property
    def weight(self) -> float | None:
        if self.gold is None:
            return None
        return 1.0 if self.answers.weight is None else float(self.answers.weight[self.row])


class TargetAnswers(NamedTuple):
    name: str
    table: Table
    run: RunResult | None
    out_of_scope: Collection[str]
    """The probes whose variants have no right answer."""

    def by_probe(self) -> dict[str | None, Answers]:
        """The baseline's come first, under None."""
        table = self.table
        searched = sorted(table.stages[SEARCH].trials.items()) if SEARCH in table.stages else ()
        return {None: table.baseline, **{probe: table.shown_trials(probe) for probe in table.trials}, **dict(searched)}

    def decisions(self) -> Iterator[Decision]:
        for probe, answers in self.by_probe().items():
            yield from self.under(probe, answers)

    def under(self, probe: str | None, answers: Answers) -> Iterator[Decision]:
        base, absent = self.table.baseline_with_extra().at(answers.decision), np.full(len(answers), NONE)
        variant, log_offset = (answers.variant, answers.log_offset) if isinstance(answers, Trials) else (absent, absent)
        change = (answers.dists.pick(base.label) - base.probability).round(6) + 0.0
        # A memory view yields Python's numbers one at a time, where a list would hold them all.
        columns = zip(
            answers.question.data,
            variant.data,
            log_offset.data,
            answers.label_texts(absent if probe in self.out_of_scope else answers.gold),
            answers.label_texts(answers.label),
            map(_known, answers.stated.data),
            answers.label_texts(base.label),
            map(_known, change.data),
            strict=True,
        )
        for row, (question, number, *values) in enumerate(columns):
            name, placebo = self.table.variants[probe][number] if probe else ("baseline", False)
            yield Decision(answers, row, self.table.decisions.questions[question], probe, name, placebo, *values)

    def variants(self, decisions: Iterable[Decision]) -> dict[int, Variant]:
        """By place in the run log. A table does not hold what a variant changed, so that is read from there."""
        wanted = {decision.log_offset for decision in decisions if decision.probe}
        if not (wanted and self.run and self.run.run):
            return {}
        run = Run(self.run.run, list(self.table.decisions.items))
        variants = {at: record.variant for at, record in run.records(min(wanted)) if at in wanted and record.variant}
        if run.header.created != self.run.settings.created or len(variants) < len(wanted):
            raise InputError(
                f"{self.run.run} no longer holds the run of this report, so its probes' text cannot be read."
            )
        return variants


def _known(number: float) -> float | None:
    return None if isnan(number) else number


def probabilities(dists: Distributions, row: int) -> list[float] | None:
    start = dists.offset[row]
    return dists.pool[start : start + dists.size[row]].tolist() if dists.known[row] else None


def targets(subject: Subject) -> Iterator[TargetAnswers]:
    result = subject.result
    runs: dict[str, RunResult] = {run.target.name: run for run in result.evaluations()}
    of_fit = result.out_of_scope_probes if isinstance(result, FitResult) else []
    for name, table in subject.tables.items():
        run = runs.get(name)
        probes = (run and run.probes) or {}
        yield TargetAnswers(name, table, run, [probe for probe in probes if probes[probe].event == "sure"] or of_fit)


def render_jsonl(subject: Subject) -> Iterable[str]:
    """A run's baseline as a decisions file: one JSON line a decision, which `compare` reads."""
    if len(subject.tables) != 1:
        raise InputError(
            "A decisions file (.jsonl) holds the answers of one run. For each run, use: "
            "jevoss report RUN --out FILE.jsonl"
        )
    return _lines(next(targets(subject)))


def _lines(target: TargetAnswers) -> Iterator[str]:
    answers, decisions = target.table.baseline, target.table.decisions
    gold_dists, group_sizes = decisions.gold_dist[answers.decision], np.bincount(decisions.groups.of_item)
    for decision in target.under(None, answers):
        item, group = decision.item, answers.group[decision.row]
        probs, gold_dist = probabilities(answers.dists, decision.row), probabilities(gold_dists, decision.row)
        name, kind, labels = decision.question
        values = (item.id, name, kind, item.lang, labels, probs, decision.gold, gold_dist, item.tags, decision.answer)
        line: dict[str, object] = dict(zip(KEYS, values, strict=True))
        if group_sizes[group] > 1:
            line["group"] = decisions.items[group].id
        if answers.weight is not None and decision.gold is not None:
            line["weight"] = decision.weight
        yield json.dumps(line) + "\n"


def render_csv(subject: Subject) -> Iterable[str]:
    columns, rows = _table(subject)
    # `writerow` returns what `write` does, which here is the line itself.
    line, escape = csv.writer(SimpleNamespace(write=str)).writerow, lru_cache(as_cell)
    lines = (line([escape(value) if isinstance(value, str) else value for value in row]) for row in rows)
    # Without a byte-order mark, Excel reads the file in the system's default encoding.
    return chain(["\ufeff", line(columns)], lines)


def frame(subject: Subject) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError:
        raise InputError("to_frame() needs pandas. Install it with: pip install pandas") from None
    columns, rows = _table(subject)
    # A column that has gaps, or only gaps, keeps its type.
    return pd.DataFrame(rows, columns=columns).astype({name: _NUMBERS[name] for name in columns if name in _NUMBERS})


def _table(subject: Subject) -> tuple[Sequence[str], Rows]:
    """The columns' names, and the rows. Whatever is absent is None."""
    if own_rows := subject.result.view("rows"):
        columns, rows = own_rows(subject.result)
        return columns, rows
    if not subject.tables:
        raise InputError("This report holds no decisions to list. For a run's, use: jevoss report RUN --out FILE.csv")
    weighted = any(table.decisions.weight is not None for table in subject.tables.values())
    columns = list(COLUMNS)
    if weighted:
        columns.append("weight")
    if subject.with_text:
        columns.append("text")
    return columns, _decisions(subject, weighted)


def _decisions(subject: Subject, weighted: bool) -> Rows:
    for target in targets(subject):
        variants = target.variants(target.decisions()) if subject.with_text else {}
        for each in target.decisions():
            row: list[object] = [target.name, each.item.id, each.question.name, each.probe, each.variant]
            row += (
                each.gold,
                each.answer,
                each.probability,
                None if each.gold is None else int(each.answer == each.gold),
            )
            row += (each.probability_change, each.baseline_answer) if each.probe else (None, None)
            if weighted:
                row.append(each.weight)
            if subject.with_text:
                request, variant = each.item.request(), variants.get(each.log_offset)
                state = (variant.apply(request) if variant else request).state or None
                row.append(state if isinstance(state, str | None) else json.dumps(state, ensure_ascii=False))
            yield row
