"""A table's cells: each model's figures on the items that the models share in a suite, and their mean over suites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import cast

import numpy as np

from jevoss.analysis.classes import ClassTable
from jevoss.analysis.groups import connected, first_equal, group_rows
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import constant_questions, majority_baseline, mean_metrics
from jevoss.analysis.table import NONE, Answers
from jevoss.commands.compare.alignment import AlignedAnswers, ComparedTarget
from jevoss.commands.compare.differences import MeanTest
from jevoss.commands.compare.table_result import METRICS, PROBE_RATES, CellReason, ProbeDescription, SuiteColumn
from jevoss.commands.compare.winners import probe_harm
from jevoss.results.estimate import Estimate, Figure, Missing, missing
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import Verdict, VerdictReason
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.intervals import Level, rounded_estimate
from jevoss.stats.reliability import CalibrationError
from jevoss.stats.slices import Slices, macro_average
from jevoss.variants import Event


def probe_key(name: str, event: Event) -> str:
    """The key of the figure that a table shows for a probe."""
    return f"{name}.{PROBE_RATES[event == 'sure']}"


@dataclass(frozen=True)
class Rows:
    """What a suite's figure is a mean over. The mean is taken in each stratum, and these are then weighted."""

    suite: int
    item: Ints
    group: Ints
    stratum: Ints
    weight: Floats
    """That of the row's stratum."""


@dataclass(frozen=True)
class Cell:
    figure: Figure
    rows: Rows | None = None
    shown: Measure | None = None
    """The values behind the figure, unless it is no mean."""
    tested: Measure | None = None
    """The values that rank it."""
    objection: Message | None = None
    """Why it is not ranked."""
    doubt: Message | None = None
    """Why it may mislead, though it is ranked."""
    verdict: Verdict | None = None

    @property
    def is_measured(self) -> bool:
        return isinstance(self.figure, Estimate)

    @property
    def is_ranked(self) -> bool:
        return self.is_measured and self.tested is not None and self.objection is None

    @property
    def caveat(self) -> Message | None:
        return self.objection or self.doubt if self.is_measured else None


class SuiteCells:
    """`runs` has each model's run of the suite, or the reason why there is none."""

    def __init__(self, number: int, name: str, runs: Mapping[str, ComparedTarget | Message]) -> None:
        self.number, self.name = number, name
        self.absent = {model: run for model, run in runs.items() if isinstance(run, Message)}
        self.absent |= _unusable([run for run in runs.values() if isinstance(run, ComparedTarget)])
        self.runs = [run for model, run in runs.items() if isinstance(run, ComparedTarget) and model not in self.absent]
        self.aligned = AlignedAnswers(self.runs, weighted=False) if self.runs else None
        if self.aligned is not None and not len(self.aligned):
            self.absent |= {run.name: Message(Reason.NO_SHARED_DECISIONS) for run in self.runs}
            self.runs, self.aligned = [], None
        self.probes: dict[str, ProbeDescription] = {}
        """By the key of each one's figure."""
        self._cells: dict[tuple[str, str], Cell] = {}
        if self.aligned is not None:
            self._add_metrics(self.aligned)
            for probe in dict.fromkeys(name for run in self.runs for name in run.probes):
                self._add_probe(self.aligned, probe)

    def cell(self, key: str, model: str) -> Cell:
        reason = self.absent.get(model) or Message(Reason.PROBE_NOT_RUN)
        return self._cells.get((key, model)) or Cell(Missing(reason=reason))

    @property
    def column(self) -> SuiteColumn:
        if (aligned := self.aligned) is None:
            nothing = missing(Reason.NOTHING_ASKED)
            return SuiteColumn(name=self.name, items=0, groups=0, decisions=0, majority_baseline=nothing)
        about = self.runs[0].header.suite
        return SuiteColumn(
            name=self.name,
            items=aligned.items,
            groups=len(np.unique(aligned.group)),
            decisions=len(aligned),
            majority_baseline=majority_baseline(aligned.answers[0][aligned.labelled], aligned.level),
            labels_by=about.labels_by,
            licence=about.licence,
            credit=about.credit,
        )

    def _rows(self, answers: Answers) -> Rows:
        return Rows(self.number, answers.item, answers.group, np.zeros(len(answers), np.int64), np.ones(len(answers)))

    def _add_metrics(self, aligned: AlignedAnswers) -> None:
        rows, level = self._rows(aligned.answers[0]), aligned.level
        measures = [mean_metrics(answers, aligned.labelled, aligned.sure) for answers in aligned.answers]
        briers = _on_shared_rows([each["brier"] for each in measures])
        by_class = _by_class(rows, aligned)
        for run, answers, means, (brier, gaps) in zip(self.runs, aligned.answers, measures, briers, strict=True):
            right, incomplete = means["accuracy"], _incomplete(run)
            constant = Message(VerdictReason.CONSTANT_MODEL) if constant_questions(answers)[1] else None
            accuracy = Cell(right.estimate(rows.group, level), rows, right, right, incomplete, constant)
            balanced = ClassTable(answers[aligned.labelled], level).macro_averages()[0]
            score = Cell(brier.estimate(rows.group, level), rows, brier, brier, incomplete or gaps, constant)
            error, scored = score.figure, answers[brier.rows]
            if len(scored):
                error = CalibrationError(scored.probability, scored.right, rows.group[brier.rows]).estimate(level)
            # The ECE ranks nothing, since a model that always states the base rates has none.
            ece = Cell(error, doubt=score.caveat)
            cells = (accuracy, replace(accuracy, figure=balanced, rows=by_class), score, ece)
            self._cells |= {(key, run.name): cell for key, cell in zip(METRICS, cells, strict=True)}

    def _add_probe(self, aligned: AlignedAnswers, probe: str) -> None:
        trials, runs = aligned.align_trials(probe), [run for run in self.runs if probe in run.probes]
        info, rows = runs[0].probes[probe], self._rows(trials.pairs[0].trial)
        self.probes[key := probe_key(probe, info.event)] = ProbeDescription(probe, info.change, info.event)
        rates = _on_shared_rows([each[key.rpartition(".")[2]] for each in trials.measures()])
        for run, pairs, (shown, gaps) in zip(runs, trials.pairs, rates, strict=True):
            result = (run.result.probes or {})[probe]
            figure = shown.estimate(rows.group, aligned.level)
            if not len(pairs):
                why = Message(Reason.DIFFERENT_CHANGES) if trials.available else result.reason
                figure = Missing(reason=why) if why else figure
            objection = _incomplete(run) or result.caveat or gaps or _no_skill(run)
            harm = probe_harm(pairs, result).within(shown.rows)
            self._cells[key, run.name] = Cell(figure, rows, shown, harm, objection, verdict=result.verdict)


