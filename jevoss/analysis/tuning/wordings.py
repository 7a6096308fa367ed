"""The candidate wordings of a question, each built from given labelled items."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple, Protocol

from jevoss.analysis.tuning.descriptions import Corpus, Described, Describer, Style, clipped, styles_for
from jevoss.analysis.tuning.tasks import Task
from jevoss.protocol import Question
from jevoss.stats.arrays import Ints

MOST_RECIPES = 8
_MOST_CONFUSIONS, _MOST_MISTAKES, _MISTAKE_WORDS = 60, 60, 80
# Of the labelled items, the most that a writer may see. The rest can still measure.
_MOST_SHOWN = 0.5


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
        built += [Recipe(written=True)] * bool(self.writer)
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
