"""`tune`: search for wordings and corrections, cross-validate that, and probe the result."""

from contextlib import AsyncExitStack

import numpy as np
from msgspec.json import encode
from msgspec.structs import replace

from jevoss.analysis.rules.goals import read_goals
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import NONE, Decisions
from jevoss.analysis.tuning.descriptions import STYLES, Corpus, Describer
from jevoss.analysis.tuning.procedure import WORDINGS_PER_RECIPE, most_requests, tune
from jevoss.analysis.tuning.tasks import Task, tunable_tasks
from jevoss.analysis.tuning.wordings import Sources
from jevoss.backends.calls import Slot
from jevoss.errors import InputError
from jevoss.probes import choose
from jevoss.runs.plan import Job
from jevoss.runs.records import TuneInfo
from jevoss.runs.stage import BYTES_PER_WORD, Context
from jevoss.runs.tuned import TUNED, read_tuned
from jevoss.settings import Settings
from jevoss.stages.tune_probes import PairedProbes
from jevoss.stages.wordings import WordingAsker
from jevoss.stages.writer import ChatWriter
from jevoss.target import Target
from jevoss.variants import REPEAT


class TuneStage:
    def __init__(self, settings: Settings, writer: Target | None) -> None:
        """A run that is resumed keeps the settings that it began with."""
        self._settings, self._writer_target = settings, writer

    def prepare(self, context: Context) -> None:
        decisions, settings, writer = Decisions(context.items), self._settings, self._writer_target
        self._tasks = tunable_tasks(decisions)
        if (info := context.header.tuning) is None:
            goals = read_goals(settings, context.items, context.header.settings.sure)
            probes = tuple(probe.name for probe in choose(settings.probes) if probe.name != REPEAT)
            context.update(tuning=(info := TuneInfo(goals, not settings.no_text, probes, writer and writer.public())))
        self._writer = ChatWriter(context, writer) if writer else None
        self._sources = Sources(Corpus(context.items) if info.quoting else None, self._writer)
        self._probes = PairedProbes(context, choose(info.probes)[1:] if info.probes else ())
        retry = any(not refused for _, refused in context.history.failed.values())
        self._due = retry or not context.resumed or read_tuned(context.resumed.path, len(context.items)) is None
        if self._due and info.quoting and settings.no_text:
            raise InputError("This run's wordings may quote its items, and a run cannot change that. Start a new one.")
        if self._due:
            self._expect(context, np.unique(decisions.item[decisions.gold >= 0]).tolist())

    def _expect(self, context: Context, labelled: list[int]) -> None:
        most = most_requests(len(labelled), max(len(self._sources.recipes(task)) for task in self._tasks))
        done = sum(slot.key.startswith("tune-") and not slot.part for slot in context.history.answered)
        added, sampled = sum(map(self._added_words, self._tasks)), labelled[:: -(-len(labelled) // 50)]
        for turn, position in enumerate(sampled):
            times = len(range(turn, most - done, len(sampled)))
            context.expect(Job(Slot(position), context.items[position].request()), times, added)
        self._probes.expect(labelled, added)
        if writer := self._writer:
            questions = (task.question for task in self._tasks if task.is_tunable)
            context.workload.other_costs += [writer.estimate(question, WORDINGS_PER_RECIPE) for question in questions]
        context.workload.exact = False

    def _added_words(self, task: Task) -> int:
        """Those of the longest candidate, by its bytes, since some languages have no spaces."""
        if self._sources.corpus is None or not task.is_tunable:
            return 60 * len(task.labels) * bool(self._writer)
        describer = Describer(self._sources.corpus, task, np.flatnonzero(task.gold >= 0), np.full_like(task.gold, NONE))
        longest = describer.describe(task.question, max(STYLES, key=lambda style: style.examples)).question
        return (len(encode(longest)) - len(encode(task.question))) // BYTES_PER_WORD + 1

    async def run(self, context: Context) -> None:
        if not self._due:
            return
        header, baseline = context.header, read_table(context.saved(), growing=True).baseline
        assert header.tuning is not None
        asker = WordingAsker(context, self._tasks, baseline)
        async with AsyncExitStack() as stack:
            if self._writer:
                await stack.enter_async_context(self._writer.client.connected(context.client.limits.budget))
            tuned = await tune(baseline, self._tasks, header.tuning.goals, header.settings.seed, asker, self._sources)
        probes = (
            await self._probes.run(tuned, baseline.decisions.groups.of_item)
            if tuned.ships(header.tuning.goals)
            else None
        )
        unwritten = self._writer.failures if self._writer else 0
        context.writer.save_json(TUNED, replace(tuned, refused=asker.refused, unwritten=unwritten, probes=probes))
