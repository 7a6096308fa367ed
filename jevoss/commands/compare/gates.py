"""Gates on a comparison. On a table, each is about the last model's average, or with `[SUITE]` about one cell."""

from collections.abc import Iterable, Sequence

from jevoss.analysis.slice_names import Slice
from jevoss.commands.compare.grid import Grid, items_of
from jevoss.commands.compare.result import (
    METRICS,
    PROBE_RATES,
    CellReason,
    CompareResult,
    Entry,
    FigureTable,
    LeaderboardResult,
)
from jevoss.commands.compare.table import probe_key
from jevoss.commands.evaluate.gates import RunFigures, check_gates
from jevoss.errors import InputError
from jevoss.report.gates import DIFF, Figures, Gate, with_caveat
from jevoss.results.command import GateReason, GateResult
from jevoss.results.estimate import Estimate, Figure, Missing, missing
from jevoss.results.messages import Message, Reason
from jevoss.results.run import Doubt
from jevoss.runs.runner import Runner


class TableFigures(Figures):
    """Every figure is unmeasured at first, as that of a probe that fits no suite remains."""

    noun, brackets = "table", "suite"

    def __init__(self, probe_keys: Iterable[str], suites: Sequence[str], first: str | None, last: str | None) -> None:
        """`first` and `last` are the models that were named so, or None where a folder of several stands there."""
        self.first, self.last = first, last
        self.columns: list[Slice | None] = [None, *((suite, None) for suite in suites)]
        keys = [*METRICS, *probe_keys]
        keys += [DIFF + key for key in keys if key != "ece"]
        super().__init__({key: dict.fromkeys(self.columns, missing(CellReason.IN_NO_SUITE)) for key in keys})

    def find(self, gate: Gate) -> Slice | None:
        within, is_difference = super().find(gate), gate.key.startswith(DIFF)
        if self.last is None or (is_difference and self.first in (None, self.last)):
            which = "the last model minus the first" if is_difference else "the last model"
            raise InputError(
                f'The gate "{gate.text}" is about {which}. Give each model as a separate argument, in that order.'
            )
        return within

    def explain(self, gate: Gate, within: Slice | None, outcome: GateResult) -> GateResult:
        """An average can hide a suite that is shown to be beyond the bound."""
        beyond = [
            (figure.value, column)
            for column, figure in self.by_key[gate.key].items()
            if column and isinstance(figure, Estimate)
            if (figure.high < gate.bound if gate.is_floor else figure.low > gate.bound)
        ]
        if within or not beyond:
            return outcome
        value, column = min(beyond) if gate.is_floor else max(beyond)
        option = self.option(gate.key, column, gate.sign, gate.bound)
        caveat = Message(GateReason.FAILS_IN_SUITE, suite=column[0], value=value, bound=gate.bound, option=option)
        return with_caveat(outcome, caveat)


def check_grid_gates(grid: Grid, gates: Sequence[Gate]) -> None:
    """Before any request: refuse a gate on a figure that the comparison will not have."""
    # A target without a policy acts at --sure, so it has a side in a policy's differences too.
    differences = [gate for gate in gates if gate.key.startswith(DIFF) and not gate.key.startswith(f"{DIFF}policy.")]
    if grid.is_table:
        for model, its_gates in ((grid.last, gates), (grid.first, differences)):
            headers = [run.header for place, run in grid.runs.items() if model in (None, place.model)]
            keys = {probe_key(probe.name, probe.event) for header in headers for probe in header.probes}
            for gate in its_gates:
                TableFigures(keys, grid.suites, grid.first, grid.last).find(gate)
        return
    first, *_, last = grid.runs.items()
    for (place, run), its_gates in ((last, gates), (first, [gate for gate in differences if gate.within is None])):
        if isinstance(run, Runner):
            variants = run.header.variant_keys
        elif run.header.status == "complete":
            variants = {f"{probe}/{each.name}" for probe, infos in run.table.variants.items() for each in infos}
        else:  # It may not have reached a variant, which then fails its gate as unmeasured.
            continue
        try:
            check_gates(its_gates, items_of(run), run.header, variants, comparing=True)
        except InputError as error:
            raise InputError(f"{place.model}: {error}") from None


def table_figures(result: LeaderboardResult, gates: Sequence[Gate]) -> TableFigures:
    board, keys = result.leaderboard, [*result.leaderboard.figures, *(gate.key.removeprefix(DIFF) for gate in gates)]
    probe_keys = [key for key in keys if key.partition(".")[2] in PROBE_RATES]
    figures = TableFigures(probe_keys, [suite.name for suite in board.suites], board.first, board.last)
    figures.group_size = sum(suite.items for suite in board.suites) / max(sum(s.groups for s in board.suites), 1)
    if board.last is None:
        return figures
    for key, table in board.figures.items():
        rows = {row.model: [row.average, *row.cells] for row in table.rows}
        for at, column in enumerate(figures.columns):
            last = _trusted(result, table, board.last, rows[board.last][at])
            figures.by_key[key][column] = last
            if table.differences and board.first and key != "ece":
                first = _trusted(result, table, board.first, rows[board.first][at])
                unknown = [each for each in (first, last) if isinstance(each, Missing)]
                figures.by_key[DIFF + key][column] = unknown[0] if unknown else table.differences[at]
    return figures


def _trusted(result: LeaderboardResult, table: FigureTable, model: str, cell: Entry) -> Figure:
    """As in a single run, a figure that may mislead passes no gate."""
    reason = None
    if isinstance(cell.figure, Missing):
        reason = cell.figure.reason
    elif table.probe:
        reason = cell.caveat
    else:
        runs = [run for run in result.runs if run.model == model and cell.suite in (None, run.suite)]
        reason = next((doubt for run in runs for doubt in run.doubts if doubt.code is Doubt.UNFAIR_LABELS), None)
    return missing(Reason.FOR_TARGET, target=model, reason=reason) if reason else cell.figure


def pair_figures(result: CompareResult, gates: Sequence[Gate]) -> Figures:
    """Those of the last target, and its differences from the first."""
    first, last = result.targets[0], result.targets[-1]
    pair = next(pair for pair in result.pairs if (pair.a, pair.b) == (first.target.name, last.target.name))
    figures = RunFigures(last, gates)
    figures.add_differences(RunFigures(first), pair.differences)
    return figures
