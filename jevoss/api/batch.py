"""The runs that one command sends: their cost, consent to it, and sending them."""

import asyncio
from collections.abc import Sequence

from jevoss.backends.calls import Failure, Outcome
from jevoss.backends.prices import check_priced
from jevoss.errors import InputError
from jevoss.runs.runner import Runner
from jevoss.scheduler.budget import CONSENT_ABOVE, Budget
from jevoss.scheduler.limits import StopError
from jevoss.settings import Settings
from jevoss.target import Target, is_loopback
from jevoss.targets import is_hosted
from jevoss.urls import origin

# Agreeing to an estimate allows this many times as much, after which the run pauses.
_AGREED_MARGIN = 1.25


def server_of(target: Target) -> object:
    """Equal for targets that would slow each other down. Those without an address share this process."""
    _, host, port = origin(target.endpoint)
    return ("localhost" if is_loopback(target.endpoint) else host), port


class Batch:
    def __init__(self, runners: Sequence[Runner], settings: Settings) -> None:
        self.runners, self.settings = runners, settings
        self.unpermitted = [
            runner.target.name
            for runner in runners
            if runner.header.attack and is_hosted(runner.target) and not settings.yes
        ]
        """The targets on other machines that are to be attacked, until the user says that they may be."""
        self.known_cost = sum(runner.known_cost for runner in runners)
        self.budgets: Sequence[Budget | None] = [None if settings.yes else Budget()] * len(runners)
        if settings.budget is not None:
            for runner in runners:
                if runner.estimated_cost is None:
                    check_priced(runner.target)
            # Each run's part follows its estimate, so that all get about as far and what was paid for can be paired.
            shares = [
                runner.known_cost / self.known_cost if self.known_cost else 1 / len(runners) for runner in runners
            ]
            self.budgets = [Budget(settings.budget * share, explicit=True) for share in shares]

    @property
    def needs_consent(self) -> bool:
        return any(budget and not budget.explicit and self.known_cost > budget.cap for budget in self.budgets)

    def agree(self) -> None:
        """The user has agreed to the estimate."""
        self.budgets = [Budget(max(self.known_cost * _AGREED_MARGIN, CONSENT_ABOVE))] * len(self.runners)

    @property
    def terms_notice(self) -> str:
        return (
            f"{self.unpermitted[0]} is not on this machine, and a vendor's terms may forbid attacking its model. "
            "Attack only a model that you own or may test."
        )

    def check_consent(self) -> None:
        if self.unpermitted:
            raise InputError(
                f"{self.terms_notice} To go ahead, pass --yes, with --budget USD to cap the cost (in Python, yes=True)."
            )
        if self.needs_consent:
            raise InputError(
                f"This may cost about ${self.known_cost:,.2f}. To go ahead, cap it with --budget USD or "
                "pass --yes (in Python, budget= or yes=True)."
            )

    async def send(self) -> None:
        """Side by side on different servers, and in turn on the same one. If a run stops early, its header says why.

        None starts until all are open, so nothing is paid for if one cannot begin, and each can be resumed.
        """
        self.check_consent()
        ready = asyncio.Barrier(max(len(self.runners), 1))
        servers = [server_of(runner.target) for runner in self.runners]

        async def send(at: int, runner: Runner) -> None:
            async with runner.opened(self.budgets[at], len(self.runners)):
                await ready.wait()
                if ahead := [tasks[other] for other in range(at) if servers[other] == servers[at]]:
                    await asyncio.wait(ahead)
                await self._run_or_stop_all(runner)

        # Not a TaskGroup, which would wrap the error in an ExceptionGroup.
        tasks: list[asyncio.Task[None]] = [asyncio.create_task(send(*entry)) for entry in enumerate(self.runners)]
        try:
            await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise

    async def _run_or_stop_all(self, runner: Runner) -> None:
        """A refused key shows only at the first call. The others' answers would then have nothing to be paired with."""
        answered = False

        def watch(outcome: Outcome) -> None:
            nonlocal answered
            answered = answered or outcome.failure is None

        runner.context.listeners.append(watch)
        try:
            await runner.run_stages()
        except StopError:
            for other in () if answered else self.runners:
                other.context.client.limits.halt(Failure("denied", f"{runner.target.name} gave no answer"))
            raise
