"""The outcome of a gate such as `accuracy>=0.9`."""

from jevoss.results.base import Name, Result
from jevoss.results.estimate import Figure
from jevoss.results.messages import Message


class Exact(Result, frozen=True):
    """A number with no interval, such as a cost. All three fields are equal."""

    value: float
    low: float
    high: float


class GateResult(Result, frozen=True):
    gate: Name
    key: Name
    figure: Figure | Exact
    passed: bool
    items_factor: float | None
    """How many times the items it needs, when only more items are missing."""
    reason: Message
