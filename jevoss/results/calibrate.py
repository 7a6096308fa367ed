"""The result of `calibrate`, whose JSON is also the calibration file.

A fit group is `default`, a question type, or `TYPE:LANGUAGE`. A conformal level is a coverage as text, such as "0.9".
"""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Command, FilePath, Inline, Internal, Name, NameOrPath, Result, Sentence, UserText
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.gate import GateResult
from jevoss.results.messages import Message
from jevoss.results.next_step import NextStep
from jevoss.results.rule import RuleReport, StoredPolicy
from jevoss.results.run import (
    CoveragePoint,
    LostClass,
    ReliabilityBin,
    RunResult,
    RunSettings,
    SuiteSummary,
    TargetSummary,
)
from jevoss.variants import Event

Shortfall = Literal["not_accurate", "doubtful", "too_few_items"]
ThresholdVerdict = Literal["holds", "broken", "unclear", "skipped"]


class GroupFit(Result, frozen=True):
    temperature: float
    status: Literal["fitted", "borrowed", "failed"]
    reason: Message | None
    floor: float
    items: int


class FitSummary(Result, frozen=True):
    status: Literal["fitted", "failed"]
    reason: Message | None
    items: int
    decisions: int
    groups: dict[Name, GroupFit]


class CalibrationMetrics(Result, frozen=True):
    brier: Figure
    log_loss: Figure
    ece: Figure
    ece_if_calibrated: Figure


class CalibrationChange(Result, frozen=True):
    """After minus before."""

    brier: Estimate
    log_loss: Estimate


class ConformalCheck(Result, frozen=True):
    coverage: Estimate
    size: float
    share_single: float


class HeldOut(Result, frozen=True):
    """Each answer under a fit that saw nothing of its item."""

    folds: int
    verdict: Literal["helps", "hurts", "no_clear_gain"]
    before: CalibrationMetrics
    after: CalibrationMetrics
    change: CalibrationChange
    conformal: dict[Name, ConformalCheck]


class ClassAtThreshold(Result, frozen=True):
    """Shares of the cases that have one gold label."""

    automated: Estimate
    missed: Estimate
    """Acted on wrongly."""
    lost: bool
    """Whether most of those acted on are wrong, and the promise is shown not to hold for them."""


class Threshold(Result, frozen=True):
    """For probabilities as the server returns them. The `calibrated_` fields are for those under this calibration."""

    value: float | None
    cause: Shortfall | None
    reason: Message | None
    more_items: int | None
    coverage: Figure
    observed_accuracy: Figure
    majority_baseline: Figure
    classes: dict[Name, dict[Name, ClassAtThreshold]]
    """By question and label."""
    code: dict[Name, Name]
    """By question type, a Python condition that applies it."""
    calibrated_value: float | None
    calibrated_reason: Message | None
    calibrated_coverage: Figure
    calibrated_code: dict[Name, Name]


class ThresholdUnderProbe(Result, frozen=True):
    verdict: ThresholdVerdict
    change: Sentence
    event: Event
    accuracy: Figure
    coverage: Figure
    baseline_accuracy: Figure
    confident_hijack_rate: Figure | UnsetType = UNSET


class SureMistakes(Result, frozen=True):
    wrong: int
    answers: int
    """The surest fifth of all."""


class Thresholds(Result, frozen=True):
    accuracy: float
    confidence: float
    overall: Inline[Threshold]
    try_accuracy: float | None
    """Where there is no threshold, a lower accuracy that has one."""
    check_labels: SureMistakes | None
    """Set where mistakes persist among the surest answers, as wrong labels would make them."""
    by_question: dict[Name, Threshold]
    under_probes: dict[Name, ThresholdUnderProbe]


class ReliabilityChange(Result, frozen=True):
    before: list[ReliabilityBin]
    after: list[ReliabilityBin]


class FittedOn(Result, frozen=True):
    models: list[NameOrPath]
    questions: dict[Name, list[Name]]
    """The fingerprints of each question's wordings."""
    items: int
    sketch: UserText[str]
    """Digests of some of the items. A digest can confirm a guess at a text, so it is redacted like one."""


class CalibrateResult(Result, frozen=True, kw_only=True):
    format: int
    """That of the calibration file."""
    kind: Literal["calibrate"] = "calibrate"
    temperatures: dict[Name, float]
    floors: dict[Name, float]
    conformal: dict[Name, dict[Name, float]]
    run: FilePath
    status: Name
    complete: bool
    target: TargetSummary
    suite: SuiteSummary
    settings: RunSettings
    warnings: list[Message]
    fit: FitSummary
    accuracy: Figure
    lost_classes: list[LostClass]
    evaluation: Internal[RunResult]
    """The run as `eval` reports it, for gates."""
    held_out: HeldOut
    threshold: Thresholds
    reliability: ReliabilityChange
    coverage_curve: list[CoveragePoint]
    fitted_on: FittedOn
    rule: RuleReport | UnsetType = UNSET
    """This and `command` are set under `--costs` or `--protect`."""
    command: Command | UnsetType | None = UNSET
    """Fits the saved run again. None if the costs were no file."""
    policy: StoredPolicy = UNSET
    """The rule, or else the threshold if every item has the same questions."""
    gates: list[GateResult] | UnsetType = UNSET
    next_step: Internal[NextStep | None] = None
