"""One command's work on one run: check the plan, send what is missing, and leave the folder resumable."""

import asyncio
import platform
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from jevoss.backends.calls import Failure, Outcome, Slot
from jevoss.backends.modes import calls_for
from jevoss.errors import InputError, RunError, brief
from jevoss.items import Item
from jevoss.probes.base import Probe
from jevoss.protocol import Request
from jevoss.runs.drive import drive
from jevoss.runs.engine import Engine
from jevoss.runs.guard import REFUSALS, StopError
from jevoss.runs.log import Run, RunWriter, new_folder
from jevoss.runs.plan import Job, Plan
from jevoss.runs.records import Header, Record
from jevoss.target import Target
from jevoss.variants import REPEAT
from jevoss.version import __version__

FIRST_LOOK = 10
# The fields of a model list that tell models apart. Others, such as `created`, change on every call.
_IDENTITY = frozenset(
    ["name", "id", "model", "run", "root", "description", "release_date", "temperature", "dtype", "version", "revision"]
)


def looks(size: int) -> Iterator[int]:
    """The item counts at which `stop_early` looks at the verdicts: `FIRST_LOOK`, then each time a tenth more."""
    position = FIRST_LOOK
    while position < size:
        yield position
        position += max(FIRST_LOOK, position // 10)


class Session:
    """Making one checks every request and sends none. `saved` is the run to continue, if any."""

    def __init__(
        self,
        header: Header,
        items: list[Item],
        probes: Sequence[Probe],
        target: Target,
        *,
        path: Path | None,
        saved: Run | None = None,
        budget: float | None = None,
    ) -> None:
        self.header, self.items, self.target, self.path = header, items, target, path
        self.engine = Engine(target, budget=budget)
        self.on_outcome: Callable[[Outcome], None] = lambda _: None
        self._saved = saved
        self._plan = Plan(items, probes, header.seed, header.probe_options, header.settled)
        self._done: set[Slot] = set()
        self._failed: dict[Slot, tuple[int, bool]] = {}
        """For each failed request, how often it has failed and whether it was refused. The least go first."""
        self._furthest = -1
        """The last item that has a saved variant."""
        self._recall()
        self.survey = self._plan.survey(self._done.__contains__, self._calls_for)
        header.probes, header.planned, header.items = self.survey.probes, self.survey.planned, len(items)
        try:
            msgspec.json.encode(header)
        except UnicodeError as error:
            raise InputError(f'An option or file name is not valid text: "{brief(error.args[1])}".') from None

    def _calls_for(self, request: Request) -> int:
        self.engine.check(request)
        return calls_for(self.target, request)

    def _recall(self) -> None:
        parts: dict[Slot, list[Record]] = {}
        for _, record in self._saved.records() if self._saved else ():
            slot = Slot(record.item, record.key)
            if record.key:
                self._furthest = max(self._furthest, record.item)
            if record.failure is not None:
                if not record.part:
                    self._failed[slot] = self._failed.get(slot, (0,))[0] + 1, record.failure.cause in REFUSALS
            elif record.part:
                parts.setdefault(slot, []).append(record)
            else:
                self._done.add(slot)
                self._failed.pop(slot, None)
                parts.pop(slot, None)
        self.engine.saved_parts = {Slot(r.item, r.key, r.part): r for records in parts.values() for r in records}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[RunWriter]:
        """Reach the server and take the folder. A `StopError` inside ends the block quietly, and is recorded."""
        header = self.header
        async with self.engine:
            self._check_models()
            self.path = self.path or new_folder(header.suite.name, header.target.name)
            with RunWriter(self.path) as self._writer:
                self._begin()
                self.engine.save_part = self._writer.append
                try:
                    yield self._writer
                    if _differ(header.models, await self.engine.models_now()):
                        header.notes.append("The server listed other models at the end of the run than at its start.")
                    header.status = "complete"
                except RunError as error:
                    self._stopped_by(error)
                except (asyncio.CancelledError, KeyboardInterrupt):
                    header.status = "interrupted"
                    raise
                finally:
                    header.notes = list(dict.fromkeys(header.notes + self.engine.notes))
                    try:
                        self._writer.save_header(header)
                    except RunError as error:
                        # The saved header stays at "running", which reads as unfinished. This one tells the cause.
                        if header.status == "complete":
                            self._stopped_by(error)

    def _stopped_by(self, error: RunError) -> None:
        self.header.status = "stopped"
        self.header.stopped_by = error.failure if isinstance(error, StopError) else Failure("denied", str(error))

    def _check_models(self) -> None:
        if self._saved is None:
            self.header.models = self.engine.models
        elif _differ(self.header.models, self.engine.models):
            raise InputError(
                f"The server lists other models than when {self.path} began, so its answers cannot be mixed with the "
                "saved ones. Start the original model again, or make a new run and use `jevoss compare`."
            )

    def _begin(self) -> None:
        header = self.header
        header.status, header.stopped_by = "running", None
        if self._saved is None:
            header.versions = {"jevoss": __version__, "python": platform.python_version()}
            header.versions["msgspec"] = msgspec.__version__
            self._writer.create(header, self.items)
            return
        if self._saved.changed():
            raise InputError(f"Another process has just written to {self.path}. Run the command again.")
        if len(self.items) > len(self._saved.items):
            self._writer.save_items(self.items)
        self._writer.save_header(header)

    async def send(self, *, alone: int = 0, settled: Callable[[], set[str]] | None = None) -> None:
        """Send what the plan still lacks, the first `alone` baselines one at a time.

        `settled` names the probes whose verdict the saved calls settle. It is used under `stop_early`.
        """
        size = len(self.items)
        if alone:
            baselines = (job for job in self._missing(0, size) if not job.slot.key)
            first = [job for job, _ in zip(baselines, range(alone), strict=False)]
            await drive(self.engine, iter(first), self._save, alone=True)
            self._done.update(job.slot for job in first)
        stages = looks(size) if settled and self.header.stop_early else ()
        for start, stop in pairwise([0, *stages, size]):
            await drive(self.engine, self._missing(start, stop), self._save)
            # A resumed run has already looked at every stage that it went beyond.
            if settled and self._furthest < stop < size and self._settle(stop, settled):
                break
        if self._failed:
            # Last, so that requests that always fail cannot keep the rest from being asked.
            try:
                await drive(self.engine, self._retries(), self._save)
            except StopError as error:
                if not error.hopeless:
                    raise
                self.engine.guard.stop = None

    def _retries(self) -> Iterator[Job]:
        """The requests that failed under earlier commands, the most promising first."""
        for rank, item in sorted({(rank, slot.item) for slot, rank in self._failed.items()}):
            yield from (job for job in self._plan.jobs(item, item + 1) if self._failed.get(job.slot) == rank)

    def _settle(self, position: int, settled: Callable[[], set[str]]) -> bool:
        """End the probes that are settled at `position`, and say whether all are."""
        stops, names = self.header.settled, {probe.name for probe in self._plan.probes}
        if not names <= stops.keys():
            now = settled() | set(stops)
            # A probe that suits none of these items holds nothing up, but may suit those that an extension adds.
            idle = names - {key.partition("/")[0] for key in self.survey.keys}
            # Repeats are every other probe's control, so they end last.
            for name in names if now | idle >= names else now - idle - {REPEAT}:
                stops.setdefault(name, position)
            self._writer.save_header(self.header)
        return names <= stops.keys()

    def _missing(self, start: int, stop: int) -> Iterator[Job]:
        jobs = self._plan.jobs(start, stop)
        if not self._done and not self._failed:
            return jobs
        return (job for job in jobs if job.slot not in self._done and job.slot not in self._failed)

    def _save(self, job: Job, outcome: Outcome) -> None:
        self._writer.append(Record.of(job.slot, outcome, job.variant))
        self.on_outcome(outcome)


def _differ(before: Any, now: Any) -> bool:
    return before is not None and now is not None and _identity(before) != _identity(now)


def _identity(models: Any) -> object:
    if isinstance(models, list):
        return sorted(str(_identity(entry)) for entry in models)
    if not isinstance(models, dict):
        return models
    own = sorted(f"{key}={value}" for key, value in models.items() if key in _IDENTITY)
    return own, [_identity(models.get(key)) for key in ("models", "data")]