def _unusable(runs: Sequence[ComparedTarget]) -> dict[str, Message]:
    """The runs with no answer, and those that were cut so short that they would take most items from the others."""
    reasons = {
        run.name: Message(CellReason.NO_ANSWER, cause=run.result.errors[0].message)
        if run.result.errors
        else Message(Reason.NOTHING_ASKED)
        for run in runs
        if not (run.table.baseline.label != NONE).any()
    }
    sizes = {run: run.table.baseline.count_items() for run in runs if run.name not in reasons}
    whole = [size for run, size in sizes.items() if size == len(run.table.decisions.items)]
    usual = min(whole) if whole else max(sizes.values(), default=0)
    short = {run.name: size for run, size in sizes.items() if 2 * size < usual}
    return reasons | {name: Message(CellReason.CUT_SHORT, items=size, usual=usual) for name, size in short.items()}


def _on_shared_rows(measures: Sequence[Measure]) -> list[tuple[Measure, Message | None]]:
    """A model that lacks many rows does not take them from the others, and gets a caveat in place of a rank."""
    counts = [int(measure.rows.sum()) for measure in measures]
    gaps = [
        Message(CellReason.FEW_ROWS) if any(counts) and not is_enough(count, max(counts)) else None for count in counts
    ]
    shared = np.all([measure.rows for measure, gap in zip(measures, gaps, strict=True) if not gap], axis=0)
    return [(measure.within(shared), gap) for measure, gap in zip(measures, gaps, strict=True)]


def _by_class(rows: Rows, aligned: AlignedAnswers) -> Rows:
    """Each question has the same weight, which its classes share equally."""
    answers, labelled = aligned.answers[0], aligned.labelled
    gold, weight = answers.class_of(answers.gold), np.zeros(len(answers))
    if labelled.any():
        questions = Slices(answers.decisions.classes.question_id[answers.question[labelled]], gold[labelled])
        weight[labelled] = 1 / questions.clusters[questions.rows.index] / len(questions.keys)
    return replace(rows, stratum=gold, weight=weight)


def _incomplete(run: ComparedTarget) -> Message | None:
    return None if run.result.complete else Message(CellReason.INCOMPLETE)


