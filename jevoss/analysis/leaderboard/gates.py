"""Gates on a table. Each is about the last model's average, or with `[SUITE]` about one of its cells."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from jevoss.analysis.gate_slices import SliceNames
from jevoss.analysis.gates import DIFF, Gate, apply_gate
from jevoss.analysis.leaderboard.cells import METRICS, PROBE_RATES
from jevoss.errors import InputError, brief, suggest
from jevoss.results.estimate import Figure, Missing, missing
from jevoss.results.gate import GateReason, GateResult
from jevoss.results.labels import LabelWarning
from jevoss.results.leaderboard import CellReason, CellRun, Leaderboard
from jevoss.results.messages import Message, Reason
from jevoss.runs.command import shell_line


def check_table_gates(
    gates: Sequence[Gate], probe_keys: Collection[str], suites: Sequence[str], first: str | None, last: str | None
) -> None:
    """`first` and `last` are the models that were named so, or None where a folder of several stands there."""
    keys = [*METRICS, *probe_keys]
    known = [*keys, *(DIFF + key for key in keys if key != "ece")]
    for gate in gates:
        if gate.key not in known:
            raise InputError(
                f'The gate "{gate.text}" names a figure that this table does not have.{suggest(gate.key, known)} '
                f"It has {', '.join(keys)}, and with {DIFF} their differences, except for ece. "
                "For other figures, compare the runs of one suite."
            )
        _place(gate, suites)
        if last is None or (gate.key.startswith(DIFF) and first in (None, last)):
            which = "the last model minus the first" if gate.key.startswith(DIFF) else "the last model"
            raise InputError(
                f'The gate "{gate.text}" is about {which}. Give each model as a separate argument, in that order.'
            )


def apply_table_gates(gates: Sequence[Gate], board: Leaderboard, runs: Sequence[CellRun]) -> list[GateResult]:
    # A probe that fits no suite has no table, and fails its gate as unmeasured.
    keys = [*board.figures, *(gate.key.removeprefix(DIFF) for gate in gates)]
    suites = [suite.name for suite in board.suites]
    probe_keys = dict.fromkeys(key for key in keys if key.partition(".")[2] in PROBE_RATES)
    check_table_gates(gates, probe_keys, suites, board.first, board.last)
    group_size = sum(suite.items for suite in board.suites) / max(sum(suite.groups for suite in board.suites), 1)
    easy = {(run.model, run.suite) for run in runs for each in run.warnings if each.code is LabelWarning.EASIER_CASES}
    outcomes = []
    for gate in gates:
        figures = _figures(gate.key, board, easy)
        outcome = apply_gate(gate, figures[_place(gate, suites)], group_size)
        if outcome.passed and gate.within is None and (caveat := _worst_suite(gate, suites, figures[1:])):
            outcome = replace(outcome, reason=Message(GateReason.PASSED_BUT, reason=outcome.reason, caveat=caveat))
        outcomes.append(outcome)
    return outcomes


def _place(gate: Gate, suites: Sequence[str]) -> int:
    """0 for the average, and from 1 the suites."""
    if gate.within is None:
        return 0
    matches = SliceNames((suite, None) for suite in suites).matches(gate.within)
    if len(matches) != 1:
        raise InputError(
            f'In the gate "{gate.text}", "{brief(gate.within)}" must name one of the table\'s suites: '
            f"{brief(', '.join(suites), 300)}."
        )
    return 1 + suites.index(matches[0][0])


def _figures(key: str, board: Leaderboard, easy: Collection[tuple[str, str]]) -> list[Figure]:
    """On average, and in each suite. As in a single run, a probe's figure that may mislead passes no gate.

    `easy` has the model and suite of each run in which only the easier cases have labels.
    """
    if (table := board.figures.get(key.removeprefix(DIFF))) is None:
        return [missing(CellReason.IN_NO_SUITE)] * (1 + len(board.suites))
    rows = {row.model: (row.average, *row.cells) for row in table.rows}
    models = [board.last or "", *[board.first or ""] * key.startswith(DIFF)]
    figures: list[Figure] = [entry.figure for entry in rows[models[0]]]
    if key.startswith(DIFF) and table.differences:
        figures = [*table.differences]
    for model in models:
        for at, entry in enumerate(rows[model]):
            reason = entry.figure.reason if isinstance(entry.figure, Missing) else table.probe and entry.caveat
            if not table.probe and any(name == model and entry.suite in (None, suite) for name, suite in easy):
                reason = reason or Message(Reason.EASIER_CASES)
            if reason:
                figures[at] = missing(Reason.FOR_TARGET, target=model, reason=reason)
    return figures


def _worst_suite(gate: Gate, suites: Sequence[str], figures: Sequence[Figure]) -> Message | None:
    """An average can hide a suite that is shown to be beyond the bound."""
    sign = 1 if gate.sign[0] == ">" else -1
    beyond = [
        (sign * figure.value, suite)
        for suite, figure in zip(suites, figures, strict=True)
        if figure.value is not None and (figure.high < gate.bound if sign > 0 else figure.low > gate.bound)
    ]
    if not beyond:
        return None
    value, suite = min(beyond)
    option = shell_line("--require", f"{gate.key}[{suite}]{gate.sign}{gate.bound:g}")
    return Message(GateReason.FAILS_IN_SUITE, suite=suite, value=sign * value, bound=gate.bound, option=option)
