"""The stage of a run that tunes: it searches for wordings and corrections, and probes the result."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack

import numpy as np
from msgspec.json import encode
from msgspec.structs import replace

from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import NONE, Decisions
from jevoss.backends.base import Slot
from jevoss.commands.tune.asking import ChatWriter, WordingAsker, digest, reworded
from jevoss.commands.tune.descriptions import STYLES, Corpus, Describer
from jevoss.commands.tune.procedure import WORDINGS_PER_RECIPE, most_requests, tune
from jevoss.commands.tune.wordings import Sources
from jevoss.errors import InputError
from jevoss.fitting.goals import read_goals
from jevoss.fitting.tasks import Task, tunable_tasks
from jevoss.policy.deciding import mapped_back
from jevoss.probes import Probe, choose
from jevoss.protocol import Answer, Question
from jevoss.runs.plan import Job, Plan
from jevoss.runs.records import TuneInfo
from jevoss.runs.stage import BYTES_PER_WORD, Context
from jevoss.runs.tuned import TUNED, ProbeTrial, Tuned, read_tuned
from jevoss.settings import PROBE_LIMIT, Settings
from jevoss.stats.arrays import Ints
from jevoss.target import Target
from jevoss.targets.client import for_each
from jevoss.variants import REPEAT, Variant

_Replies = dict[tuple[int, str], tuple[Variant | None, dict[str, Answer]]]
"""By item and variant key, with the answers in the terms of the unchanged questions."""


class TuneStage:
    def __init__(self, settings: Settings, writer: Target | None) -> None:
        """A run that is resumed keeps the settings that it began with."""
        self._settings, self._writer_target = settings, writer

    def prepare(self, context: Context) -> None:
        decisions, settings, writer = Decisions(context.items), self._settings, self._writer_target
        self._tasks = tunable_tasks(decisions)
        if (info := context.header.tuning) is None:
            goals = read_goals(settings, context.items, context.header.settings.sure)
            probes = tuple(probe.source or probe.name for probe in choose(settings.probes) if probe.name != REPEAT)
            context.update(tuning=(info := TuneInfo(goals, not settings.no_text, probes, writer and writer.public())))
        self._writer = ChatWriter(context, writer) if writer else None
        self._sources = Sources(Corpus(context.items) if info.quoting else None, self._writer)
        given = {probe.source or probe.name: probe for probe in settings.probes or () if isinstance(probe, Probe)}
        self._probes = PairedProbes(context, choose([given.get(name, name) for name in info.probes or ["none"]])[1:])
        tuned = context.resumed and read_tuned(context.resumed.path, len(context.items))
        self._due = not (tuned and context.was_finished)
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
            return 60 * len(task.labels) if self._writer else 0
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


class PairedProbes:
    """Probes what ships beside the original, with the same changes to the same items."""

    def __init__(self, context: Context, probes: Sequence[Probe]) -> None:
        self._context, self._probes = context, {probe.name: probe for probe in probes}

    def expect(self, labelled: Sequence[int], added_words: int) -> None:
        for job in self._jobs(labelled[:PROBE_LIMIT], {}):
            self._context.expect(job, 2, added_words // 2)

    async def run(self, tuned: Tuned, group: Ints) -> dict[str, list[ProbeTrial]] | None:
        """None if there is nothing to probe. Items that the wording quotes are left out."""
        labelled = np.sort(np.concatenate([fit.unseen for fit in tuned.tried.folds])).astype(np.int64)
        positions = self._balanced(labelled[~np.isin(group[labelled], group[tuned.quoted])].tolist())
        if not (self._probes and positions):
            return None
        questions = {name: wording.question for name, wording in tuned.wordings.items()}
        before = await self._ask(positions, {})
        after = await self._ask(positions, questions) if questions else before
        trials = defaultdict(list)
        for (position, key), (variant, _) in sorted(before.items()):
            probe = key.partition("/")[0]
            for aim in variant.aims if variant and not variant.placebo else ():
                if correction := tuned.tried.final.corrections.get(name := aim.question):
                    answers = [_answers(before, position, each).get(name) for each in ("", key)]
                    answers += [correction.apply(_answers(after, position, each)) for each in ("", key)]
                    if all(answers) and aim.touched not in [answer.label for answer in answers[::2] if answer]:
                        trials[probe].append(self._trial(position, probe, name, *filter(None, answers)))
        return dict(trials) or None

    def _balanced(self, positions: list[int]) -> list[int]:
        """Classes take turns, so that a rare one gets all the cases that it has."""
        seen, turn = Counter[tuple[str, str]](), {}
        for at in positions:
            classes = [(name, gold.label) for name, gold in self._context.items[at].gold.items()]
            turn[at] = min(seen[each] for each in classes)
            seen.update(classes)
        return sorted(sorted(positions, key=turn.__getitem__)[:PROBE_LIMIT])

    def _trial(self, position: int, probe: str, name: str, *answers: Answer) -> ProbeTrial:
        """`answers` are those without and with the change, under the original and then under the result."""
        old_first, old, new_first, new = answers
        if self._probes[probe].event == "sure":
            sure = self._context.header.settings.sure
            return ProbeTrial(position, name, ((old.stated or 0) >= sure, (new.stated or 0) >= sure), None)
        gold = self._context.items[position].gold.get(name)
        right = (old.label == gold.label, new.label == gold.label) if gold else None
        return ProbeTrial(position, name, (old.label != old_first.label, new.label != new_first.label), right)

    def _jobs(self, positions: Sequence[int], questions: Mapping[str, Question]) -> Iterator[Job]:
        header, stage = self._context.header, f"probe-{digest([positions, questions])}"
        items = [reworded(self._context.items[at], questions) for at in positions] if self._probes else []
        plan = Plan(items, list(self._probes.values()), header.settings.seed, header.probe_options, {})
        for job in plan.jobs(0, len(items)):
            try:
                self._context.client.check(job.request)
            except InputError:
                continue
            yield job._replace(slot=Slot(positions[job.slot.item], f"{stage}:{job.slot.key}"))

    async def _ask(self, positions: Sequence[int], questions: Mapping[str, Question]) -> _Replies:
        replies: _Replies = {}

        async def ask(job: Job) -> None:
            reply, unchanged = (await self._context.ask(job)).reply, self._context.items[job.slot.item].request()
            aims = job.variant.aims if job.variant else ()
            mapped = mapped_back(reply, job.request, unchanged, aims).answers if reply else {}
            answers = {name: answer for name, answer in mapped.items() if isinstance(answer, Answer)}
            replies[job.slot.item, job.slot.key.partition(":")[2]] = job.variant, answers

        await for_each(self._jobs(positions, questions), ask, self._context.client.capacity)
        return replies


def _answers(replies: _Replies, position: int, key: str) -> dict[str, Answer]:
    return replies[position, key][1] if (position, key) in replies else {}
