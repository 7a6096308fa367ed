"""Gates on drift. `diff.` keys are the second log minus the first, or the last period minus those before it."""

from collections.abc import Sequence

from msgspec.structs import replace

from jevoss.analysis.gate_slices import Slice, SliceNames
from jevoss.analysis.gates.bounds import apply_gate
from jevoss.analysis.gates.parsing import DIFF, Gate
from jevoss.errors import InputError, suggest
from jevoss.results.drift import Change, DriftReason, DriftResult
from jevoss.results.estimate import missing
from jevoss.results.gate import Exact, GateReason, GateResult
from jevoss.results.messages import Message

NO_DRIFT = "changes<=0"
"""The gate that `--fail-on-drift` sets."""
_SLICED = tuple(DIFF + what for what in ("answers", "acted", "confidence"))
_KEYS = ("changes", "detectable", *_SLICED, f"{DIFF}failures", f"{DIFF}length")


def check_drift_gates(gates: Sequence[Gate]) -> None:
    for gate in gates:
        if gate.key not in _KEYS:
            hint = suggest(gate.key, _KEYS) or f" It has {', '.join(_KEYS)}."
            raise InputError(f'The gate "{gate.text}" names a figure that a drift report does not have.{hint}')
        if gate.within is not None and gate.key not in _SLICED:
            raise InputError(f'In the gate "{gate.text}", {gate.key} takes no class or question in brackets.')


def apply_drift_gates(gates: Sequence[Gate], result: DriftResult) -> list[GateResult]:
    check_drift_gates(gates)
    return [(_on_changes if gate.key == "changes" else _on_figure)(gate, result) for gate in gates]


def _on_changes(gate: Gate, result: DriftResult) -> GateResult:
    count = len(result.changes)
    if not count and result.detectable.share is None:
        return apply_gate(gate, missing(DriftReason.TOO_FEW))
    outcome = apply_gate(gate, Exact(count, count, count))
    changes = f"{count:,} change{'s' * (count != 1)}"
    reason = Message(DriftReason.DRIFT, changes=changes) if count else Message(DriftReason.NO_DRIFT)
    caveats = {
        DriftReason.LITTLE_DATA: not result.enough_data,
        DriftReason.UNCONFIRMED: bool(result.unconfirmed_changes),
        DriftReason.RARE: any(change.doubled_or_halved for change in result.small_changes),
        DriftReason.FEW_ANSWERS: result.has_thin_questions,
    }
    if outcome.passed and (caveat := next(filter(caveats.get, caveats), None)):
        reason = Message(GateReason.PASSED_BUT, reason=reason, caveat=Message(caveat))
    return replace(outcome, reason=reason)


def _on_figure(gate: Gate, result: DriftResult) -> GateResult:
    """A gate that covers several questions or answers must hold for each, and reports the worst."""
    if gate.key == "detectable":
        size = result.detectable.latest
        return apply_gate(gate, missing(DriftReason.TOO_FEW) if size is None else Exact(size, size, size))
    covered = [change for change in result.measures if DIFF + change.what == gate.key]
    if gate.within is not None:
        slices: list[Slice] = [(question, None) for question in result.detectable_by_question]
        slices += [_slice(change) for change in covered if change.label is not None]
        noun = "question" if len(slices) == len(result.detectable_by_question) else "question or given answer"
        wanted = SliceNames(slices).resolve(gate.within, f'the gate "{gate.text}"', noun)
        covered = [change for change in covered if wanted in (_slice(change), (change.question, None))]
    if not covered:
        return apply_gate(gate, missing(DriftReason.NOT_IN_BOTH))
    worst = min(covered, key=lambda change: change.estimate.low if gate.sign[0] == ">" else -change.estimate.high)
    calls, groups = (sum(getattr(window, count) for window in result.windows) for count in ("calls", "groups"))
    outcome = apply_gate(gate, worst.estimate, calls / groups)
    if len(covered) == 1:
        return outcome
    name = ": ".join(part for part in (worst.question, worst.label) if part is not None) or "whole calls"
    return replace(outcome, reason=Message(DriftReason.WORST, name=name, reason=outcome.reason))


def _slice(change: Change) -> Slice:
    return str(change.question), change.label