def _no_skill(run: ComparedTarget) -> Message | None:
    """A model that ignores its input is hard to upset."""
    labelled = isinstance(run.result.metrics.accuracy, Estimate)
    return Message(CellReason.NO_SKILL) if labelled and not run.beats_majority else None


class Averages:
    def __init__(self, suites: Sequence[SuiteCells]) -> None:
        self.level = Level(sequential=any(suite.aligned.level.sequential for suite in suites if suite.aligned))
        self._groups = _groups_across(suites)

    def estimate(self, cells: Sequence[Cell]) -> Estimate:
        """Each cell has a figure."""
        figures = [cell.figure for cell in cells if isinstance(cell.figure, Estimate)]
        parts = [(cell.rows, cell.shown) for cell in cells if cell.rows and cell.shown]
        n = sum(figure.n for figure in figures)
        if len(parts) < 2:
            # The ECE's bias does not average out, so its interval is no narrower than those of its cells.
            value, low, high = map(fmean, zip(*((f.value, f.low, f.high) for f in figures), strict=True))
            return rounded_estimate(value, low, high, n)
        upper = parts[0][1].upper
        values = _joined([shown.values[shown.rows] for _, shown in parts])
        stratum, group, weight = self._stacked([(rows, shown.rows) for rows, shown in parts])
        slices = Slices(stratum, group)
        mean = macro_average(slices, values if upper == 1 else values / upper, slices.rows.sums(weight), n, self.level)
        return rounded_estimate(mean.value * upper, mean.low * upper, mean.high * upper, n)

    def test(self, parts: Sequence[tuple[Rows, Measure, Measure]]) -> MeanTest:
        """Of two models, from their values in one suite or several. A weighted mean is a mean of weighted values."""
        rows, a, b = parts[0]
        if len(parts) == 1 and not rows.stratum.any():
            return MeanTest(a, b, rows.group)
        kept = [a.rows & b.rows for _, a, b in parts]
        _, group, weight = self._stacked([(part[0], rows) for part, rows in zip(parts, kept, strict=True)])
        scale = weight * len(weight)

        def weighted(measures: Sequence[Measure]) -> Measure:
            values = _joined([m.values[rows] for m, rows in zip(measures, kept, strict=True)]) * scale
            minus = [m.minus[rows] for m, rows in zip(measures, kept, strict=True) if m.minus is not None]
            everywhere, upper = np.ones(len(scale), bool), a.upper * float(scale.max(initial=1))
            return Measure(everywhere, values, a.if_empty, _joined(minus) * scale if minus else None, upper)

        return MeanTest(weighted([part[1] for part in parts]), weighted([part[2] for part in parts]), group)

    def _stacked(self, parts: Sequence[tuple[Rows, Flags]]) -> tuple[Ints, Ints, Floats]:
        """For the kept rows of all suites, each one's stratum, group and weight. The weights add up to 1."""
        strata, groups, weights = [], [], []
        for at, (rows, kept) in enumerate(parts):
            stratum = Clusters(rows.stratum[kept])
            strata.append(stratum.index * len(parts) + at)
            groups.append(self._groups[rows.suite][rows.item[kept]])
            weights.append(rows.weight[kept] / stratum.sizes[stratum.index] / len(parts))
        return np.concatenate(strata), np.concatenate(groups), np.concatenate(weights)


def _joined(parts: Sequence[Floats | Flags]) -> Floats | Flags:
    return cast("Floats | Flags", np.concatenate(parts))


def _groups_across(suites: Sequence[SuiteCells]) -> dict[int, Ints]:
    """Each item's group, by suite, in numbers that all suites share.

    Suites need not be independent. They may hold the same states, or be translations, which have the same size and ids.
    """
    runs = {suite.number: suite.runs[0] for suite in suites if suite.runs}
    if not runs:
        return {}
    decisions = [run.table.decisions for run in runs.values()]
    starts = np.cumsum([0, *(len(each.items) for each in decisions[:-1])])
    groups = np.concatenate([each.groups.of_item + start for each, start in zip(decisions, starts, strict=True)])
    ids = [hash((run.header.suite.size, item.id)) for run in runs.values() for item in run.table.decisions.items]
    states = np.concatenate([each.groups.digests[0] for each in decisions])
    # A customer of 0 stands for none.
    joint = group_rows(states, customers=connected(groups, first_equal(np.array(ids))) + 1)
    return dict(zip(runs, np.split(joint, starts[1:]), strict=True))
