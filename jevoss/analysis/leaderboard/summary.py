"""A table's whole result."""

from collections.abc import Mapping, Sequence

from jevoss.analysis.comparison.alignment import ComparedTarget
from jevoss.analysis.labelling.summary import covering
from jevoss.analysis.leaderboard.averages import Averages
from jevoss.analysis.leaderboard.cells import METRICS, Cell, SuiteCells
from jevoss.analysis.leaderboard.ranks import Ranking, run_tests
from jevoss.analysis.leaderboard.warnings import table_warnings
from jevoss.analysis.probing.evidence import FALSE_ALARMS
from jevoss.results.estimate import Difference, Estimate, MissingDifference, missing
from jevoss.results.leaderboard import (
    CellReason,
    CellRun,
    Entry,
    FigureTable,
    Leaderboard,
    LeaderboardResult,
    LeaderboardSettings,
    ModelRow,
    ProbeDescription,
)
from jevoss.results.messages import Message, Reason
from jevoss.results.run import RunWarning

Runs = Mapping[str, Mapping[str, ComparedTarget | Message]]
"""By suite and model, the run or why there is none. Every suite lists every model, and a run has its model's name."""

_STILL_DUE = (CellReason.NOT_BEGUN, CellReason.COULD_NOT_BEGIN)


def summarise_leaderboard(
    runs: Runs, sure: float, notes: Sequence[str] = (), first: str | None = None, last: str | None = None
) -> LeaderboardResult:
    """The runs have one `sure`. `notes` lead the warnings. `first` and `last` are the models that gates are about."""
    suites = [SuiteCells(number, name, by_model) for number, (name, by_model) in enumerate(runs.items())]
    models, averages = list(next(iter(runs.values()))), Averages(suites)
    probes = {key: probe for suite in suites for key, probe in suite.probes.items()}
    figures = [_Figure(key, models, suites, averages) for key in (*METRICS, *probes)]
    figures = [figure for figure in figures if figure.measured or figure.key == "accuracy"]
    # Accuracy matters most, so it gets as much of the error rate as all other figures together.
    others = sum(any(ranking.tests for ranking in figure.rankings) for figure in figures[1:])
    for ranking in figures[0].rankings:
        ranking.weight *= max(others, 1)
    rankings = [ranking for figure in figures for ranking in figure.rankings]
    run_tests(rankings, averages)
    models.sort(key=figures[0].order)
    cells = [(name, by_model[model]) for model in models for name, by_model in runs.items()]
    cell_runs = [_cell_run(name, run) for name, run in cells if isinstance(run, ComparedTarget)]
    due = any(isinstance(run, Message) and run.code in _STILL_DUE for _, run in cells)
    tables = {figure.key: figure.table(models, probes.get(figure.key), first, last) for figure in figures}
    if (earlier := _before_recheck(runs)) != runs:
        before = [SuiteCells(number, name, by_model) for number, (name, by_model) in enumerate(earlier.items())]
        for key, table in tables.items():
            figure = _Figure(key, models, before, Averages(before))
            tables[key] = covering(table, figure.table(models, table.probe, first, last))
    return LeaderboardResult(
        complete=not due and all(run.complete for run in cell_runs),
        warnings=[*(Message(RunWarning.NOTE, text=note) for note in notes), *table_warnings(suites, cell_runs)],
        settings=LeaderboardSettings(sure, FALSE_ALARMS, sum(ranking.tests for ranking in rankings)),
        leaderboard=Leaderboard(models, first, last, [suite.column for suite in suites], tables),
        runs=cell_runs,
    )


def _before_recheck(runs: Runs) -> Runs:
    return {
        suite: {model: run if isinstance(run, Message) else run.before_recheck for model, run in by_model.items()}
        for suite, by_model in runs.items()
    }


class _Figure:
    """One figure's cells, averages and rankings."""

    def __init__(self, key: str, models: Sequence[str], suites: Sequence[SuiteCells], averages: Averages) -> None:
        self.key, self._suites, self._estimator = key, [suite.name for suite in suites], averages
        self._cells = {model: [suite.cell(key, model) for suite in suites] for model in models}
        self.measured = [
            at for at in range(len(suites)) if any(isinstance(row[at].figure, Estimate) for row in self._cells.values())
        ]
        """The suites in which some model has the figure. Every average is over all of these."""
        self._averages = {model: self._average(cells) for model, cells in self._cells.items()}
        self._columns = [self.measured, *([at] for at in range(len(suites)))]
        """The suites behind the average, and behind each cell."""
        # The average gets as much of the figure's error rate as all suites together.
        self.rankings = [self._ranking(places) for places in self._columns]

    def _average(self, row: Sequence[Cell]) -> Cell:
        if not self.measured:
            return Cell(row[0].figure)
        if lacking := [self._suites[at] for at in self.measured if not isinstance(row[at].figure, Estimate)]:
            return Cell(missing(CellReason.LACKS_SUITES, suites=lacking))
        cells = [row[at] for at in self.measured]
        caveats = ((self._suites[at], row[at].caveat) for at in self.measured if row[at].caveat)
        caveat = next((Message(CellReason.IN_SUITE, suite=suite, reason=reason) for suite, reason in caveats), None)
        return Cell(self._estimator.estimate(cells), caveat=caveat)

    def _ranking(self, places: Sequence[int]) -> Ranking:
        cells = {model: [row[at] for at in places] for model, row in self._cells.items()}
        ranked = {model: row for model, row in cells.items() if row and all(cell.tested for cell in row)}
        return Ranking({**ranked}, self.key.endswith("accuracy"), len(places))

    def order(self, model: str) -> tuple[bool, float, str]:
        """Models with no average come last."""
        average = self._averages[model].figure.value
        return average is None, -(average or 0), model

    def _difference(self, a: str, b: str, places: Sequence[int]) -> Difference | MissingDifference:
        cells = [(self._cells[a][at], self._cells[b][at]) for at in places]
        parts = [(x.rows, x.shown, y.shown) for x, y in cells if x.rows and x.shown and y.shown]
        if not parts or len(parts) < len(places):
            return MissingDifference(reason=Message(Reason.NOT_COMPARED if self.key == "ece" else Reason.NOT_SHARED))
        return self._estimator.test(parts).difference(self._estimator.level)

    def table(
        self, models: Sequence[str], probe: ProbeDescription | None, first: str | None, last: str | None
    ) -> FigureTable:
        rows = []
        for model in models:
            parts = zip((None, *self._suites), (self._averages[model], *self._cells[model]), self.rankings, strict=True)
            average, *cells = (
                Entry(
                    suite=suite,
                    figure=cell.figure,
                    rank=ranking.rank(model),
                    beats=[other for other in models if other in ranking.beaten_by(model)],
                    caveat=cell.caveat,
                    verdict=cell.verdict,
                )
                for suite, cell, ranking in parts
            )
            rows.append(ModelRow(model, average, cells))
        weights = [1 / len(self.measured) if at in self.measured else 0.0 for at in range(len(self._suites))]
        if first is None or last is None or first == last:
            return FigureTable(probe, weights, rows, None)
        return FigureTable(probe, weights, rows, [self._difference(first, last, places) for places in self._columns])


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
