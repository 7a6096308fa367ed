"""Candidate wordings of a question, and the race that picks one."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple, Protocol

import numpy as np

from jevoss.commands.tune.descriptions import Corpus, Described, Describer, Style, clipped, styles_for
from jevoss.fitting.corrections import Form, corrected_logits, input_of, losses_of, simplest_good
from jevoss.fitting.tasks import Probabilities, Task, chosen
from jevoss.protocol import Question
from jevoss.stats.arrays import Floats, Ints, weights_at

MOST_RECIPES = 8
_MOST_CONFUSIONS, _MOST_MISTAKES, _MISTAKE_WORDS = 60, 60, 80
# Of the labelled items, the most that a writer may see. The rest can still measure.
_MOST_SHOWN = 0.5
ARMS = (MOST_RECIPES, 4, 3, 2)
"""The wordings that meet each fold in turn."""
MOST_PER_FOLD = 150
# With more labels than this, a fold is too small for anything but option weights.
_FEW_LABELS = 10


class Writer(Protocol):
    async def rewrite(self, question: Question, evidence: dict[str, Any]) -> Question | None:
        """A wording with the same type and labels, or None if it wrote none."""


class Recipe(NamedTuple):
    """How to build a wording from any labelled items."""

    paraphrase: int | None = None
    style: Style | None = None
    written: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether it reads no item."""
        return not (self.style or self.written)

    @property
    def name(self) -> str:
        parts = [] if self.paraphrase is None else [f"your paraphrase {self.paraphrase + 1}"]
        parts += ["the writer's wording"] if self.written else [self.style.name] if self.style else []
        return ", with ".join(parts) or "the original"


@dataclass(frozen=True)
class Sources:
    """What wordings are made with. Without a `corpus`, none holds an item's text."""

    corpus: Corpus | None = None
    writer: Writer | None = None

    def recipes(self, task: Task) -> list[Recipe]:
        if not task.is_tunable:
            return []
        built = [Recipe(style=style) for style in styles_for(task.gold) if self.corpus]
        if self.writer:
            built.append(Recipe(written=True))
        paraphrases = [Recipe(at) for at in range(len(task.paraphrases))][: MOST_RECIPES - len(built)]
        return [*paraphrases, *built]


class Builder:
    """Reads only the labelled items among `rows`. `answer` has every item's answer under the original wording."""

    def __init__(self, sources: Sources, task: Task, rows: Ints, answer: Ints) -> None:
        self._sources, self._task, self._rows, self._answer = sources, task, rows[task.gold[rows] >= 0], answer

    async def build(self, recipe: Recipe) -> Described:
        question, writer = self._task.question, self._sources.writer
        if recipe.paraphrase is not None:
            question = question | {"instructions": self._task.paraphrases[recipe.paraphrase]}
        if recipe.style:
            return self._describer.describe(question, recipe.style)
        if recipe.written and writer:
            evidence, shown = self._mistakes()
            if written := await writer.rewrite(question, evidence):
                return Described(written, shown)
        return Described(question, [])

    @cached_property
    def _describer(self) -> Describer:
        assert self._sources.corpus is not None
        return Describer(self._sources.corpus, self._task, self._rows, self._answer)

    def _mistakes(self) -> tuple[dict[str, Any], list[int]]:
        """What a writer is told, and the items in it. It may copy any of them, so all count as quoted."""
        labels, corpus, pairs = self._task.labels, self._sources.corpus, defaultdict(list)
        columns = (self._rows, self._task.gold[self._rows], self._answer[self._rows])
        for at, gold, answer in zip(*(column.tolist() for column in columns), strict=True):
            if gold != answer >= 0:
                pairs[labels[gold], labels[answer]].append(at)
        commonest = Counter({pair: len(items) for pair, items in pairs.items()}).most_common(_MOST_CONFUSIONS)
        evidence: dict[str, Any] = {
            "cases": len(self._rows),
            "confusions": [{"right": gold, "answered": answer, "cases": n} for (gold, answer), n in commonest],
        }
        if corpus is None:
            return evidence, []
        in_turn = chain(*zip_longest(*([(at, *pair) for at in pairs[pair]] for pair, _ in commonest)))
        shown = list(islice(filter(None, in_turn), min(_MOST_MISTAKES, int(_MOST_SHOWN * len(self._rows)))))
        evidence["mistakes"] = [
            {"text": clipped(corpus.texts[at], _MISTAKE_WORDS), "right": gold, "answered": answer}
            for at, gold, answer in shown
        ]
        return evidence, [at for at, _, _ in shown]


