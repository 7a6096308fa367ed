"""A table of models by suites: each model's figures on the items that all share in a suite, their means and ranks.

Ranks admit ties, and come from simultaneous paired tests. A model's best rank is 1 plus the number that beat it, and
its worst is the last less the number that it beats. Unless some test errs, every range holds its true rank.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from statistics import fmean
from typing import cast

import numpy as np

from jevoss.analysis.classes import ClassTable
from jevoss.analysis.groups import group_rows
from jevoss.analysis.labels import covering
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import constant_questions, majority_baseline, mean_metrics
from jevoss.analysis.table import NONE, Answers
from jevoss.commands.compare.alignment import AlignedAnswers, ComparedTarget
from jevoss.commands.compare.analysis import once_each, pair_warnings
from jevoss.commands.compare.changes import question_changes
from jevoss.commands.compare.differences import MeanTest, excludes_zero, probe_harm
from jevoss.commands.compare.result import (
    METRICS,
    PROBE_RATES,
    CellReason,
    CellRun,
    Entry,
    FigureTable,
    Leaderboard,
    LeaderboardResult,
    LeaderboardSettings,
    ModelRow,
    ProbeDescription,
    Rank,
    SuiteColumn,
    TableWarning,
)
from jevoss.commands.probe.slice_tests import FALSE_ALARMS
from jevoss.results.estimate import Difference, Estimate, Figure, Missing, MissingDifference, missing
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import Verdict, VerdictReason
from jevoss.results.run_parts import RunWarning
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, connected, first_equal
from jevoss.stats.intervals import Level, rounded_estimate
from jevoss.stats.reliability import CalibrationError
from jevoss.stats.slices import Slices, macro_average
from jevoss.variants import Event

Runs = Mapping[str, Mapping[str, ComparedTarget | Message]]
"""By suite and model, the run or why there is none. Every suite lists every model, and a run has its model's name."""

_STILL_DUE = (CellReason.NOT_BEGUN, CellReason.COULD_NOT_BEGIN)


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


def summarise_leaderboard(
    runs: Runs, sure: float, notes: Sequence[str] = (), first: str | None = None, last: str | None = None
) -> LeaderboardResult:
    """The runs have one `sure`. `notes` lead the warnings. `first` and `last` are the models that gates are about."""
    suites, models = _suite_cells(runs), list(next(iter(runs.values())))
    averages, probes = Averages(suites), {key: probe for suite in suites for key, probe in suite.probes.items()}
    accuracy, *others = (_Figure(key, models, suites, averages) for key in (*METRICS, *probes))
    figures = [accuracy, *(figure for figure in others if figure.measured)]
    # Weighted Bonferroni. Accuracy matters most, so it gets as much of the error rate as all other figures together.
    weights = dict.fromkeys(figures, 1) | {accuracy: max(sum(figure.tests > 0 for figure in others), 1)}
    total = sum(weight * figure.weighted_tests for figure, weight in weights.items())
    for figure, weight in weights.items():
        figure.run_tests(FALSE_ALARMS * weight / max(total, 1))
    models.sort(key=accuracy.order)
    tables = {figure.key: figure.table(models, probes.get(figure.key), first, last) for figure in figures}
    earlier = {
        suite: {model: run if isinstance(run, Message) else run.before_recheck for model, run in by_model.items()}
        for suite, by_model in runs.items()
    }
    if earlier != runs:
        before = _suite_cells(earlier)
        for key, table in tables.items():
            figure = _Figure(key, models, before, averages)
            tables[key] = covering(table, figure.table(models, table.probe, first, last))
    cells = [(name, by_model[model]) for model in models for name, by_model in runs.items()]
    cell_runs = [_cell_run(name, run) for name, run in cells if isinstance(run, ComparedTarget)]
    due = any(isinstance(run, Message) and run.code in _STILL_DUE for _, run in cells)
    return LeaderboardResult(
        complete=not due and all(run.complete for run in cell_runs),
        warnings=[*(Message(RunWarning.NOTE, text=note) for note in notes), *_warnings(suites, cell_runs)],
        settings=LeaderboardSettings(sure, FALSE_ALARMS, sum(figure.tests for figure in figures)),
        leaderboard=Leaderboard(models, first, last, [suite.column for suite in suites], tables),
        runs=cell_runs,
    )


def _suite_cells(runs: Runs) -> list[SuiteCells]:
    return [SuiteCells(number, name, by_model) for number, (name, by_model) in enumerate(runs.items())]


class _Column:
    """One figure in one suite, or on average."""

    def __init__(self, suite: str | None, cells: dict[str, list[Cell]], weight: int) -> None:
        """`cells` has those behind each model's entry. `weight` is each test's, in sharing out the error rate."""
        self.suite, self.cells, self.weight = suite, cells, weight
        self.ranked = [model for model, row in cells.items() if row and all(cell.is_ranked for cell in row)]
        self.tests = comb(len(self.ranked), 2)
        self.wins: set[tuple[str, str]] = set()
        """Each a winner and a loser."""

    def entry(self, model: str, cell: Cell, models: Sequence[str]) -> Entry:
        beats = [other for other in models if (model, other) in self.wins]
        best, size = 1 + sum(loser == model for _, loser in self.wins), len(self.ranked)
        rank = Rank(best, size - len(beats), size) if model in self.ranked and self.tests else None
        return Entry(
            suite=self.suite, figure=cell.figure, rank=rank, beats=beats, caveat=cell.caveat, verdict=cell.verdict
        )


