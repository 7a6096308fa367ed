"""Follow-up: further requests where a probe's verdict needs them. None of them enters the overall figures.

Each step chooses its requests from the answers of earlier steps alone, so a resumed run chooses the same ones.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

import msgspec

from jevoss.backends.base import Slot
from jevoss.commands.evaluate.stage import PlannedStage, controls, position_in_log, read_so_far, spaced
from jevoss.errors import InputError
from jevoss.runs.plan import Job
from jevoss.runs.stage import Context
from jevoss.variants import EXTRA, FILL, REPEAT, RETEST

if TYPE_CHECKING:
    from jevoss.analysis.table import Table
    from jevoss.commands.probe.slice_tests import SliceTest

REQUESTS_PER_ITEM = 1.4
"""The most that filling in and retesting may send together."""
EXTRA_FROM = 50
"""A smaller sample gets no extra items of rare classes, which would cost more than the sample itself."""
_MOST_FILLED = 2
# A test with fewer harmed groups than this cannot reject, even when every retest confirms them.
_FEWEST_HARMED = 6


class FollowUpStage:
    def __init__(self, planned: PlannedStage) -> None:
        self._planned = planned

    def prepare(self, context: Context) -> None:
        header, items, answered = context.header, context.items, context.history.answered
        self._due = header.followed_up < len(items) or not context.was_finished
        if not self._due:
            return
        self._allowance = math.floor(REQUESTS_PER_ITEM * len(items))
        planned = context.workload.requests
        extra: list[Job] = []
        replace(self._planned.plan, items=context.extra_items, classes=header.suite.rare_classes).walk(extra.append)
        self._extra = [
            job._replace(slot=Slot(-1 - job.slot.item, f"{EXTRA}:{job.slot.key}"))
            for job in sorted(extra, key=lambda job: job.slot.item)
            if not (job.variant and job.variant.placebo)
        ]
        for job in (*self._extra, *controls(context, range(-len(context.extra_items), len(items)))):
            if job.slot not in answered:
                context.expect(job)
        if len(header.probes) > 1:
            sent = sum(slot.key.startswith((f"{FILL}:", f"{RETEST}:")) and not slot.part for slot in answered)
            sizes = [len(msgspec.json.encode(item.request())) for item in items]
            mean = fmean(sizes)
            typical = sizes.index(min(size for size in sizes if size >= mean))
            context.expect(
                Job(Slot(typical), items[typical].request()), max(self._allowance - sent, 0), header.most_words
            )
        context.workload.follow_up = context.workload.requests - planned

    async def run(self, context: Context) -> None:
        from jevoss.commands.probe.effects import may_be_cached

        if not self._due:
            return
        await context.ask_all(self._extra)
        table = read_so_far(context)
        if may_be_cached(table, context.header):
            table = await self._planned.ask_controls(context, table)
        fills = self._fills(context, _suspects(context, table, without=(FILL, RETEST)))
        if fills:
            await context.ask_all(fills)
            table = read_so_far(context)
        suspects = [
            test for test in _suspects(context, table, without=(RETEST,)) if test.harmed_groups >= _FEWEST_HARMED
        ]
        await context.ask_all(_retests(context, suspects, self._allowance - len(fills)))
        context.update(followed_up=len(context.items))

    def _fills(self, context: Context, suspects: "list[SliceTest]") -> list[Job]:
        """Variants take turns over the items. The most suspect ones are now asked on the items that they missed."""
        fills, filled = list[Job](), set[tuple[str, str]]()
        for test in suspects:
            variant = test.analysis.probe.name, test.name
            if test.scope == "variant" and variant not in filled and len(filled) < _MOST_FILLED:
                jobs = list(self._missed(context, test))
                # The rest of the allowance is kept for retests.
                if jobs and len(fills + jobs) <= len(context.items):
                    fills += jobs
                    filled.add(variant)
        return fills

    def _missed(self, context: Context, test: "SliceTest") -> Iterator[Job]:
        analysis, plan = test.analysis, self._planned.plan
        every_variant = replace(plan, options=msgspec.structs.replace(plan.options, thorough=True))
        probe = next(probe for probe in plan.probes if probe.name == analysis.probe.name)
        trials, code = analysis.table.trials[probe.name], analysis.pairs.trial.variant[test.rows[0]]
        for position in sorted(set(trials.item.tolist()) - set(trials.item[trials.variant == code])):
            # These requests were not checked before the run began, so one that cannot be sent is passed over.
            with suppress(InputError):
                for job in every_variant.variants(probe, position, check=True)[0]:
                    if job.slot.key == f"{probe.name}/{test.name}":
                        context.client.check(job.request)
                        yield job._replace(slot=Slot(position, f"{FILL}:{job.slot.key}"))


def _suspects(context: Context, table: "Table", without: tuple[str, ...]) -> "list[SliceTest]":
    """The tests that more requests could turn to `weak`, in probes that are not weak yet. The nearest come first."""
    from jevoss.commands.probe.slice_tests import ProbeAnalysis

    table = replace(table, stages={name: stage for name, stage in table.stages.items() if name not in without})
    suspects = []
    for probe in context.header.probes:
        analysis = ProbeAnalysis(table, context.header, probe).strict
        if analysis.pairs.controlled and not analysis.weak:
            # Filling in about doubles a variant's items.
            suspects += [
                test
                for test in analysis.tests
                if test.reaches_tolerance and 2 * test.harmed_groups >= _FEWEST_HARMED and test.log_e() > 0
            ]
    return sorted(suspects, key=lambda test: -test.log_e() - math.log(test.alpha))


def _retests(context: Context, suspects: "list[SliceTest]", allowance: int) -> Iterable[Job]:
    """Each odd one out is asked again, be it the variant's answer or a control's. Noise seldom comes back."""
    run, jobs = context.saved(), dict[Slot, Job]()
    for test in suspects:
        analysis, trial, needed = test.analysis, test.analysis.pairs.trial, {}
        for row in test.rows[test.is_odd]:
            variant = run.record_at(int(trial.log_offset[row])).variant if analysis.variant_odd[row] else None
            key = f"{RETEST}:{analysis.probe.name if variant else REPEAT}"
            job = spaced(context, position_in_log(context, int(trial.item[row])), key, variant, 2)
            needed[job.slot] = job
        # A test counts its retests only if it has them all.
        if len(jobs | needed) <= allowance:
            jobs |= needed
    return jobs.values()