class Asked(NamedTuple):
    stage: str
    """Its name in the log."""
    probs: Probabilities
    usable: bool = True
    """False if the server refused the wording or cut it. There are then no answers."""


class Asker(Protocol):
    async def ask(self, wordings: Sequence[Mapping[str, Question]], rows: Ints) -> list[Asked]:
        """The answers to these items under each set of replaced questions."""


@dataclass(eq=False)
class Arm:
    recipe: Recipe
    probs: Floats
    """Each item's answer under a wording that was built without its fold."""
    latest: Described
    losses: Floats = field(default_factory=lambda: np.zeros(0))


async def race(
    tasks: Sequence[Task], original: Probabilities, sources: Sources, rows: Ints, fold: Ints, group: Ints, asker: Asker
) -> dict[str, Arm]:
    """The shortest wording that is about as good as the best, for each question where that is not the original.

    `fold` and `group` are for `rows`. All questions race at once, each request carrying one wording of each.
    """
    arms = {
        task.name: [
            Arm(recipe, np.full_like(original[task.name], np.nan), Described(task.question, [])) for recipe in recipes
        ]
        for task in tasks
        if (recipes := sources.recipes(task))
    }
    racing = [task for task in tasks if task.name in arms]
    plain = {task.name: Arm(Recipe(), original[task.name], Described(task.question, [])) for task in racing}
    tested = np.zeros(0, np.int64)
    for number, size in enumerate(ARMS if racing else ()):
        test, wordings = np.flatnonzero(fold == number)[:MOST_PER_FOLD], [dict[str, Question]() for _ in range(size)]
        for task in racing:
            del arms[task.name][size:]
            builder = Builder(sources, task, rows[fold != number], chosen(original[task.name]))
            for arm, wording in zip(arms[task.name], wordings, strict=False):
                arm.latest = await builder.build(arm.recipe)
                wording[task.name] = arm.latest.question
        answers = await asker.ask([wording for wording in wordings if wording], rows[test])
        tested = np.append(tested, test)
        for task in racing:
            for arm, asked in zip(arms[task.name], answers, strict=False):
                arm.probs[rows[test]] = asked.probs[task.name][rows[test]]
            arms[task.name] = [arm for arm, asked in zip(arms[task.name], answers, strict=False) if asked.usable]
            _rank(task, arms[task.name], plain[task.name], rows[tested])
            if number == 0:
                _adopt_paraphrase(arms[task.name], plain[task.name])
    winners = {}
    for task in racing:
        finalists = [plain[task.name], *sorted(arms[task.name], key=_size)]
        labelled = tested[task.gold[rows[tested]] >= 0]
        if len(labelled) and (best := simplest_good([arm.losses for arm in finalists], group[labelled])):
            winners[task.name] = finalists[best]
    return winners


def _size(arm: Arm) -> int:
    return len(json.dumps(arm.latest.question, ensure_ascii=False))


def _rank(task: Task, arms: list[Arm], plain: Arm, rows: Ints) -> None:
    """By the loss after a correction, since a wording with a poor cut may still tell the classes apart best."""
    rows = rows[task.gold[rows] >= 0]
    for arm in (plain, *arms):
        probs = {task.name: arm.probs}
        inputs = (input_of(task, probs, rows),)
        form = Form("linear", inputs, 10) if 2 < len(task.labels) <= _FEW_LABELS else Form("weights", inputs)
        logits = corrected_logits(form.fit(probs, task.gold, rows, task.weight), probs, rows)
        arm.losses = losses_of(logits, task.gold[rows], weights_at(task.weight, rows))
    arms.sort(key=lambda arm: arm.losses.sum())


def _adopt_paraphrase(arms: list[Arm], plain: Arm) -> None:
    """Only the best paraphrase goes on, and only if it helps. The descriptions then use it too."""
    better = [arm for arm in arms if arm.recipe.is_fixed and arm.losses.sum() < plain.losses.sum()][:1]
    arms[:] = [arm for arm in arms if not arm.recipe.is_fixed or arm in better]
    for arm in arms if better else ():
        arm.recipe = arm.recipe._replace(paraphrase=better[0].recipe.paraphrase)
