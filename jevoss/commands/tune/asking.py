"""Asking the model under other wordings, and asking `--writer` for more. Both are kept in the run's log."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from jevoss.analysis.table import Answers
from jevoss.backends.base import REFUSALS, Slot
from jevoss.backends.prices import estimate_cost, pricer
from jevoss.backends.prompt import RewriteRequest, output_limit, rewrite_in
from jevoss.commands.tune.descriptions import with_descriptions
from jevoss.commands.tune.wordings import Asked
from jevoss.data.items import Item
from jevoss.errors import InputError
from jevoss.fitting.tasks import Task, shares_of
from jevoss.protocol import Answer, Question, Usage, labels
from jevoss.runs.plan import Job
from jevoss.runs.stage import Context
from jevoss.stats.arrays import Floats, Ints
from jevoss.target import Target
from jevoss.targets.client import Client, for_each

# Beyond twice the share that the original lost.
_MOST_REFUSED = 0.05
_EVIDENCE_CHARACTERS = 40_000
_SECONDS_TO_WRITE = 600


def digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:12]


def reworded(item: Item, questions: Mapping[str, Question]) -> Item:
    return replace(item, questions={name: questions.get(name, asked) for name, asked in item.questions.items()})


@dataclass
class _Wording:
    """The log names it by a digest, since a copy in each record would take most of the log."""

    stage: str
    questions: Mapping[str, Question]
    usable: bool | None = None
    answers: dict[int, dict[str, Floats]] = field(default_factory=dict)
    refusals: int = 0


class WordingAsker:
    """Asks no item twice under one wording."""

    def __init__(self, context: Context, tasks: Sequence[Task], baseline: Answers) -> None:
        self._context, self._tasks, self._wordings = context, tasks, dict[str, _Wording]()
        self._sizes = np.array([len(str(item.state)) for item in context.items])
        self._fitting = np.zeros(len(context.items), bool)
        self._fitting[baseline.item[(baseline.label >= 0) & ~baseline.truncated]] = True
        self._failed = {task.name: baseline.at(task.decision).label < 0 for task in tasks}
        self._tolerated = _MOST_REFUSED + 2 * float(np.mean(baseline.label < 0))

    @property
    def refused(self) -> int:
        return sum(wording.usable is False for wording in self._wordings.values())

    async def ask(self, wordings: Sequence[Mapping[str, Question]], rows: Ints) -> list[Asked]:
        stages = [f"tune-{digest(questions)}" for questions in wordings]
        for stage, questions in zip(stages, wordings, strict=True):
            self._wordings.setdefault(stage, _Wording(stage, questions))
        distinct, capacity = [self._wordings[stage] for stage in dict.fromkeys(stages)], self._context.client.capacity
        fitting = rows[self._fitting[rows]]
        if len(fitting):
            longest = int(fitting[self._sizes[fitting].argmax()])
            await for_each((w for w in distinct if w.usable is None), lambda w: self._try(w, longest), capacity)
        await for_each(self._missing(distinct, rows), lambda job: self._ask(*job), capacity)
        for wording in distinct:
            if wording.refusals > self._tolerated * len(wording.answers):
                wording.usable = False
        return [self._asked(self._wordings[stage], rows) for stage in stages]

    def _missing(self, wordings: Sequence[_Wording], rows: Ints) -> Iterator[tuple[_Wording, int]]:
        """One wording after another, so that a server can keep it in its cache."""
        return ((w, at) for w in wordings if w.usable is not False for at in rows.tolist() if at not in w.answers)

    async def _try(self, wording: _Wording, position: int) -> None:
        """On the longest item that fits under the original, so that a wording that is too long costs one request."""
        try:
            self._context.client.check(reworded(self._context.items[position], wording.questions).request())
        except InputError:
            wording.usable = False
        else:
            wording.usable = await self._ask(wording, position)

    async def _ask(self, wording: _Wording, position: int) -> bool:
        """Whether the server took all of it."""
        request = reworded(self._context.items[position], wording.questions).request()
        outcome = await self._context.ask(Job(Slot(position, f"{wording.stage}:"), request))
        answers = outcome.reply.answers if outcome.reply else {}
        wording.answers[position] = {
            task.name: shares_of(answer, task.labels)
            for task in self._tasks
            if isinstance(answer := answers.get(task.name), Answer)
        }
        refused = outcome.failure is not None and outcome.failure.cause in REFUSALS
        wording.refusals += bool(refused and self._fitting[position])
        return not (refused or (outcome.reply is not None and outcome.reply.truncated))

    def _asked(self, wording: _Wording, rows: Ints) -> Asked:
        probs = {task.name: np.full((len(task.gold), len(task.labels)), np.nan) for task in self._tasks}
        for at in rows.tolist() if wording.usable is not False else ():
            for name, shares in wording.answers[at].items():
                # An answer where the original happened to fail would pass for a gain.
                probs[name][at] = np.nan if self._failed[name][at] else shares
        return Asked(wording.stage, probs, wording.usable is not False)


class ChatWriter:
    def __init__(self, context: Context, target: Target) -> None:
        self.client = Client(
            replace(target, mode="single", fallback=None, timeout=max(target.timeout, _SECONDS_TO_WRITE))
        )
        self.client.log_to(context)
        self.failures = 0

    def estimate(self, question: Question, calls: int) -> float | None:
        """Dollars for that many rewordings."""
        target, output = self.client.target, output_limit(RewriteRequest("", {"question": question}))
        reading = estimate_cost(target, calls, calls * (_EVIDENCE_CHARACTERS + len(str(question))))
        return None if reading is None else reading + calls * (pricer(target)(None, Usage(0, output)) or 0)

    async def rewrite(self, question: Question, evidence: dict[str, Any]) -> Question | None:
        request = RewriteRequest(evidence, {"question": question})
        # The log's reader bills a part of a request, and does not read it as an answer.
        outcome = await self.client.call(request, Slot(0, f"write-{digest(request)}:", "/call"))
        if (rewrite := rewrite_in(outcome.body)) is None:
            self.failures += 1
            return None
        texts = {option.name: text for option in rewrite.options if (text := option.description.strip())}
        written = with_descriptions(
            question, {label: texts[label] for label in labels(question) if label in texts}, keep=False
        )
        return written | {"instructions": text} if (text := rewrite.instructions.strip()) else written
