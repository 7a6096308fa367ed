"""A run is a list of stages. Each asks through one context, which logs, keeps the budget and replays on resume."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from jevoss.backends.base import REFUSALS, Outcome, Slot
from jevoss.backends.modes import calls_for
from jevoss.data.items import Item, Suite
from jevoss.errors import InputError, UnsupportedError, brief
from jevoss.policy.deciding import Policy
from jevoss.protocol import MalformedReplyError, Request, Usage, read_reply
from jevoss.runs.log import Run
from jevoss.runs.plan import Job
from jevoss.runs.records import Header, Record
from jevoss.runs.writer import RunWriter
from jevoss.targets.client import Client, for_each
from jevoss.variants import Variant


class History:
    """What earlier commands saved in a run, so that nothing is paid for twice."""

    def __init__(self, run: Run | None) -> None:
        self._run = run
        self.answered: dict[Slot, int] = {}
        """The place in the log of each answered request, and of each answered call of an unfinished one."""
        self.failed: dict[Slot, tuple[int, bool]] = {}
        """For each failed request, how often it has failed and whether it was refused."""
        self.requests = 0
        self.cost: float | None = None
        """Dollars for those `requests`, if any call's cost is known."""
        self.end = 0
        """A place in the log that is after these records, and not after any new one."""
        parts: dict[Slot, list[Slot]] = {}
        if run is None:
            return
        for place, record in run.records():
            self.end = place + 1
            request = Slot(record.item, record.key)
            if (record.attempts or record.discarded) and record.usage.cost is not None:
                self.cost = (self.cost or 0) + record.usage.cost
            if record.discarded:
                continue
            if record.failure is not None:
                if not (record.part or run.header.is_outdated(place, record)):
                    self.failed[request] = self.failed.get(request, (0,))[0] + 1, record.failure.cause in REFUSALS
            elif record.part:
                parts.setdefault(request, []).append(call := request._replace(part=record.part))
                self.answered[call] = place
            else:
                self.requests += 1
                self.answered[request] = place
                self.failed.pop(request, None)
                for call in parts.pop(request, ()):
                    self.answered.pop(call, None)

    def cost_of(self, requests: int) -> float:
        """Dollars for that many more requests like the saved ones."""
        return (self.cost or 0) / max(self.requests, 1) * requests

    def variant_in(self, slot: Slot) -> Variant | None:
        """What was asked in an answered slot."""
        return self._run.record_at(self.answered[slot]).variant if self._run and slot in self.answered else None

    def replay(self, request: Request, slot: Slot) -> Outcome | None:
        """The saved answer to `request`, if there is one. A damaged one is asked again."""
        if self._run is not None and (place := self.answered.get(slot)) is not None:
            record: Record = self._run.record_at(place)
            with suppress(MalformedReplyError):
                body = bytes(record.reply)
                return Outcome(
                    read_reply(body, request), None, body, None, record.seconds, record.load, 0, record.usage
                )
        return None


BYTES_PER_WORD = 7
_encode = msgspec.json.Encoder().encode


@dataclass
class Workload:
    """What is still to be sent."""

    requests: int = 0
    follow_up: int = 0
    """Those of `requests` that are sent only if the answers call for them."""
    calls: int = 0
    characters: int = 0
    other_costs: list[float | None] = field(default_factory=list)
    """Dollars for calls to other models than the target."""
    exact: bool = True
    """False when it is only the most, because the answers decide how much is needed."""


class Stage(Protocol):
    def prepare(self, context: "Context") -> None:
        """Before anything is sent: refuse what cannot work, and `expect` the most that `run` may ask."""

    async def run(self, context: "Context") -> None:
        """Ask. A resumed run does this again, so the same request must get the same slot."""


class Context:
    """Only `expect` and `update` may be used before the run's folder is open."""

    writer: RunWriter

    def __init__(self, header: Header, suite: Suite, client: Client, saved: Run | None) -> None:
        self.header, self.items, self.extra_items, self.client = header, suite.items, suite.extra_items, client
        self.history, self.resumed = History(saved), saved
        self.was_finished = saved is not None and saved.header.status == "complete" and not self.history.failed
        """If not, every stage is redone, since what it found may rest on fewer answers than the run now gets."""
        self.workload = Workload()
        self.listeners: list[Callable[[Outcome], None]] = []
        """Told of each request that was really sent."""
        self._run: Run | None = None
        client.log_to(self)

    @cached_property
    def policy(self) -> Policy | None:
        """`ask` gives the model's replies, so a stage that reads them applies this."""
        return self.header.load_policy()

    def item_at(self, position: int) -> Item:
        """Extra items are at -1, -2 and so on."""
        return self.items[position] if position >= 0 else self.extra_items[-1 - position]

    def expect(self, job: Job, times: int = 1, added_words: int = 0) -> None:
        """Add a request to the workload, or raise `InputError` if the target cannot carry it."""
        try:
            self.client.check(job.request)
            calls, size = times * calls_for(self.client.target, job.request), len(_encode(job.request))
        except (InputError, UnicodeError, TypeError) as error:
            changed = f", as the {job.slot.key.partition('/')[0]} probe changes it" if job.slot.key else ""
            raise UnsupportedError(f'Item "{brief(self.item_at(job.slot.item).id)}"{changed}: {error}') from None
        self.workload.requests += times
        self.workload.calls += calls
        self.workload.characters += calls * (size + added_words * BYTES_PER_WORD)

    def update(self, **changes: Any) -> None:
        """Change the header. The runner saves it when it opens and closes the run."""
        self.header = replace(self.header, **changes)

    def saved(self) -> Run:
        """The run so far, under a header that a full disk may have kept from being saved."""
        self.writer.check_in_place()
        self._run = self._run or Run(self.writer.path, self.items)
        self._run.header = self.header
        return self._run

    async def ask(self, job: Job) -> Outcome:
        """The answer that an earlier command saved in this slot, or else a new one, which is saved."""
        if self.history.answered and (outcome := self.history.replay(job.request, job.slot)):
            return outcome
        outcome = await self.client.ask(self.policy.trimmed(job.request) if self.policy else job.request, job.slot)
        self.writer.append(Record.of(job.slot, outcome, job.variant))
        for listener in self.listeners:
            listener(outcome)
        return outcome

    async def ask_all(self, jobs: Iterable[Job], *, one_at_a_time: bool = False) -> None:
        """Ask whichever are not answered yet, as many at once as the server gains by. `saved` then has the answers."""
        missing = (job for job in jobs if job.slot not in self.history.answered)
        # A repeat waits for the request that it repeats. Sent together, both could miss a server's cache, and hide it.
        in_turn = (list(same) for _, same in groupby(missing, _repeats))
        await for_each(in_turn, self._ask_in_turn, (lambda: 1) if one_at_a_time else self.client.capacity)

    async def _ask_in_turn(self, jobs: list[Job]) -> None:
        for job in jobs:
            await self.ask(job)

    def saved_call(self, request: Request, slot: Slot) -> Outcome | None:
        return self.history.replay(request, slot)

    def save_call(self, slot: Slot, outcome: Outcome) -> None:
        self.writer.append(Record.of(slot, outcome))

    def save_billed_failure(self, slot: Slot, usage: Usage) -> None:
        self.writer.append(Record(*slot, usage=usage, discarded=True))


def _repeats(job: Job) -> object:
    """Equal for a baseline and the plain repeats that follow it."""
    return job.slot if job.variant and job.variant.edits else job.slot.item
