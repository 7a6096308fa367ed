"""The result of `compare`. A figure's key is that of a metric, `PROBE.FIGURE` or `FIGURE[QUESTION:LABEL]`."""

from collections.abc import Sequence
from enum import unique
from typing import Literal

from msgspec import UNSET, UnsetType, field

from jevoss.protocol import Content
from jevoss.results.base import Command, FilePath, Inline, Name, NameOrPath, Result, UserText
from jevoss.results.command import CommandResult, View
from jevoss.results.estimate import Difference, Estimate, Figure, MissingDifference
from jevoss.results.messages import Code, Message
from jevoss.results.run import RunResult
from jevoss.results.run_parts import LostClass

QuestionPart = Literal["options", "type", "wording", "descriptions", "option order"]
ActionRule = Literal["policy", "logged", "sure"]
"""What decides between acting and a review: a policy, the actions in a log's replies, or the threshold `sure`."""
RouteBasis = Literal["cost", "latency", "order"]
Outcome = Literal["incomplete", "unrelated", "better", "mixed", "no_winner", "same_answers"]


class CompareSettings(Result, frozen=True):
    sure: float
    false_alarms: float
    tests: int
    policy: FilePath | UnsetType | None = UNSET
    """Set when the second target is the first one's run under this policy. None for a policy in memory."""
    command: Command | None = None
    """Compares the saved runs again."""


class ComparisonVerdict(Result, frozen=True):
    outcome: Outcome
    better_choice: NameOrPath | None
    """The target that beats every other on some figure, class or segment, and is beaten on none."""
    unbeaten: list[NameOrPath]
    lost_by_all: list[LostClass]
    """As the first target has them. No difference shows a class that every target loses."""


class ScorecardRow(Result, frozen=True):
    key: Name
    """The figure to show."""
    headline: Name
    """The difference that names the better target."""
    probe: Name | None


class Scorecard(Result, frozen=True):
    """On the decisions that every target was asked."""

    items: int
    decisions: int
    figures: dict[Name, list[Figure]]
    """One for each target."""
    rows: list[ScorecardRow]


class QuestionChange(Result, frozen=True):
    question: Name
    what: QuestionPart
    items: int
    before: Name
    after: Name


class Move(Result, frozen=True):
    """Decisions to which target a gave one answer, and b another."""

    question: Name
    before: Name
    after: Name
    count: int
    of: int
    """How many got `before` from a."""


class SegmentDifference(Result, frozen=True):
    column: Name
    value: UserText[str]
    accuracy: Difference | MissingDifference
    changed: Difference | MissingDifference


class TargetAnswer(Result, frozen=True):
    target: NameOrPath
    answer: Name | None
    probability: float | None


class Disagreement(Result, frozen=True):
    item: Name
    question: Name
    gold: Name | None
    state: UserText[Content]
    answers: list[TargetAnswer]


class ActionShares(Result, frozen=True):
    """Of the decisions that both targets answered. `changed` is the sum of the others."""

    changed: Estimate
    act_to_review: Estimate
    review_to_act: Estimate
    other_answer: Estimate
    """Both act, on different answers."""


class ClassActions(Result, frozen=True):
    """The decisions to which target a gave one answer."""

    question: Name
    label: Name
    shares: Inline[ActionShares]


class ActionChanges(Result, frozen=True, kw_only=True):
    """What would be done otherwise if target b took the place of a."""

    rule_a: ActionRule
    rule_b: ActionRule
    unanswered: int
    acted_a: Estimate
    acted_b: Estimate
    shares: Inline[ActionShares]
    by_class: list[ClassActions]
    """Those with the most changes first."""
    examples: dict[Name, list[Disagreement]]
    """By kind of change."""


class PairResult(Result, frozen=True):
    a: NameOrPath
    b: NameOrPath
    items: int
    decisions: int
    only_a_right: int
    only_b_right: int
    disagreement: Figure
    beyond_noise: bool | None
    """Whether the answers are shown to differ more often than repeats do. None unless both runs have repeats."""
    moves: list[Move]
    question_changes: list[QuestionChange]
    differences: dict[Name, Difference | MissingDifference]
    segments: list[SegmentDifference]
    actions: ActionChanges | UnsetType = UNSET
    """When either target is a log, or has a policy."""


