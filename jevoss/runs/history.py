"""What earlier commands saved in a run, so that nothing is paid for twice."""

from contextlib import suppress

from jevoss.backends.base import REFUSALS, Outcome, Slot
from jevoss.protocol import MalformedReplyError, Request, read_reply
from jevoss.runs.log import Run
from jevoss.runs.records import Record
from jevoss.variants import Variant


class History:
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
