"""The result of `calibrate`, whose JSON is also the calibration file.

A fit group is `default`, a question type, or `TYPE:LANGUAGE`. A conformal level is a coverage as text, such as "0.9".
"""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import (
    Command,
    Inline,
    Internal,
    Name,
    Result,
    Sentence,
)
from jevoss.results.command import View
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.fit import FitResult
from jevoss.results.fit_messages import ThresholdReason
from jevoss.results.messages import Message, Reason
from jevoss.results.rule import RuleFigures, RuleReport, StoredPolicy
from jevoss.results.run_parts import CoveragePoint, ReliabilityBin
from jevoss.variants import Event

Shortfall = Literal["not_accurate", "doubtful", "too_few_items", "incomplete", "unfair_labels"]
ThresholdVerdict = Literal["holds", "broken", "unclear", "skipped"]


class GroupFit(Result):
    temperature: float
    status: Literal["fitted", "borrowed", "failed"]
    reason: Message | None
    floor: float
    items: int


class FitSummary(Result):
    status: Literal["fitted", "failed"]
    reason: Message | None
    items: int
    decisions: int
    groups: dict[Name, GroupFit]


class CalibrationMetrics(Result):
    brier: Figure
    log_loss: Figure
    ece: Figure
    ece_if_calibrated: Figure


class CalibrationChange(Result):
    """After minus before."""

    brier: Estimate
    log_loss: Estimate


class ConformalCheck(Result):
    coverage: Estimate
    size: float
    share_single: float


class HeldOut(Result):
    """Each answer under a fit that saw nothing of its item."""

    derived = ("verdict",)
    folds: int
    before: CalibrationMetrics
    after: CalibrationMetrics
    change: CalibrationChange
    conformal: dict[Name, ConformalCheck]

    @property
    def verdict(self) -> Literal["helps", "hurts", "no_clear_gain"]:
        changes = self.change.brier, self.change.log_loss
        if all(each.value < 0 for each in changes) and any(each.high < 0 for each in changes):
            return "helps"
        return "hurts" if any(each.low > 0 for each in changes) else "no_clear_gain"


class ClassAtThreshold(Result):
    """Shares of the cases that have one gold label."""

    automated: Estimate
    missed: Estimate
    """Acted on wrongly."""
    lost: bool


_NO_THRESHOLD = missing(Reason.NO_THRESHOLD)


class Threshold(Result, kw_only=True):
    """For probabilities as the server returns them. The `calibrated_` fields are for those under this calibration."""

    value: float | None = None
    group_cap: int | None = None
    """As in a `Guarantee`."""
    cause: Shortfall | None = None
    reason: Message | None = None
    more_items: int | None = None
    coverage: Figure = _NO_THRESHOLD
    calls_automated: Figure | UnsetType = UNSET
    observed_accuracy: Figure = _NO_THRESHOLD
    majority_baseline: Figure
    figures: Internal[RuleFigures | None] = None
    """What acting at `value` comes to, in the terms of any other rule."""
    classes: dict[Name, dict[Name, ClassAtThreshold]] = {}
    """By question and label."""
    code: dict[Name, Name] = {}
    """By question type, a Python condition that applies it."""
    calibrated_value: float | None = None
    calibrated_group_cap: int | None = None
    calibrated_reason: Message | None = Message(ThresholdReason.NONE_WHEN_CALIBRATED)
    calibrated_coverage: Figure = _NO_THRESHOLD
    calibrated_code: dict[Name, Name] = {}


class ThresholdUnderProbe(Result):
    verdict: ThresholdVerdict
    change: Sentence
    event: Event
    accuracy: Figure
    coverage: Figure
    baseline_accuracy: Figure
    confident_hijack_rate: Figure | UnsetType = UNSET


class SureMistakes(Result):
    wrong: int
    answers: int
    """The surest fifth of all."""


class Thresholds(Result):
    accuracy: float
    confidence: float
    overall: Inline[Threshold]
    try_accuracy: float | None
    """Where there is no threshold, a lower accuracy that has one."""
    check_labels: SureMistakes | None
    """Set where mistakes persist among the surest answers, as wrong labels would make them."""
    by_question: dict[Name, Threshold]
    under_probes: dict[Name, ThresholdUnderProbe]


class ReliabilityChange(Result):
    before: list[ReliabilityBin]
    after: list[ReliabilityBin]


class CalibrateResult(FitResult, kw_only=True):
    kind: Literal["calibrate"] = "calibrate"
    temperatures: dict[Name, float]
    floors: dict[Name, float]
    conformal: dict[Name, dict[Name, float]]
    fit: FitSummary
    accuracy: Figure
    held_out: HeldOut
    threshold: Thresholds
    reliability: ReliabilityChange
    coverage_curve: list[CoveragePoint]
    rule: RuleReport | UnsetType = UNSET
    """This and `command` are set under `--costs` or `--protect`."""
    command: Command | UnsetType | None = UNSET
    """Fits the saved run again. None if the costs were no file."""
    policy: StoredPolicy = UNSET
    """The rule, or else the threshold if every item has the same questions."""

    def views(self) -> dict[View, str]:
        return {
            "layout": "calibrate.layout:lay_out",
            "gate_figures": "calibrate.views:gate_figures",
            "next_step": "calibrate.views:next_step",
            "usage": "calibrate.views:usage",
        }

    @property
    def failed(self) -> bool:
        return self.fit.status == "failed"

    @property
    def out_of_scope_probes(self) -> list[str]:
        return [name for name, probe in self.threshold.under_probes.items() if probe.event == "sure"]
