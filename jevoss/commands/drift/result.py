"""The result of `drift`, and its sentences."""

from enum import unique
from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Command, FilePath, Inline, Name, NameOrPath, Result, UserText
from jevoss.results.command import CommandResult, View
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Code, Message

FALSE_ALARMS = 0.05
MINIMUM_CHANGE = 0.03
MINIMUM_LENGTH_CHANGE = 0.10

Every = Literal["hour", "day", "week", "month"]
PointsTo = Literal["model", "traffic", "both", "unknown"]
What = Literal[
    "model",
    "questions",
    "wording",
    "accuracy",
    "failures",
    "answers",
    "mix",
    "same requests",
    "no probability",
    "acted",
    "acted answers",
    "confidence",
    "confidence spread",
    "length",
    "length spread",
]
LENGTHS: tuple[What, ...] = ("length", "length spread")
"""Their changes are relative: 0.1 is 10% more. All others are differences of shares or of probabilities."""
OF_REPLIES: tuple[What, ...] = (
    "accuracy",
    "answers",
    "mix",
    "acted",
    "acted answers",
    "confidence",
    "confidence spread",
    "failures",
    "no probability",
)
"""Either the model or the traffic can change these."""


class Span(Result):
    """The periods that were compared. Those from `period` to `until` are never part of the baseline."""

    period: Name
    until: Name
    baseline_from: Name
    baseline_until: Name

    @property
    def has_passed(self) -> bool:
        return self.baseline_until > self.until


class Change(Result, kw_only=True):
    question: Name | None = None
    """None for what belongs to a whole call."""
    what: What
    label: NameOrPath | None = None
    """The answer or the model whose share this is."""
    before: float | None = None
    after: float | None = None
    estimate: Inline[Estimate]
    span: Inline[Span | None] = None
    wording: UserText[str] | UnsetType = UNSET
    example: UserText[str] | UnsetType = UNSET
    """The start of a call that shows the change."""
    rose: list[Name] | UnsetType = UNSET
    """For the mix, the answers that gained most."""
    fell: list[Name] | UnsetType = UNSET
    without_large_groups: bool = False


class Detectable(Result):
    """The smallest changes that would be found in 4 logs of 5. None where no change would be."""

    share: float | None
    """In one answer's share."""
    mix: float | None
    """In the share of all answers that moved, however thinly they are spread over the classes."""
    latest: float | None
    """As `share`, for a change in the last period alone."""


class Window(Result, kw_only=True):
    """One of two logs, or a period."""

    name: NameOrPath
    calls: int
    groups: int
    partial: bool = False
    """Whether the log covers only a part of this period."""
    models: list[NameOrPath]
    """The commonest first."""


class Trend(Result):
    question: Name | None
    what: What
    label: NameOrPath | None
    values: list[Figure]
    """One for each of the result's `windows`."""


class Cause(Result):
    points_to: PointsTo
    evidence: list[Message]
    settled: bool
    """False when the replies changed, and no requests that were sent on both sides show why."""
    replay: list[Command]
    """Sends the older requests to TARGET. Empty if the log has no states."""


class DriftSettings(Result, kw_only=True):
    sources: list[FilePath]
    every: Every | None
    group: Name | None = None
    """The log's column of groups, given or found."""
    sure: float
    policy: bool
    """Whether a run's policy, and not `sure`, says which answers are acted on."""
    false_alarms: float = FALSE_ALARMS
    minimum_change: float = MINIMUM_CHANGE
    minimum_length_change: float = MINIMUM_LENGTH_CHANGE


class DriftResult(CommandResult, kw_only=True):
    kind: Literal["drift"] = "drift"
    complete: bool = True
    """False when a run is unfinished, too many of a log's lines could not be compared, or it has no valid answer."""
    verdict: Literal["drifted", "no change shown"]
    enough_data: bool
    daily_variation: bool
    """Whether the calls show how much days vary. If not, the tests take days to be alike."""
    settings: DriftSettings
    changes: list[Change]
    small_changes: list[Change]
    """Significant, but under the minimum size."""
    unconfirmed_changes: list[Change]
    """Large, but from too few groups or days to be significant."""
    detectable: Detectable
    """For the least certain of the questions that have enough data."""
    detectable_by_question: dict[Name, Detectable]
    cause: Cause | None
    measures: list[Change]
    """Every figure, changed or not: the second log against the first, or the last period against those before it."""
    windows: list[Window]
    trends: list[Trend]

    @property
    def has_thin_questions(self) -> bool:
        """Whether some questions have enough data, and others do not."""
        return any(warning.code is DriftWarning.FEW_ANSWERS for warning in self.warnings)

    def views(self) -> dict[View, str]:
        return {"layout": "drift.layout:lay_out", "gate_figures": "drift.gates:DriftFigures"}


@unique
class Evidence(Code):
    MODEL_NAME = "The model's name changed."
    POLICY = "The two runs have different policies."
    OTHER_ANSWERS = "The same requests got other answers, more often than plain repeats do."
    LENGTH = "The length of the texts changed."
    QUESTIONS = "The questions changed."


@unique
class DriftWarning(Code):
    FOR_SOURCE = "{source}: {warning}"
    INCOMPLETE = "{source} is unfinished, or has too few valid answers. The figures use the calls that it has."
    UNFAIR_LABELS = "Accuracy is not compared, since in {source} {bias}. `jevoss label` picks a fair sample."
    WRONG_ORDER = "{second} is older than {first}. Every change is still from {first} to {second}."
    OVERLAP = "The two logs overlap in time. If they hold the same calls, a change looks smaller than it is."
    NO_TIME = "{calls:,} of {total:,} calls have no time, and are left out."
    EMPTY_PERIODS = "{empty:,} of {periods:,} {every}s have no calls, and are left out."
    UNMATCHED_PARTS = "The log covers different parts of its {every}s, so a regular cycle may look like drift."
    LARGE_GROUPS = (
        "Up to {share:percent} of the calls in one {window} come from large groups ({groups:,} in all). "
        "A group is one customer or one repeated text. A change in a single group is not called drift."
    )
    FEW_ANSWERS = "There are too few answers to {questions:quoted} to show a change."
    MANY_QUESTIONS = "Only the {most} most common of {questions:,} questions are compared."
    VARYING_WORDING = "The wording of {questions:quoted} varies from call to call, so an edit may not show."
    NEW_MODEL = "The model {models:quoted} is new, but answered too few calls to count as drift."
    MANY_FAILURES = "{share:percent} of the calls failed."
    OTHER_ANSWERS = (
        '{changed:,} of the {requests:,} requests that were sent again got another answer to "{question}". '
        "The model has changed, or it does not always give the same answer."
    )
    POLICIES = "The runs have different policies, and each run is read with its policy."


@unique
class DriftReason(Code):
    NOT_IN_BOTH = "it was not measured both before and after"
    NO_CALLS = "no call has this figure"
    TOO_FEW = "there is too little data to show any change"
    NO_DRIFT = "no change is shown"
    DRIFT = "the report shows {changes}"
    LITTLE_DATA = "there is so little data that only a very large change would show"
    FEW_ANSWERS = "some questions have too few answers to show a change"
    UNCONFIRMED = "a few groups or days show a large change"
    WORST = "for {name}, {reason}"
