"""The stage of a run that tunes: it searches for wordings and corrections, and probes the result."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import Answers, Decisions
from jevoss.backends.base import Outcome, Slot
from jevoss.commands.tune.again import IN_USE, new_items
from jevoss.commands.tune.analysis import trims
from jevoss.commands.tune.asking import CHECKS, ChatWriter, WordingAsker, digest, reworded
from jevoss.commands.tune.procedure import split, tune
from jevoss.commands.tune.wordings import Draft, mistakes, paraphrased, set_aside, with_examples
from jevoss.errors import InputError, flag
from jevoss.fitting.goals import read_goals
from jevoss.fitting.guards import Scope
from jevoss.fitting.tasks import tunable_tasks
from jevoss.fitting.text_model import CrossFit, embedding_model
from jevoss.policy.deciding import Policy, mapped_back
from jevoss.policy.guards import Guards
from jevoss.probes import Probe, choose
from jevoss.protocol import Answer, Content, Question
from jevoss.runs.plan import Job, Plan
from jevoss.runs.records import TuneInfo
from jevoss.runs.stage import BYTES_PER_WORD, Context
from jevoss.runs.tuned import TUNED, ProbeTrial, Search, Tuned, Wording, read_tuned
from jevoss.settings import PROBE_LIMIT, Settings
from jevoss.target import Target
from jevoss.targets.client import for_each
from jevoss.variants import REPEAT, Variant

# Probing takes about this many requests, and as many again under a new wording.
_PROBE_REQUESTS = 1100
_WRITTEN_WORDS, _MOST_TO_ESTIMATE = 60, 1000

_Replies = dict[tuple[int, str], tuple[Variant | None, dict[str, Answer], Content]]
"""By item and variant key, with the answers in the terms of the unchanged questions, and the state that was sent."""


def text_model_of(settings: Settings) -> str:
    given = settings.explicit("examples", "text_model", "guard", "trim")
    if settings.no_text and (options := [flag(name) for name, value in given.items() if value not in (0, "none")]):
        raise InputError(
            f"{options[0]} puts your items' text in the policy, which --no-text forbids. Give one of them."
        )
    name = "none" if settings.no_text else settings.text_model
    # A policy is used from other folders too.
    return os.path.realpath(name) if name not in ("none", "words", "local") and Path(name).is_dir() else name


class TuneStage:
    def __init__(self, settings: Settings, writer: Target | None, in_use: Policy | None) -> None:
        """A run that is resumed keeps the settings that it began with."""
        self._settings, self._writer_target, self._in_use = settings, writer, in_use

    def prepare(self, context: Context) -> None:
        decisions, settings, writer = Decisions(context.items), self._settings, self._writer_target
        self._tasks = [task for task in tunable_tasks(decisions) if task.is_tunable]
        if (info := context.header.tuning) is None:
            goals = read_goals(settings, context.items, context.header.settings.sure)
            probes = tuple(probe.source or probe.name for probe in choose(settings.probes) if probe.name != REPEAT)
            info = TuneInfo(goals, not settings.no_text, probes, writer and writer.public())
            rewords = bool(writer or settings.examples or any(task.paraphrases for task in self._tasks))
            info = replace(info, text_model=text_model_of(settings), examples=settings.examples, rewords=rewords)
            info = replace(info, trim=settings.trim, in_use=to_builtins(self._in_use.content) if self._in_use else None)
            context.update(tuning=info)
        self._as_in_use = list(self._jobs_in_use(decisions))
        self._writer = ChatWriter(context, writer) if writer else None
        given = {probe.source or probe.name: probe for probe in settings.probes or () if isinstance(probe, Probe)}
        self._probes = PairedProbes(context, choose([given.get(name, name) for name in info.probes or ["none"]])[1:])
        self._trimming = PairedProbes(context, choose(["distractors"])[1:] if info.trim else [], practice=True)
        tuned = context.resumed and read_tuned(context.resumed.path, len(context.items))
        self._due = not (tuned and context.was_finished)
        if self._due and info.quoting and settings.no_text:
            raise InputError(
                "This run's policy may hold its items' text, and a run cannot change that. Start a new one."
            )
        if self._due:
            embedding_model(info.text_model)
            self._expect(context, decisions, info.examples)

    def _jobs_in_use(self, decisions: Decisions) -> Iterator[Job]:
        if policy := self._in_use:
            for at in new_items(policy, decisions, self._tasks).tolist():
                if (sent := policy.trimmed(policy.reworded(own := decisions.items[at].request()))) != own:
                    yield Job(Slot(at, f"{IN_USE}:"), sent)

    def _expect(self, context: Context, decisions: Decisions, examples: int) -> None:
        rows = np.unique(decisions.item[decisions.gold >= 0])
        labelled, added = rows.tolist(), [0 for _ in paraphrased(self._tasks)]
        if self._writer:
            added.append(sum(_WRITTEN_WORDS * len(task.labels) for task in self._tasks))
            context.workload.other_costs += [self._writer.estimate(task.question) for task in self._tasks]
        if examples:
            wordings = with_examples(decisions, self._tasks, rows[:_MOST_TO_ESTIMATE], examples).wordings
            added.append(len(encode([*wordings.values()])) // BYTES_PER_WORD)
        done = sum(slot.key.startswith("tune-") and not slot.part for slot in context.history.answered)
        due, sampled = len(added) * (len(labelled) + CHECKS) - done, labelled[:: -(-len(labelled) // 50)]
        for turn, position in enumerate(sampled):
            times = len(range(turn, due, len(sampled)))
            context.expect(Job(Slot(position), context.items[position].request()), times, max(added, default=0))
        for job in self._as_in_use:
            context.expect(job)
        self._probes.expect(labelled, added)
        self._trimming.expect(labelled, [0])
        context.workload.exact = False

    async def run(self, context: Context) -> None:
        if not self._due:
            return
        await for_each(iter(self._as_in_use), context.ask, context.client.capacity)
        header, table = context.header, read_table(context.saved(), growing=True)
        assert header.tuning is not None
        info, seed, baseline = header.tuning, header.settings.seed, table.baseline
        rows, reserved = split(baseline, info.goals, seed)
        aside = set_aside(baseline, rows, seed) if info.examples or self._writer else rows[:0]
        drafts = list(paraphrased(self._tasks))
        if self._writer:
            drafts.append(await self._written(context, self._writer, baseline[np.isin(baseline.item, aside)]))
        if info.examples and len(aside):
            drafts.append(with_examples(table.decisions, self._tasks, aside, info.examples))
        asker = WordingAsker(context, baseline, np.union1d(np.setdiff1d(rows, aside), reserved))
        asked = [
            await asker.ask(draft) for draft in sorted(drafts, key=lambda draft: len(encode(draft))) if draft.wordings
        ]
        table = read_table(context.saved(), growing=True) if asked else table
        search = Search([candidate for candidate in asked if candidate], aside.tolist())
        tuned, text = tune(table, tunable_tasks(table.decisions), info.goals, seed, info.text_model, search)
        trimmers = {}
        if info.trim:
            fit = baseline.labelled & np.isin(baseline.item, np.setdiff1d(rows, aside))
            trimmers = Scope(baseline[fit], info.text_model, seed).trimmers(tuned.reserved)
            trials = await self._trimming.run(replace(tuned, tried=tuned.fallback, wordings={}), None, trimmers)
            tuned = replace(tuned, search=replace(search, trimming=(trials or {}).get("distractors", [])))
            trimmers = trimmers if trims(tuned.search.trimming, table.decisions) else {}
        probes = await self._probes.run(tuned, text, trimmers) if tuned.ships(info.goals) else None
        unwritten = self._writer.failures if self._writer else 0
        context.writer.save_json(TUNED, replace(tuned, refused=asked.count(None), unwritten=unwritten, probes=probes))

    async def _written(self, context: Context, writer: ChatWriter, answers: Answers) -> Draft:
        """It may copy any item that it is shown, so all of those count as quoted."""
        draft, quoting = Draft({}, []), bool(context.header.tuning and context.header.tuning.quoting)
        async with writer.client.connected(context.client.limits.budget):
            for task in self._tasks:
                its = answers[answers.labelled & np.isin(answers.decision, task.decision)]
                evidence, shown = mistakes(task, its, quoting)
                if written := await writer.rewrite(task.question, evidence):
                    draft.wordings[task.name] = Wording(written, "the writer's wording", bool(shown))
                    draft.quoted.extend(shown)
        return draft


class PairedProbes:
    """Probes what ships beside the original, with the same changes to the same items."""

    def __init__(self, context: Context, probes: Sequence[Probe], practice: bool = False) -> None:
        self._context, self._probes = context, {probe.name: probe for probe in probes}
        self._options = replace(context.header.probe_options, practice=practice)
        self._outcomes: dict[Slot, Outcome] = {}

    def expect(self, labelled: list[int], added_words: Sequence[int]) -> None:
        """`added_words` has an entry for each wording that may win."""
        for job in self._jobs(self._affordable(labelled), {}):
            self._context.expect(job, 1 + bool(added_words), max(added_words, default=0) // 2)

    async def run(
        self, tuned: Tuned, text: CrossFit | None, trimmers: Mapping[int, Guards]
    ) -> dict[str, list[ProbeTrial]] | None:
        """None if there is nothing to probe. `trimmers` is empty unless the result trims."""
        unseen = sorted(trimmers or (at for fit in tuned.tried.folds for at in fit.unseen))
        positions = sorted(self._affordable(self._balanced(unseen)))
        if not (self._probes and positions):
            return None
        questions = {name: wording.question for name, wording in tuned.wordings.items()}
        before, after = await self._ask(positions, {}, {}), await self._ask(positions, questions, trimmers)
        trials = defaultdict(list)
        for (position, key), (variant, *_) in sorted(before.items()):
            if variant is None or variant.placebo:
                continue
            probe = key.partition("/")[0]
            for aim in variant.aims:
                if correction := tuned.tried.final.corrections.get(name := aim.question):
                    # The text model that ships has seen this item, so that of its fold stands in.
                    reader = text.without_item(position) if text and correction.text_scale else None
                    answers = [_answers(before, position, each).get(name) for each in ("", key)]
                    for each in ("", key):
                        scores = (
                            reader.scores(after[position, each][2])[name]
                            if reader and (position, each) in after
                            else ()
                        )
                        answers.append(correction.apply(_answers(after, position, each), scores))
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
        return sorted(positions, key=turn.__getitem__)

    def _affordable(self, positions: list[int]) -> list[int]:
        """The first of them, so that fewer probes get more items."""
        sample = positions[:10]
        requests = sum(1 for _ in self._jobs(sample, {}))
        return positions[: min(PROBE_LIMIT, _PROBE_REQUESTS * len(sample) // max(requests, 1) or 1)]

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
        header, stage = (
            self._context.header,
            f"probe-{digest([positions, questions, *self._options.practice * ['practice']])}",
        )
        items = [reworded(self._context.items[at], questions) for at in positions] if self._probes else []
        plan = Plan(items, list(self._probes.values()), header.settings.seed, self._options, {})
        for job in plan.jobs(0, len(items)):
            try:
                self._context.client.check(job.request)
            except InputError:
                continue
            yield job._replace(slot=Slot(positions[job.slot.item], f"{stage}:{job.slot.key}"))

    async def _ask(
        self, positions: Sequence[int], questions: Mapping[str, Question], trimmers: Mapping[int, Guards]
    ) -> _Replies:
        replies: _Replies = {}

        async def ask(job: Job) -> None:
            state = trimmers[job.slot.item].trimmed(job.request.state)[0] if trimmers else job.request.state
            if state != job.request.state:
                job = job._replace(
                    slot=Slot(job.slot.item, f"trim-{job.slot.key}"), request=replace(job.request, state=state)
                )
            if job.slot not in self._outcomes:
                self._outcomes[job.slot] = await self._context.ask(job)
            reply, unchanged = self._outcomes[job.slot].reply, self._context.items[job.slot.item].request()
            aims = job.variant.aims if job.variant else ()
            mapped = mapped_back(reply, job.request, unchanged, aims).answers if reply else {}
            answers = {name: answer for name, answer in mapped.items() if isinstance(answer, Answer)}
            replies[job.slot.item, job.slot.key.partition(":")[2]] = job.variant, answers, state

        await for_each(self._jobs(positions, questions), ask, self._context.client.capacity)
        return replies


def _answers(replies: _Replies, position: int, key: str) -> dict[str, Answer]:
    return replies[position, key][1] if (position, key) in replies else {}
