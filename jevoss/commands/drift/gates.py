"""Gates on drift. `diff.` keys are the second log minus the first, or the last period minus those before it."""

from collections.abc import Sequence

from msgspec.structs import replace

from jevoss.analysis.slice_names import Slice
from jevoss.commands.drift.result import Change, DriftReason, DriftResult
from jevoss.report.gates import DIFF, Figures, Gate, with_caveat
from jevoss.results.command import Exact, GateResult, exact
from jevoss.results.estimate import Figure, missing
from jevoss.results.messages import Message

NO_DRIFT = "changes<=0"
"""The gate that `--fail-on-drift` sets."""
_BY_QUESTION = ("diff.accuracy", "diff.answers", "diff.acted", "diff.confidence")
_KEYS = ("changes", "detectable", *_BY_QUESTION, "diff.failures", "diff.length")


def check_drift_gates(gates: Sequence[Gate]) -> None:
    for gate in gates:
        Figures({key: {} for key in _KEYS}).check_key(gate)


class DriftFigures(Figures):
    """A gate that covers several questions or answers must hold for each, and reports the worst."""

    brackets = "question or given answer"

    def __init__(self, result: DriftResult, _gates: Sequence[Gate] = ()) -> None:
        self._result, unknown = result, missing(DriftReason.NOT_IN_BOTH)
        calls, groups = sum(each.calls for each in result.windows), sum(each.groups for each in result.windows)
        super().__init__({key: {None: unknown} for key in _KEYS}, calls / max(groups, 1))
        for key in _BY_QUESTION:
            self.by_key[key] |= {(question, None): unknown for question in result.detectable_by_question}
        for change in result.measures:
            if change.question is not None and DIFF + change.what in _BY_QUESTION:
                self.by_key[DIFF + change.what][change.question, change.label] = change.estimate
        too_few, latest = missing(DriftReason.TOO_FEW), result.detectable.latest
        self.by_key["detectable"][None] = too_few if latest is None else exact(latest)
        could_show = result.changes or result.detectable.share is not None
        self.by_key["changes"][None] = exact(len(result.changes)) if could_show else too_few

    def _worst_first(self, gate: Gate, within: Slice | None) -> list[Change]:
        covered = [
            change
            for change in self._result.measures
            if DIFF + change.what == gate.key
            if within in (None, (change.question, None), (change.question, change.label))
        ]
        return sorted(covered, key=lambda change: change.estimate.low if gate.is_floor else -change.estimate.high)

    def figure(self, gate: Gate, within: Slice | None) -> Figure | Exact:
        covered = self._worst_first(gate, within)
        return covered[0].estimate if covered else super().figure(gate, within)

    def explain(self, gate: Gate, within: Slice | None, outcome: GateResult) -> GateResult:
        result, count, covered = self._result, outcome.figure.value, self._worst_first(gate, within)
        if len(covered) > 1:
            name = ": ".join(filter(None, (covered[0].question, covered[0].label))) or "whole calls"
            return replace(outcome, reason=Message(DriftReason.WORST, name=name, reason=outcome.reason))
        if gate.key != "changes" or count is None:
            return outcome
        changes = "1 change" if count == 1 else f"{count:,} changes"
        outcome = replace(
            outcome, reason=Message(DriftReason.DRIFT if count else DriftReason.NO_DRIFT, changes=changes)
        )
        caveats = {
            DriftReason.LITTLE_DATA: not result.enough_data,
            DriftReason.UNCONFIRMED: result.unconfirmed_changes,
            DriftReason.FEW_ANSWERS: result.has_thin_questions,
        }
        return with_caveat(outcome, next((Message(code) for code, applies in caveats.items() if applies), None))
