"""What the result of every command has: its gates, its next step and its views."""

from collections.abc import Callable, Sequence
from enum import unique
from pkgutil import resolve_name
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import REPORT_FORMAT, Command, Internal, Name, Result, Sentence
from jevoss.results.estimate import Figure
from jevoss.results.messages import Code, Message


class Exact(Result):
    """A number with no interval, such as a cost. All three fields are equal."""

    value: float
    low: float
    high: float


def exact(value: float) -> Exact:
    return Exact(value, value, value)


class GateResult(Result):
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


class NextStep(Result):
    """Every format for people shows it last."""

    text: Sentence
    """One short sentence."""
    command: Command | None = None
    """It must run as printed."""


View = Literal["layout", "gate_figures", "next_step", "usage", "rows"]
"""The ways to present a result. Each is a function in its command's folder, and only `layout` is required.

    layout(result) -> Document
    gate_figures(result, gates) -> Figures
    next_step(result, settings) -> NextStep | None
    usage(result) -> Usage, for the overview of a page
    rows(result) -> (columns, rows), for a spreadsheet that lists something other than decisions
"""


class CommandResult(Result, kw_only=True):
    format: int = REPORT_FORMAT
    kind: Name
    complete: bool
    """False when too few cases were answered, readable and tested to say anything."""
    warnings: list[Message]
    gates: list[GateResult] | UnsetType = UNSET
    next_step: Internal[NextStep | None] = None

    def views(self) -> dict[View, str]:
        """Each as `module:function` in `jevoss.commands`."""
        raise NotImplementedError

    def view(self, name: View) -> Callable[..., Any] | None:
        """It is imported only now, which keeps start-up short."""
        place = self.views().get(name)
        return resolve_name(f"jevoss.commands.{place}") if place else None

    def evaluations(self) -> Sequence[Any]:
        """The `RunResult` of each target whose answers it can list."""
        return ()

    @property
    def failed(self) -> bool:
        """Whether the work failed although the data was complete, as a fit can."""
        return False
