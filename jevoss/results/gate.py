"""The outcome of a gate such as `accuracy>=0.9`."""

from enum import unique

from jevoss.results.base import Name, Result
from jevoss.results.estimate import Figure
from jevoss.results.messages import Code, Message


class Exact(Result, frozen=True):
    """A number with no interval, such as a cost. All three fields are equal."""

    value: float
    low: float
    high: float


def exact(value: float) -> Exact:
    return Exact(value, value, value)


class GateResult(Result, frozen=True):
    gate: Name
    key: Name
    figure: Figure | Exact
    passed: bool
    items_factor: float | None
    """How many times the items it needs, when only more items are missing."""
    reason: Message


_COULD_BE = "it is {value:beside {bound}}, but could be {worst:beside {bound}}; "


@unique
class GateReason(Code):
    PASSED = "it is {value:beside {bound}}, and at worst {worst:beside {bound}}"
    FAILED = "it is {value:beside {bound}}"
    ON_THE_BOUND = _COULD_BE + "the figure equals the bound, so no number of items can prove it"
    FEW_ITEMS = _COULD_BE + "it needs about {times:g} times as many items"
    FEW_GROUPS = _COULD_BE + "it needs about {times:g} times as many items, all in new groups"
    SINCE_CHANGE = _COULD_BE + "it must also hold on the calls since {day}"
    PASSED_BUT = "{reason}. But {caveat}"
    LOST = '"{name:brief}" {which}, with {right:,} of {n:,} right. To catch that, add {option}'
    WEAK_IN = "{probe} is weak in {names:quoted}. To catch that, add {option}"
    FAILS_IN_SUITE = "on {suite} it is {value:beside {bound}}. To catch that, add {option}"
    WITH_FAILURES = "with the failed calls that have no label counted against it, {reason}"
    INCOMPLETE = "the run is incomplete. In what it has, {reason}"
    UNMEASURED = "it could not be measured: {reason}"
    TUNED_ON_THESE = (
        "{reason}, but the policy was tuned on these items, so that proves nothing. "
        "Use items that tuning never saw, or give this gate to `jevoss tune`, which tests it on unseen ones"
    )
