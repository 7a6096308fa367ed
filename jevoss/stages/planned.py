"""The first stage: each item's baseline request and its variants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

from jevoss.backends.calls import Slot
from jevoss.probes.base import Probe
from jevoss.runs.plan import Job, Plan
from jevoss.runs.stage import Context
from jevoss.scheduler.limits import StopError
from jevoss.stages.whitespace import controls
from jevoss.variants import CONTROL, REPEAT

FIRST_LOOK = 10


def looks(size: int) -> Iterator[int]:
    """The item counts at which `stop_early` looks at the verdicts: `FIRST_LOOK`, then each time a tenth more."""
    position = FIRST_LOOK
    while position < size:
        yield position
        position += max(FIRST_LOOK, position // 10)


class PlannedStage:
    def __init__(self, probes: Sequence[Probe], timed: int = 0) -> None:
        """The first `timed` baselines are sent one at a time."""
        self._probes, self._timed = probes, timed
        self.controlled = range(0)
        """The items whose whitespace control has been asked, in order to stop early."""

    def prepare(self, context: Context) -> None:
        header, answered = context.header, context.history.answered
        self.plan = plan = Plan(context.items, self._probes, header.settings.seed, header.probe_options, header.settled)

        def expect(job: Job) -> None:
            if job.slot not in answered and plan.is_due(job.slot):
                context.expect(job)

        planned, probes = plan.walk(expect)
        context.update(probes=probes, planned=planned)
        context.workload.exact &= not header.settings.stop_early

    async def run(self, context: Context) -> None:
        size, history = len(context.items), context.history
        skipped = set(history.failed)
        baselines = (job for job in self.plan.jobs(0, size) if not job.slot.key)
        timed = list(
            islice((j for j in baselines if j.slot not in history.answered and j.slot not in skipped), self._timed)
        )
        await context.ask_all(timed, one_at_a_time=True)
        skipped.update(job.slot for job in timed)
        await self._ask_plan(context, skipped)
        # Last, so that requests that always fail cannot keep the rest from being asked.
        try:
            await context.ask_all(self._retries(context))
        except StopError as error:
            if not error.after_streak:
                raise
            context.client.limits.stop = None

    async def _ask_plan(self, context: Context, skipped: set[Slot]) -> None:
        size, history, keys = len(context.items), context.history, context.header.variant_keys
        # A resumed run has already looked at the verdicts wherever it went on from.
        furthest = max((s.item for s in (*history.answered, *history.failed) if s.key in keys), default=-1)
        for start, stop in pairwise([0, *(looks(size) if context.header.settings.stop_early else ()), size]):
            await context.ask_all(job for job in self.plan.jobs(start, stop) if job.slot not in skipped)
            if furthest < stop < size and await self._end_settled_probes(context, stop):
                break

    def _retries(self, context: Context) -> Iterator[Job]:
        """The requests that failed under earlier commands, the most promising first."""
        failed = context.history.failed
        for rank, item in sorted({(rank, slot.item) for slot, rank in failed.items() if slot.item >= 0}):
            yield from (job for job in self.plan.jobs(item, item + 1) if failed.get(job.slot) == rank)

    async def _end_settled_probes(self, context: Context, position: int) -> bool:
        """End the probes whose verdict is settled after `position` items, and say whether all have ended."""
        stops, names = context.header.settled, {probe.name for probe in self._probes}
        if not names <= stops.keys():
            settled = await self._settled(context, position) | set(stops)
            # A probe that suits none of these items holds nothing up, but may suit those that an extension adds.
            idle = {probe.name for probe in context.header.probes if not probe.variants}
            # Repeats are every other probe's control, so they end last.
            ending = names if settled | idle >= names else settled - idle - {REPEAT}
            stops = dict.fromkeys(sorted(ending), position) | stops
            self.plan = replace(self.plan, settled=stops)
            context.update(settled=stops)
            context.writer.save_header(context.header)
        return names <= stops.keys()

    async def _settled(self, context: Context, position: int) -> set[str]:
        """The final verdict may use the whitespace control, so a probe ends as weak only once it beats that too."""
        from jevoss.analysis.probing.controls import may_be_cached
        from jevoss.analysis.probing.verdicts import beats_both_controls, judge
        from jevoss.analysis.run_reader import read_table

        table, header = read_table(context.saved(), growing=True), context.header
        if CONTROL in table.stages or may_be_cached(table):
            await context.ask_all(controls(context, range(self.controlled.stop, position)))
            table, self.controlled = read_table(context.saved(), growing=True), range(position)
        verdicts = {name: probe.verdict for name, probe in judge(table, header).items()}
        weak = [probe for probe in header.probes if verdicts[probe.name] == "weak" and probe.name not in header.settled]
        unproven = {probe.name for probe in weak if not beats_both_controls(table, header, probe)}
        return {name for name, verdict in verdicts.items() if verdict != "inconclusive"} - unproven
