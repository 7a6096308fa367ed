"""The runs that one command sends: their cost, consent to it, and sending them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from jevoss.backends.calls import Failure, Outcome
from jevoss.backends.prices import check_priced
from jevoss.errors import InputError, RunError
from jevoss.runs.log import is_run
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
        self.by_target: Sequence[Sequence[Runner]] = [[runner] for runner in runners]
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

    @property
    def has_report(self) -> bool:
        """Whether there is something to report on after Ctrl-C."""
        return all(runner.path and is_run(runner.path) for runner in self.runners)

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

        tasks: list[asyncio.Task[None]] = [asyncio.create_task(send(*entry)) for entry in enumerate(self.runners)]
        await _all_or_none(tasks)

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


class TableBatch(Batch):
    """Each target's runs of several suites. A run opens only when its turn comes, and its end stops no other."""

    def __init__(self, by_target: Sequence[Sequence[Runner]], settings: Settings) -> None:
        super().__init__(list(chain(*by_target)), settings)
        self.by_target = by_target
        self.begun: set[Runner] = set()
        self.errors: dict[Runner, RunError] = {}
        """Why a run could not be opened."""
        self._unspent = 0.0
        self._waiting = {runner: runner.known_cost for runner in self.runners}

    @property
    def has_report(self) -> bool:
        return True

    async def send(self) -> None:
        """Side by side on different servers. Those on one server, or in this process, go model by model."""
        self.check_consent()
        queues = defaultdict(list)
        for runner, budget in zip(self.runners, self.budgets, strict=True):
            queues[server_of(runner.target)].append((runner, budget))

        async def send(queue: list[tuple[Runner, Budget | None]]) -> None:
            for runner, budget in queue:
                await self._send_one(runner, budget, len(queues))

        await _all_or_none([asyncio.create_task(send(queue)) for queue in queues.values()])

    async def _send_one(self, runner: Runner, budget: Budget | None, shared_by: int) -> None:
        """What earlier runs left of their parts of `--budget` is shared among the later ones."""
        part = budget if budget and budget.explicit else None
        cost = self._waiting.pop(runner)
        if part and cost:
            extra = self._unspent * cost / (cost + sum(self._waiting.values()))
            part.cap, self._unspent = max(part.cap + extra, 0), self._unspent - extra
        try:
            async with runner.opened(budget, shared_by):
                self.begun.add(runner)
                await runner.run_stages()
        except RunError as error:
            self.errors[runner] = error
        self._unspent += part.cap - part.spent if part else 0


async def _all_or_none(tasks: Sequence[asyncio.Task[None]]) -> None:
    """An error in one cancels the others. Not a TaskGroup, which would wrap the error in an ExceptionGroup."""
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
