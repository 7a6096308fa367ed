"""A result against its gates, with what a gate that passed does not see."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jevoss.analysis.gate_slices import Slice
from jevoss.analysis.gates.bounds import apply_gate
from jevoss.analysis.gates.figures import difference_in, figure_in
from jevoss.analysis.gates.keys import attack_keys, check_keys, is_gain, names_for, resolve_slice, slices_of
from jevoss.analysis.gates.parsing import DIFF, Gate
from jevoss.errors import InputError
from jevoss.results.estimate import Figure, figures_by_name
from jevoss.results.fit_messages import PolicyWarning
from jevoss.results.gate import Exact, GateReason, GateResult
from jevoss.results.messages import Message
from jevoss.results.run import RunResult
from jevoss.runs.command import shell_line

if TYPE_CHECKING:
    from jevoss.results.kinds import CommandResult

# A lost class can hide in these.
_AVERAGES = ("accuracy", "accuracy_when_sure", "balanced_accuracy", "macro_f1")


def apply_gates(gates: Sequence[Gate], result: "CommandResult") -> list[GateResult]:
    return [
        replace(each, passed=False, reason=Message(GateReason.INCOMPLETE, reason=each.reason))
        if each.passed and not result.complete
        else each
        for each in _apply(gates, result)
    ]


def _apply(gates: Sequence[Gate], result: "CommandResult") -> list[GateResult]:
    """In a comparison, a key without `diff.` is a figure of the last target."""
    if result.kind == "label":
        raise InputError("A new sheet has no figures to test. Use the gate on the report of the filled-in sheet.")
    if result.kind == "leaderboard":
        from jevoss.analysis.leaderboard.gates import apply_table_gates

        return apply_table_gates(gates, result.leaderboard, result.runs)
    if result.kind == "drift":
        from jevoss.analysis.gates.drift import apply_drift_gates

        return apply_drift_gates(gates, result)
    if result.kind == "tune":
        gain = result.held_out.change.accuracy if result.shipped else Exact(0, 0, 0)
        return [apply_gate(g, gain) if is_gain(g) else _apply([g], result.evaluation)[0] for g in gates]
    if result.kind == "calibrate":
        for gate in gates:
            if gate.key not in ("accuracy", "recall"):
                raise InputError(
                    f'The gate "{gate.text}" cannot be applied to a calibration, which has only the accuracy and '
                    'recall of its run. For its other figures, use: jevoss.load_run(report["run"]).require(…)'
                )
        return _apply(gates, result.evaluation)
    run = result.targets[-1] if result.kind == "compare" else result
    probes = run.probes or {}
    figures = {name: [k for k in figures_by_name(p.figures) if k != "any_flip_rate"] for name, p in probes.items()}
    variants = [f"{name}/{variant}" for name, probe in probes.items() for variant in probe.variants]
    if run.attack:
        figures, variants = attack_keys(bool(run.attack.custom))
    # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
    checked = [gate for gate in gates if result.complete or "." not in gate.key]
    check_keys(checked, figures, variants, result.kind == "compare", bool(run.policy))
    slices = slices_of(
        [(question, label) for question, labels in run.classes.items() for label in labels], run.by_question
    )
    outcomes = []
    for gate in gates:
        within = None if gate.within is None else resolve_slice(gate, slices)
        if result.kind == "compare" and gate.key.startswith(DIFF):
            figure: Figure | Exact = difference_in(gate.key.removeprefix(DIFF), within, result)
        else:
            figure = figure_in(gate.key, run, within)
        outcome = apply_gate(gate, figure, run.suite.items / max(run.suite.groups, 1))
        if outcome.passed and not isinstance(figure, Exact) and _is_tuned_on_its_items(run):
            outcome = replace(outcome, passed=False, reason=Message(GateReason.TUNED_ON_THESE, reason=outcome.reason))
        if outcome.passed and (caveat := _caveat(gate, within, run, slices)):
            outcome = replace(outcome, reason=Message(GateReason.PASSED_BUT, reason=outcome.reason, caveat=caveat))
        outcomes.append(outcome)
    return outcomes


def _is_tuned_on_its_items(run: RunResult) -> bool:
    """A tuned wording may quote items under their labels, which gives their answers away."""
    return any(each.code is PolicyWarning.FITTED_ITEMS and each.values.get("reworded") for each in run.warnings)


def _caveat(gate: Gate, within: Slice | None, run: RunResult, slices: Sequence[Slice]) -> Message | None:
    """What a gate that passed does not see, and the gate that would."""
    key = gate.key.removeprefix(DIFF)
    lost = [entry for entry in run.lost_classes if within is None or within[0] == entry.question]
    if lost and key in _AVERAGES and gate.sign[0] == ">":
        worst, key = lost[0], "accuracy" if lost[0].label is None else "recall"
        name = names_for(key, slices).name((worst.question, worst.label))
        option = shell_line("--require", f"{key}[{name}]>={max(gate.bound, 0.5):g}")
        which = "is lost" if len(lost) == 1 else f"is the worst of {len(lost):,} that are lost"
        return Message(GateReason.LOST, name=name, which=which, right=worst.right, n=worst.recall.n, option=option)
    probe = key.partition(".")[0]
    if "." not in key or not (result := (run.probes or {}).get(probe)) or not result.weak_in:
        return None
    weak = [(entry.question, entry.label) for entry in result.weak_in]
    names = [*map(names_for(key, slices).name, weak)]
    there = figure_in(key, run, weak[0]).value
    if gate.key != key or key.count(".") > 1 or gate.sign[0] == ">" or there is None or there <= gate.bound:
        gate = gate._replace(key=f"{probe}.excess", bound=run.settings.tolerance)
    option = shell_line("--require", f"{gate.key}[{names[0]}]<={gate.bound:g}")
    return Message(GateReason.WEAK_IN, probe=probe, names=names, option=option)
