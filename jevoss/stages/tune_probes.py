"""Probing what `tune` ships beside the original, with the same changes to the same items."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jevoss.backends.calls import Slot
from jevoss.errors import InputError
from jevoss.policy.correction import Correction
from jevoss.probes import Probe
from jevoss.protocol import Answer, Question
from jevoss.runs.plan import Job, Plan
from jevoss.runs.stage import Context
from jevoss.runs.tuned import ProbeTrial, Tuned
from jevoss.scheduler.workers import for_each
from jevoss.settings import PROBE_LIMIT
from jevoss.stages.wordings import digest, reworded
from jevoss.stats.arrays import Ints
from jevoss.variants import Aim, Variant

_Replies = dict[tuple[int, str], tuple[Variant | None, dict[str, Answer]]]
"""By item and variant key, with the answers in the terms of the unchanged questions."""


class PairedProbes:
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
        corrections, trials = tuned.tried.final.corrections, defaultdict(list)
        for (position, key), (variant, _) in sorted(before.items()):
            aims = variant.aims if variant and not variant.placebo and (position, key) in after else ()
            for name in (aim.question for aim in aims if aim.question in corrections):
                sides = [
                    _changed(before, position, key, name, None),
                    _changed(after, position, key, name, corrections[name]),
                ]
                if trial := self._trial(position, key, name, sides):
                    trials[key.partition("/")[0]].append(trial)
        return dict(trials) or None

    def _balanced(self, positions: list[int]) -> list[int]:
        """Classes take turns, so that a rare one gets all the cases that it has."""
        seen, turn = Counter[tuple[str, str]](), {}
        for at in positions:
            classes = [(name, gold.label) for name, gold in self._context.items[at].gold.items()]
            turn[at] = min(seen[each] for each in classes)
            seen.update(classes)
        return sorted(sorted(positions, key=turn.__getitem__)[:PROBE_LIMIT])

    def _trial(
        self, position: int, key: str, name: str, sides: Sequence[tuple[Answer, Answer] | None]
    ) -> ProbeTrial | None:
        if sides[0] is None or sides[1] is None:
            return None
        (old_first, old), (new_first, new) = sides[0], sides[1]
        if self._probes[key.partition("/")[0]].event == "sure":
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
            aims = {aim.question: aim for aim in job.variant.aims} if job.variant else {}
            mapped = {
                name: aims.get(name, Aim(name)).mapped_back(answer, job.request, unchanged)
                for name, answer in (reply.answers.items() if reply else ())
                if name in unchanged.questions
            }
            answers = {name: answer for name, answer in mapped.items() if isinstance(answer, Answer)}
            replies[job.slot.item, job.slot.key.partition(":")[2]] = job.variant, answers

        await for_each(self._jobs(positions, questions), ask, self._context.client.capacity)
        return replies


def _changed(
    replies: _Replies, position: int, key: str, name: str, correction: Correction | None
) -> tuple[Answer, Answer] | None:
    """The answers without and with a variant, if there are both."""
    both = (replies.get((position, each), (None, {}))[1] for each in ("", key))
    first, changed = (correction.apply(answers) if correction else answers.get(name) for answers in both)
    return (first, changed) if first and changed else None
