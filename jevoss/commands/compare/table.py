"""The whole result of a table of models by suites.

Ranks admit ties, and come from simultaneous paired tests. A model's best rank is 1 plus the number that beat it, and
its worst is the last less the number that it beats. Unless some test errs, every range holds its true rank.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import comb

from jevoss.analysis.labels import covering
from jevoss.commands.compare.alignment import AlignedAnswers, ComparedTarget
from jevoss.commands.compare.analysis import pair_warnings
from jevoss.commands.compare.changes import question_changes
from jevoss.commands.compare.differences import excludes_zero
from jevoss.commands.compare.table_cells import Averages, Cell, SuiteCells
from jevoss.commands.compare.table_result import (
    METRICS,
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
    TableWarning,
)
from jevoss.commands.probe.slice_tests import FALSE_ALARMS
from jevoss.results.estimate import Difference, MissingDifference, missing
from jevoss.results.messages import Message, Reason
from jevoss.results.run_parts import RunWarning
from jevoss.stats.intervals import Level

Runs = Mapping[str, Mapping[str, ComparedTarget | Message]]
"""By suite and model, the run or why there is none. Every suite lists every model, and a run has its model's name."""

_STILL_DUE = (CellReason.NOT_BEGUN, CellReason.COULD_NOT_BEGIN)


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
        for other in suite.runs[1:]:
            pair = AlignedAnswers([suite.runs[0], other])
            for warning in pair_warnings(pair, question_changes(pair)):
                yield Message(TableWarning.IN_SUITE, suite=suite.name, warning=warning)
