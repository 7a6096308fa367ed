"""A run that has been checked and priced, and not yet sent."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jevoss.backends.prices import check_priced, estimate_cost
from jevoss.errors import InputError
from jevoss.runs.log import Run
from jevoss.runs.session import Session
from jevoss.runs.shrinking import budget_of, shrink, with_shrinking

if TYPE_CHECKING:
    from jevoss.api.report import Report

ASK_ABOVE = 1.0


def too_dear(what: str, cost: float) -> InputError:
    return InputError(
        f"This {what} may cost about ${cost:,.2f}. To go ahead, cap it with --budget USD or "
        "pass --yes (in Python, budget= or yes=True)."
    )


@dataclass(frozen=True)
class Prepared:
    session: Session
    options: dict[str, Any]
    """Checked `SendOptions`."""

    def __post_init__(self) -> None:
        if self.shrink_budget:
            self.session.survey = with_shrinking(self.session, self.shrink_budget)

    @cached_property
    def shrink_budget(self) -> int:
        return budget_of(self.options, [probe.name for probe in self.session.header.probes])

    @cached_property
    def _costs(self) -> list[float | None]:
        """Dollars for what is still to be sent, if all of it went to the target, and to each of its fallbacks."""
        survey = self.session.survey
        return [estimate_cost(link, survey.calls, survey.characters) for link in self.session.target.chain()]

    @property
    def known_cost(self) -> float:
        """The part of `estimated_cost` that has a price."""
        return sum(filter(None, self._costs))

    @property
    def estimated_cost(self) -> float | None:
        """Dollars for what is still to be sent, as if every request also went to the fallback. None is unknown."""
        return None if None in self._costs else float(self.known_cost)

    def check(self, *, comparing: bool = False) -> None:
        if self.options.get("budget") is not None:
            check_priced(self.session.target)
        if self.options.get("require"):
            from jevoss.analysis.gates import check_gates, parse_gates

            survey = self.session.survey
            check_gates(parse_gates(self.options["require"]), survey.probes, survey.keys, comparing=comparing)

    @property
    def needs_consent(self) -> bool:
        """Whether it may cost more than $1, with neither `yes` nor a budget."""
        unbounded = not self.options.get("yes") and self.options.get("budget") is None
        return unbounded and self.known_cost > ASK_ABOVE

    def refuse_if_dear(self) -> None:
        if self.needs_consent:
            raise too_dear("run", self.known_cost)

    async def send(self) -> None:
        """Send it, whatever it costs. If the run stops early, its report says why; if it cannot begin, this raises."""
        async with self.session.opened() as writer:
            await self.session.send(alone=self.options.get("latency", 0), settled=self._settled)
            if self.shrink_budget:
                from jevoss.api.report import report_of

                so_far = report_of(self.saved())
                await shrink(self.session, writer, so_far["findings"], so_far["probes"], self.shrink_budget)

    def saved(self) -> Run:
        """The run as it stands on disk, under the header that a full disk may have kept from being saved."""
        assert self.session.path is not None
        run = Run(self.session.path, self.session.items)
        run.header = self.session.header
        return run

    def report(self) -> "Report":
        from jevoss.api.report import report_of

        return report_of(self.saved()).gated(self.options.get("require", ()))

    async def run(self) -> "Report":
        self.refuse_if_dear()
        await self.send()
        return self.report()

    def _settled(self) -> set[str]:
        from jevoss.analysis.probing.verdicts import judge
        from jevoss.analysis.run_reader import read_table

        verdicts = judge(read_table(self.saved()), self.session.header)
        return {name for name, probe in verdicts.items() if probe.verdict != "inconclusive"}
