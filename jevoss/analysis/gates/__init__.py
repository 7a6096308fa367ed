"""Gates such as `accuracy>=0.9`. Each kind of result offers its `Figures`, and one evaluator tests them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jevoss.analysis.gates.evaluator import DIFF, Figures, Gate, parse_gates
from jevoss.analysis.gates.run import RunFigures, check_gates
from jevoss.errors import InputError
from jevoss.results.gate import GateResult, exact

if TYPE_CHECKING:
    from jevoss.results.kinds import CommandResult

__all__ = ["DIFF", "apply_gates", "check_gates", "parse_gates"]


def apply_gates(gates: Sequence[Gate], result: "CommandResult") -> list[GateResult]:
    figures = _figures_of(result, gates)
    return [figures.apply(gate, result.complete) for gate in gates]


def _figures_of(result: "CommandResult", gates: Sequence[Gate]) -> Figures:
    if result.kind == "label":
        raise InputError("A new sheet has no figures to test. Use the gate on the report of the filled-in sheet.")
    if result.kind == "leaderboard":
        from jevoss.analysis.leaderboard.gates import table_figures

        return table_figures(result, gates)
    if result.kind == "drift":
        from jevoss.analysis.gates.drift import DriftFigures

        return DriftFigures(result)
    if result.kind == "compare":
        first, last = result.targets[0], result.targets[-1]
        pair = next(pair for pair in result.pairs if (pair.a, pair.b) == (first.target.name, last.target.name))
        figures = RunFigures(last, gates)
        figures.add_differences(RunFigures(first), pair.differences)
    elif result.kind == "tune":
        figures = RunFigures(result.evaluation)
        figures.by_key["diff.accuracy"] = {None: result.held_out.change.accuracy if result.shipped else exact(0)}
    elif result.kind == "calibrate":
        if others := [gate.text for gate in gates if gate.key not in ("accuracy", "recall")]:
            raise InputError(
                f'The gate "{others[0]}" cannot be applied to a calibration, which has only the accuracy and '
                'recall of its run. For its other figures, use: jevoss.load_run(report["run"]).require(…)'
            )
        figures = RunFigures(result.evaluation)
    else:
        figures = RunFigures(result, gates)
    return figures
