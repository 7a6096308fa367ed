"""Follow-up: further requests where a probe's verdict needs them. None of them enters the overall figures.

Each step chooses its requests from the answers of earlier steps alone, so a resumed run chooses the same ones.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from jevoss.backends.calls import Slot
from jevoss.errors import InputError
from jevoss.probes.checking import check_variant
from jevoss.runs.plan import Job, Plan
from jevoss.runs.stage import Context
from jevoss.stages.planned import PlannedStage
from jevoss.stages.whitespace import controls, spaced
from jevoss.variants import EXTRA, FILL, REPEAT, RETEST

if TYPE_CHECKING:
    from jevoss.analysis.probing.evidence import SliceTest
    from jevoss.analysis.table import Table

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
        header, answered = context.header, context.history.answered
        self._due = header.followed_up < len(context.items) or bool(context.history.failed)
        if not self._due:
            return
        planned = context.workload.requests
        rare = header.suite.rare_classes
        self._extra_plan = replace(self._planned.plan, items=context.extra_items, settled={}, classes=rare)
        self._extra_plan.walk(lambda _: None)
        for job in (
            *self._extra_jobs(context),
            *controls(context, range(-len(context.extra_items), len(context.items))),
        ):
            if job.slot not in answered:
                context.expect(job)
        if len(header.probes) > 1:
            sent = sum(slot.key.startswith((f"{FILL}:", f"{RETEST}:")) and not slot.part for slot in answered)
            sizes = [len(msgspec.json.encode(item.request())) for item in context.items]
            position = sizes.index(min(size for size in sizes if size * len(sizes) >= sum(sizes)))
            typical = Job(Slot(position), context.items[position].request())
            context.expect(typical, max(_allowance(context) - sent, 0), header.most_words)
        context.workload.follow_up = context.workload.requests - planned

    async def run(self, context: Context) -> None:
        from jevoss.analysis.probing.controls import may_be_cached

        if not self._due:
            return
        await context.ask_all(self._extra_jobs(context))
        table = _read(context)
        if may_be_cached(table):
            repeated = [table.trials[REPEAT], *([table.stages[EXTRA].trials[REPEAT]] if EXTRA in table.stages else [])]
            asked = sorted({_position(context, item) for trials in repeated for item in trials.item.tolist()})
            await context.ask_all(controls(context, (at for at in asked if at not in self._planned.controlled)))
            table = _read(context)
        fills = self._fills(context, _suspects(context, table, without=(FILL, RETEST)))
        if fills:
            await context.ask_all(fills)
            table = _read(context)
        allowance = _allowance(context) - len(fills)
        await context.ask_all(_retests(context, _suspects(context, table, without=(RETEST,)), allowance))
        context.update(followed_up=len(context.items))

    def _extra_jobs(self, context: Context) -> Iterator[Job]:
        """The plan's requests for the extra items of rare classes."""
        for slot, request, variant in self._extra_plan.jobs(0, len(context.extra_items)):
            if not (variant and variant.placebo):
                yield Job(Slot(-1 - slot.item, f"{EXTRA}:{slot.key}"), request, variant)

    def _fills(self, context: Context, suspects: "list[SliceTest]") -> list[Job]:
        """Variants take turns over the items. The most suspect ones are now asked on the items that they missed."""
        plan, fills = self._planned.plan, dict[str, list[Job]]()
        for test in (test for test in suspects if test.scope == "variant"):
            probe, table = test.evidence.probe.name, test.evidence.table
            key = f"{probe}/{table.variants[probe][test.code].name}"
            if key in fills or len(fills) == _MOST_FILLED:
                continue
            every_variant = Plan(
                plan.items,
                [each for each in plan.probes if each.name == probe],
                plan.seed,
                msgspec.structs.replace(plan.options, thorough=True),
                {},
            )
            trials = table.trials[probe]
            missed = sorted(set(trials.item.tolist()) - set(trials.item[trials.variant == test.code].tolist()))
            jobs = [job for at in missed for job in every_variant.jobs(at, at + 1) if job.slot.key == key]
            jobs = [job._replace(slot=Slot(job.slot.item, f"{FILL}:{key}")) for job in jobs if _is_valid(context, job)]
            # The rest of the allowance is kept for retests.
            if jobs and len(jobs) + sum(map(len, fills.values())) <= len(context.items):
                fills[key] = jobs
        return [job for jobs in fills.values() for job in jobs]


def _allowance(context: Context) -> int:
    return math.floor(REQUESTS_PER_ITEM * len(context.items))


def _read(context: Context) -> "Table":
    from jevoss.analysis.run_reader import read_table

    return read_table(context.saved(), growing=True)


def _position(context: Context, item: int) -> int:
    """From an item's place in a table to that in the log."""
    return item if item < len(context.items) else len(context.items) - 1 - item


def _is_valid(context: Context, job: Job) -> bool:
    """The plan's requests were checked before the run began, but not these."""
    try:
        assert job.variant is not None
        check_variant(job.variant, context.item_at(job.slot.item).request(), job.request)
        context.client.check(job.request)
    except InputError:
        return False
    return True


def _suspects(context: Context, table: "Table", without: tuple[str, ...]) -> "list[SliceTest]":
    """The tests that more requests could turn to `weak`, in probes that are not weak yet. The nearest come first."""
    from jevoss.analysis.probing.verdicts import strict_evidence

    table = replace(table, stages={name: stage for name, stage in table.stages.items() if name not in without})
    suspects = []
    for probe in context.header.probes:
        evidence = strict_evidence(table, context.header, probe)
        if evidence.pairs.controlled and not any(test.weak for test in evidence.tests):
            for test in evidence.tests:
                fewest = _FEWEST_HARMED / 2 if test.scope == "variant" and FILL in without else _FEWEST_HARMED
                if test.reaches_tolerance and test.harmed_groups >= fewest and test.log_e > 0:
                    suspects.append(test)
    return sorted(suspects, key=lambda test: -test.log_e - math.log(test.alpha))


def _retests(context: Context, suspects: "list[SliceTest]", allowance: int) -> Iterable[Job]:
    """Each odd one out is asked again, be it the variant's answer or a control's. Noise seldom comes back."""
    run, jobs = context.saved(), dict[Slot, Job]()
    for test in suspects:
        trial, by_variant, needed = test.evidence.pairs.trial, test.evidence.variant_odd, {}
        for row in test.odd.tolist():
            variant = run.record_at(int(trial.log_offset[row])).variant if by_variant[row] else None
            key = f"{RETEST}:{test.evidence.probe.name if variant else REPEAT}"
            job = spaced(context, _position(context, int(trial.item[row])), key, variant, 2)
            needed[job.slot] = job
        # A test counts its retests only if it has them all.
        if len(jobs | needed) <= allowance:
            jobs |= needed
    return jobs.values()