class _Figure:
    """One figure's cells, averages and ranks."""

    def __init__(self, key: str, models: Sequence[str], suites: Sequence[SuiteCells], averages: Averages) -> None:
        self.key, self._suites, self._averages = key, suites, averages
        self.measured = [suite for suite in suites if any(suite.cell(key, model).is_measured for model in models)]
        """The suites in which some model has the figure. Every average is over all of these."""
        # The average gets as much of the figure's error rate as all suites together.
        self._columns = [
            _Column(name, {model: [suite.cell(key, model) for suite in among] for model in models}, len(among))
            for name, among in [(None, self.measured), *((suite.name, [suite]) for suite in suites)]
        ]
        self._means = {model: self._mean(model) for model in models}
        self.tests = sum(column.tests for column in self._columns)
        self.weighted_tests = sum(column.weight * column.tests for column in self._columns)

    def _mean(self, model: str) -> Cell:
        cells = {suite.name: suite.cell(self.key, model) for suite in self.measured}
        if not cells:
            return Cell(self._suites[0].cell(self.key, model).figure)
        if lacking := [name for name, cell in cells.items() if not cell.is_measured]:
            return Cell(missing(CellReason.LACKS_SUITES, suites=lacking))
        doubts = (
            Message(CellReason.IN_SUITE, suite=name, reason=cell.caveat) for name, cell in cells.items() if cell.caveat
        )
        return Cell(self._averages.estimate(list(cells.values())), doubt=next(doubts, None))

    def run_tests(self, alpha: float) -> None:
        """`alpha` is the chance of a false ordering in a test of weight 1."""
        usual = self._averages.level
        for column in self._columns:
            strict = Level(alpha * column.weight / 2, usual.sequential)
            for a, b in combinations(column.ranked, 2):
                cells = list(zip(column.cells[a], column.cells[b], strict=True))
                test = self._averages.test(
                    [(x.rows, x.tested, y.tested) for x, y in cells if x.rows and x.tested and y.tested]
                )
                gap = test.difference(usual)
                # A probe is tested on what exceeds noise, and a model must not win by being noisier.
                shown = sum((y.figure.value or 0) - (x.figure.value or 0) for x, y in cells)
                if excludes_zero(gap) and shown * (gap.value or 0) > 0 and test.significant(strict):
                    column.wins.add((b, a) if (shown > 0) == self.key.endswith("accuracy") else (a, b))

    def order(self, model: str) -> tuple[bool, float, str]:
        """Models with no average come last."""
        average = self._means[model].figure.value
        return average is None, -(average or 0), model

    def _difference(self, a: Sequence[Cell], b: Sequence[Cell]) -> Difference | MissingDifference:
        cells = ((x, y) for x, y in zip(a, b, strict=True) if x.is_measured and y.is_measured)
        parts = [(x.rows, x.shown, y.shown) for x, y in cells if x.rows and x.shown and y.shown]
        if not parts or len(parts) < len(a):
            return MissingDifference(reason=Message(Reason.NOT_COMPARED if self.key == "ece" else Reason.NOT_SHARED))
        return self._averages.test(parts).difference(self._averages.level)

    def table(
        self, models: Sequence[str], probe: ProbeDescription | None, first: str | None, last: str | None
    ) -> FigureTable:
        average, *by_suite = self._columns
        rows = [
            ModelRow(
                model,
                average.entry(model, self._means[model], models),
                [column.entry(model, column.cells[model][0], models) for column in by_suite],
            )
            for model in models
        ]
        weights = [1 / len(self.measured) if suite in self.measured else 0.0 for suite in self._suites]
        if first is None or last is None or first == last:
            return FigureTable(probe, weights, rows, None)
        differences = [self._difference(column.cells[first], column.cells[last]) for column in self._columns]
        return FigureTable(probe, weights, rows, differences)


def _cell_run(suite: str, run: ComparedTarget) -> CellRun:
    result = run.result
    return CellRun(
        model=run.name,
        suite=suite,
        run=result.run,
        complete=result.complete,
        answered_by=result.target.models,
        latency=result.latency,
        cost=result.cost,
        warnings=result.warnings,
        doubts=result.doubts,
        errors=result.errors,
    )


def _warnings(suites: Sequence[SuiteCells], runs: Sequence[CellRun]) -> Iterator[Message]:
    """The table's holes, and what differs between its runs besides the model."""
    if unfinished := [f"{run.model} on {run.suite}" for run in runs if not run.complete]:
        yield Message(TableWarning.INCOMPLETE, runs=unfinished)
    absent: dict[tuple[str, Message], list[str]] = defaultdict(list)
    answered_by: dict[str, set[frozenset[str]]] = defaultdict(set)
    for suite in suites:
        for model, reason in suite.absent.items():
            absent[model, reason].append(suite.name)
        for run in suite.runs:
            answered_by[run.name].add(frozenset(run.table.traffic.first_models))
    for (model, reason), names in absent.items():
        yield Message(TableWarning.ABSENT, model=model, suites=names, reason=reason)
    for model, seen in answered_by.items():
        if len(seen) > 1:
            yield Message(TableWarning.SEVERAL_MODELS, model=model, models=sorted(frozenset().union(*seen)))
    for suite in suites:
        most = max((run.table.baseline.count_items() for run in suite.runs), default=0)
        if suite.aligned and most > suite.aligned.items:
            yield Message(TableWarning.UNSHARED, suite=suite.name, shared=suite.aligned.items, most=most)
    found = [(f"{run.model} on {run.suite}", warning) for run in runs for warning in run.warnings]
    for suite in suites:
        pairs = (AlignedAnswers([suite.runs[0], other]) for other in suite.runs[1:])
        found += [(suite.name, warning) for pair in pairs for warning in pair_warnings(pair, question_changes(pair))]
    yield from once_each(found, len(runs))
