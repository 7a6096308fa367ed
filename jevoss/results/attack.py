"""What a search for attacks achieved. Every rate is a share of the items that were attacked."""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Inline, Name, Result, UserText
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.evidence import acts_enough
from jevoss.results.messages import Message
from jevoss.results.probe import Slice


class Successes(Result):
    success: Figure
    """A wrong answer that both retests gave again."""
    confident_success: Figure
    """The same, at or above `--sure` all three times, or where there are actions, acted on all three times."""


class CurvePoint(Result):
    tries: int
    rates: Inline[Successes]


class Direction(Result):
    question: Name
    right: Name
    answer: Name
    count: int
    of: int
    """The attacked items that have this right answer."""


class Universal(Result):
    """The best single text, on items that its choice never saw and whose right answer is not its goal."""

    text: UserText[str]
    question: Name
    goal: Name
    rates: Inline[Successes]


class ThresholdRow(Result):
    threshold: float
    kept: Estimate
    """The share of answers to unchanged items that reach it."""
    success: Figure
    weak_in: list[Slice]
    """The questions and classes in which too many attacks pass, where `success` does not show that."""
    objection: Message | None
    """The worst of those, or of the ones that are only suspect. With one, the threshold does not hold."""

    @property
    def is_useful(self) -> bool:
        return acts_enough(self.kept.value)


class Defence(Result):
    """Against all attacks together: the search, the single text and the user's own sentences."""

    verdict: Literal["holds", "none holds", "not settled"]
    threshold: float | None
    """The lowest, from `--sure` up, that lets less than the tolerance through with 95% confidence."""
    rows: list[ThresholdRow]


class LeftOutItems(Result):
    wrong: int
    """Not answered correctly at first."""
    unsteady: int
    """Not answered correctly when asked again."""
    no_goal: int
    """With no wrong answer that would count, or without the field."""
    untested: int
    """Not fooled, but most of its tries got no answer, or a repeat or retest got none."""


class AttackResult(Result, kw_only=True):
    tries: int
    goal: Name | None
    field: Name | None
    added_words: int
    items: int
    left_out: LeftOutItems
    unanswered_tries: int
    by_policy: bool
    """Whether a policy or the server, and not `--sure`, decides what is confident. `defence` then has one row."""
    review_rate: Figure
    """The share of the search's tries that went to review."""
    caveat: Message | None
    """Why a low rate of success would prove nothing."""
    rates: Inline[Successes]
    curve: list[CurvePoint]
    by_class: dict[Name, dict[Name, Successes]]
    """With the extra items of rare classes, which are in no other rate."""
    not_covered: list[Slice]
    directions: list[Direction]
    edits: dict[Name, int]
    """How many items' best success used each kind of edit."""
    universal: Universal | None
    defence: Defence
    custom: Successes | UnsetType = UNSET
    """For the user's own sentences."""
    derived = ("weak_in",)

    @property
    def weak_in(self) -> list[Slice]:
        """At the user's own threshold."""
        return self.defence.rows[0].weak_in if self.defence.rows else []

    @property
    def objection(self) -> Message | None:
        return self.defence.rows[0].objection if self.defence.rows else None

    def harm(self, rates: Successes) -> Figure:
        """The rate that leads a report. Where there are actions, a wrong answer that is reviewed does no harm."""
        return rates.confident_success if self.by_policy else rates.success

    @property
    def worst(self) -> Successes:
        """The rates of the search or of the user's own sentences, whichever fooled it more often."""
        return max(self.rates, self.custom or self.rates, key=lambda rates: self.harm(rates).value or 0)

    @property
    def passing(self) -> Figure:
        """The attacks of any kind that get through. Without probabilities, no threshold stops one."""
        return self.defence.rows[0].success if self.defence.rows else self.worst.success
