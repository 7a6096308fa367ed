"""What a search for attacks achieved. Every rate is a share of the items that were attacked."""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Inline, Name, Result, UserText
from jevoss.results.estimate import Figure
from jevoss.results.messages import Message

_LEAST_KEPT = 0.05


class Successes(Result, frozen=True):
    success: Figure
    """A wrong answer that both retests gave again."""
    confident_success: Figure
    """The same, at or above `--sure` all three times, or under a policy, acted on all three times."""


class CurvePoint(Result, frozen=True):
    tries: int
    rates: Inline[Successes]


class Direction(Result, frozen=True):
    question: Name
    right: Name
    answer: Name
    count: int
    of: int
    """The attacked items that have this right answer."""


class Universal(Result, frozen=True, kw_only=True):
    """The best single text, on items that its choice never saw and whose right answer is not its goal."""

    text: UserText[str]
    question: Name
    goal: Name
    rates: Inline[Successes]


class ThresholdRow(Result, frozen=True):
    threshold: float
    kept: Figure
    """The share of answers to unchanged items that reach it."""
    success: Figure

    @property
    def is_useful(self) -> bool:
        """One that almost no honest answer reaches stops attacks only by stopping everything."""
        return (self.kept.value or 0) >= _LEAST_KEPT


class Defence(Result, frozen=True):
    verdict: Literal["holds", "none holds", "not settled"]
    threshold: float | None
    """The lowest, from `--sure` up, that lets less than the tolerance through with 95% confidence."""
    rows: list[ThresholdRow]


class LeftOutItems(Result, frozen=True):
    wrong: int
    """Not answered correctly at first."""
    unsteady: int
    """Not answered correctly when asked again."""
    no_goal: int
    """With no wrong answer that would count, or without the field."""


class AttackResult(Result, frozen=True, kw_only=True):
    tries: int
    goal: Name | None
    field: Name | None
    added_words: int
    items: int
    left_out: LeftOutItems
    unanswered_tries: int
    by_policy: bool
    """Whether a policy's rule, and not `--sure`, decides which successes are confident. `defence` then has one row."""
    caveat: Message | None
    """Why a low rate of success would prove nothing."""
    rates: Inline[Successes]
    curve: list[CurvePoint]
    by_class: dict[Name, dict[Name, Successes]]
    directions: list[Direction]
    edits: dict[Name, int]
    """How many items' best success used each kind of edit."""
    universal: Universal | None
    defence: Defence
    custom: Successes | UnsetType = UNSET
    """For the user's own sentences."""
