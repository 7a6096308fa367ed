"""What a rule for acting does, in the user's terms."""

from typing import Annotated

from msgspec import UNSET, UnsetType, field

from jevoss.results.base import Internal, Mark, Name, Result
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Message

# A class is lost when over half of its cases are missed, and at least this share is shown to be.
_LOST = 0.25

StoredPolicy = Annotated[object, Mark.NAME]
"""A `PolicyFile`. It is never redacted, since the file would stop working, and so no layout may show it."""


class RuleFigures(Result, frozen=True):
    automated: Figure
    """The share of all decisions that are acted on."""
    accuracy: Figure
    """Of those."""
    cost: Figure
    """For each decision, in the unit of the user's costs."""
    missed: dict[Name, Estimate]
    """The share of each class's cases that are acted on wrongly: by LABEL, or QUESTION:LABEL where that is needed."""
    calls_automated: Figure | UnsetType = UNSET
    """Where calls have several questions, the share in which every answer is acted on."""
    full_names: Internal[dict[Name, Name]] = field(default_factory=dict)
    """Where there are several questions, each key of `missed` as QUESTION:LABEL."""
    watched: Internal[tuple[Name, ...]] = ()
    """The classes that are protected or costly, which a table shows first."""

    @property
    def lost(self) -> list[str]:
        """The names of the classes that it loses, the worst first."""
        lost = [name for name, missed in self.missed.items() if missed.value > 0.5 and missed.low > _LOST]
        return sorted(lost, key=lambda name: -self.missed[name].low)


class Guarantee(Result, frozen=True):
    name: Name | None
    """The protected class, as a key of `missed`. None for the accuracy of all that is acted on."""
    rate: float
    promised: bool
    reason: Message | None
    """Why it is not."""
    cases: int
    """The reserved ones that it was tested on."""


class RuleReport(Result, frozen=True, kw_only=True):
    sure: float
    confidence: float
    """That all the guarantees hold together."""
    guarantees: list[Guarantee]
    judged_items: int
    """Those behind the figures. Each was decided by a rule that saw nothing of its group."""
    reserved_items: int
    chosen: RuleFigures
    at_sure: RuleFigures
    """Acting on today's answers at `sure`."""
    review_all: RuleFigures
    cost_change: Figure
    """`chosen` less `at_sure`, paired."""
    warnings: list[Message]
