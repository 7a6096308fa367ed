"""What the result of every command has."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import REPORT_FORMAT, Command, Internal, Name, Result, Sentence
from jevoss.results.gate import GateResult
from jevoss.results.messages import Message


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
