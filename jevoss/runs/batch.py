"""The runs that one command sends: their cost, consent to it, and sending them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from jevoss.backends.base import Failure, Outcome
from jevoss.backends.prices import check_priced
from jevoss.errors import InputError, RunError
from jevoss.runs.log import is_run
from jevoss.runs.runner import Runner
from jevoss.settings import Settings
from jevoss.target import Target, is_loopback
from jevoss.targets import is_hosted
from jevoss.targets.budget import CONSENT_ABOVE, Budget
from jevoss.targets.scheduler import StopError
from jevoss.urls import origin

# Agreeing to an estimate allows this many times as much, after which the run pauses.
_AGREED_MARGIN = 1.25


def server_of(target: Target) -> object:
    """Equal for targets that would slow each other down. Those without an address share this process."""
    _, host, port = origin(target.endpoint)
    return ("localhost" if is_loopback(target.endpoint) else host), port


class Batch:
    def __init__(
        self, runners: Sequence[Runner], settings: Settings, table_rows: Sequence[Sequence[Runner]] | None = None
    ) -> None:
        """`table_rows` are the same runs by target, if they make a table."""
        self.runners, self.settings = runners, settings
        self.by_target = table_rows or [[runner] for runner in runners]
        self._open_together = table_rows is None
        self.begun: set[Runner] = set()
        self.errors: dict[Runner, RunError] = {}
        """Why a run of a table could not be opened."""
        self.unpermitted = [
            runner.target.name
            for runner in runners
            if runner.header.attack and is_hosted(runner.target) and not settings.yes
        ]
        """The targets on other machines that are to be attacked, until the user says that they may be."""
        self.known_cost = sum(runner.known_cost for runner in runners)
        self.budgets: Sequence[Budget | None] = [None if settings.yes else Budget()] * len(runners)
        self._unspent = 0.0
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

    @property
    def has_report(self) -> bool:
        """Whether there is something to report on after Ctrl-C."""
        return not self._open_together or all(runner.path and is_run(runner.path) for runner in self.runners)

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

        Outside a table, none starts until all are open, so nothing is paid for if one cannot begin, and each can be
        resumed. A table's runs open in their turn, since its models may not fit in memory together.
        """
        self.check_consent()
        queues: dict[object, list[asyncio.Task[None]]] = defaultdict(list)
        all_open = asyncio.Barrier(max(len(self.runners), 1))

        async def send(runner: Runner, budget: Budget | None, ahead: Sequence[asyncio.Task[None]]) -> None:
            if self._open_together:
                async with runner.opened(budget):
                    self.begun.add(runner)
                    await all_open.wait()
                    if ahead:
                        await asyncio.wait(ahead)
                    await self._run_or_stop_all(runner)
            else:
                if ahead:
                    await asyncio.wait(ahead)
                await self._send_cell(runner, budget)

        tasks = []
        for runner, budget in zip(self.runners, self.budgets, strict=True):
            queue = queues[server_of(runner.target)]
            queue.append(asyncio.create_task(send(runner, budget, queue[-1:])))
            tasks.append(queue[-1])
        # An error in one cancels the others. A TaskGroup would wrap the error in an ExceptionGroup.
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
            if not answered:
                for other in self.runners:
                    other.context.client.limits.halt(Failure("denied", f"{runner.target.name} gave no answer"))
            raise

    async def _send_cell(self, runner: Runner, budget: Budget | None) -> None:
        """Its end stops no other. What it leaves of its part of `--budget` goes to the next."""
        part = budget if budget and budget.explicit else None
        if part:
            part.cap, self._unspent = max(part.cap + self._unspent, 0), 0
        try:
            async with runner.opened(budget):
                self.begun.add(runner)
                await runner.run_stages()
        except RunError as error:
            self.errors[runner] = error
        if part:
            self._unspent += part.cap - part.spent