class Expense(Result, frozen=True):
    latency: float | None
    """Mean seconds a request."""
    cost_per_1000: float | None


class WithoutRouting(Result, frozen=True):
    accuracy: Figure
    expense: Inline[Expense]


class RoutePoint(Result, frozen=True):
    threshold: float
    share_passed_on: float
    accuracy: float | None
    expense: Inline[Expense]


class RouteFigures(Result, frozen=True, kw_only=True):
    accuracy: Figure
    over_cheap: Figure
    over_expensive: Figure = field(name="over_dear")
    share_passed_on: Estimate
    """Of requests."""
    share_replaced: Estimate
    """Of answers."""
    expense: Inline[Expense]
    cheap_alone: WithoutRouting
    expensive_alone: WithoutRouting = field(name="dear_alone")
    curve: list[RoutePoint]


class Route(Result, frozen=True, kw_only=True):
    """Asking the cheap target, and the expensive one only when the first is under `threshold`."""

    cheap: NameOrPath
    expensive: NameOrPath = field(name="dear")
    ordered_by: RouteBasis
    threshold: float
    reason: Message | None = None
    """Why there are no `figures`."""
    figures: Inline[RouteFigures | None] = None


class CompareResult(CommandResult, frozen=True, kw_only=True):
    kind: Literal["compare"] = "compare"
    settings: CompareSettings
    targets: list[RunResult]
    """Each has a `target.name` that no other has."""
    verdict: ComparisonVerdict
    scorecard: Scorecard
    pairs: list[PairResult]
    routes: list[Route]
    disagreements: list[Disagreement]

    def views(self) -> dict[View, str]:
        return {
            "layout": "compare.layout:lay_out",
            "gate_figures": "compare.gates:pair_figures",
            "next_step": "compare.next_step:after_comparison",
        }

    def evaluations(self) -> Sequence[RunResult]:
        return self.targets


_UNSHARED = "They were not asked the same {unit} ({counts:join, }). The figures cover the {shared:,} that they share"
_UNPAIRED = ". Only the trials that made the same change are compared: {counts:join, }."


@unique
class CompareWarning(Code):
    FOR_TARGET = "{target}: {warning}"
    UNSHARED = _UNSHARED + "."
    UNSHARED_AMONG_MANY = _UNSHARED + ", but a winner or a route uses all that its two models share."
    COUNT = "{name} {count:,}"
    NOT_PROBED = "{target} was not probed with {probes:join, }, so it is not compared on that."
    QUESTION_CHANGED = (
        'The question "{change.question:brief}" differs in its {change.what} on {change.items:,} of {items:,} '
        'items: "{change.before}" for {a}, "{change.after}" for {b}. Differences include that change.'
    )
    QUESTION_TUNED = (
        'The question "{change.question:brief}" differs in its {change.what} between {a} and {b}, '
        "since a policy sets it. Differences include that change."
    )
    LONE_QUESTIONS = 'Each has one question, so "{ours:brief}" of {a} is paired with "{theirs:brief}" of {b}.'
    UNRELATED = (
        "{a} and {b} are probably about different items: where their ids match, their labels agree little better "
        "than chance. Do not trust these differences."
    )
    ROW_NUMBERS = (
        "{a} and {b} are paired by row number alone: no text or label shows that they are about the same items. "
        "Unless they are, these differences mean nothing."
    )
    MORE_CHANGES = "{count:,} more changes to questions are listed in the JSON report."
    RELABELLED = (
        "{a} and {b} do not have the same label for {relabelled:,} of {decisions:,} decisions, "
        "which are left out of every figure that needs one."
    )
    DIFFERENT_SEEDS = "{a} and {b} were probed with different seeds" + _UNPAIRED
    DIFFERENT_TRIALS = "{a} and {b} were probed with different probe options, labels or item orders" + _UNPAIRED
    PAIRED_COUNT = "{name} {paired:,} of {trials:,}"


@unique
class Withheld(Code):
    """Why a significant difference is no sign of a better model."""

    INCOMPLETE = "the run of {target} is incomplete"
    UNRELATED = "they are probably about different items"
    CAVEAT = "for {target}, {caveat}"
    NO_SKILL = "{target} is not shown to beat always giving the most common answer"
    ONLY_NOISIER = "{target} changes its answers as often, and only its noise is higher"
