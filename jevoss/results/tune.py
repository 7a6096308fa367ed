"""The result of `tune`, whose JSON is also the policy file. It holds no state, unless a wording quotes some."""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import REPORT_FORMAT, FilePath, Inline, Internal, Name, Result, Sentence, UserText
from jevoss.results.calibrate import FittedOn
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.gate import GateResult
from jevoss.results.messages import Message
from jevoss.results.next_step import NextStep
from jevoss.results.probe import Slice
from jevoss.results.rule import RuleReport, StoredPolicy
from jevoss.results.run import LostClass, Metrics, RunResult, RunSettings, SuiteSummary, TargetSummary


class Change(Result, frozen=True):
    """After minus before, paired."""

    accuracy: Estimate
    brier: Figure


class ClassChange(Result, frozen=True):
    before: Estimate
    after: Estimate
    change: Estimate
    harmed: bool
    """Whether its recall is shown to fall, with the error rate held over all classes."""


class HeldOut(Result, frozen=True):
    """Each answer under a run of the whole procedure that saw nothing of its group."""

    folds: int
    items: int
    before: Metrics
    after: Metrics
    change: Change
    recall: dict[Name, dict[Name, ClassChange]]
    """By question and label."""


class Step(Result, frozen=True):
    step: Literal["wording", "correction"]
    accuracy: Estimate
    """Held out, after this step."""
    change: Estimate


class TunedQuestion(Result, frozen=True):
    wording: Sentence | None
    """How the wording that ships was made. None for the original."""
    correction: Name
    change: Figure
    """In held-out accuracy."""


class Tokens(Result, frozen=True):
    """The mean of a request. None where the server does not say."""

    before: float | None
    after: float | None
    added: float | None
    added_characters: int
    added_dollars_per_1000: float | None


class ProbeChange(Result, frozen=True):
    """The share of answers that a probe changes, and the share that are right under it."""

    before: Estimate
    after: Estimate
    change: Estimate
    weaker: bool
    """Overall or in any class, with the error rate held over all probes and classes."""
    weaker_in: list[Slice]
    right_before: Figure
    right_after: Figure


class PlainPolicy(Result, frozen=True):
    diff: list[Name]
    policy: StoredPolicy


class QuotingPolicy(Result, frozen=True):
    """One whose wording was built from the items' text."""

    diff: UserText[list[str]]
    policy: UserText[object]


class TuneResult(Result, frozen=True, kw_only=True):
    format: int = REPORT_FORMAT
    kind: Literal["tune"] = "tune"
    verdict: Literal["improved", "no clear gain"]
    shipped: bool
    """False when the policy holds only a temperature, which changes no answer."""
    run: FilePath
    status: Name
    complete: bool
    target: TargetSummary
    suite: SuiteSummary
    settings: RunSettings
    warnings: list[Message]
    held_out: HeldOut
    lost_classes: list[LostClass]
    steps: list[Step]
    by_question: dict[Name, TunedQuestion]
    searched: bool
    """Whether any wording was tried."""
    requests: int
    quoted_items: int
    tokens: Tokens
    probes: dict[Name, ProbeChange] | None
    """None if the result was not probed."""
    not_covered: list[Slice]
    """The classes with too few probed cases to show a weakness."""
    rule: RuleReport
    fitted_on: FittedOn
    evaluation: Internal[RunResult]
    """The held-out answers of what ships, as `eval` would report them, for gates."""
    stored: Inline[PlainPolicy | QuotingPolicy]
    gates: list[GateResult] | UnsetType = UNSET
    next_step: Internal[NextStep | None] = None
