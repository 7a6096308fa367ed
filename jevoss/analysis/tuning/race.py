"""The search over wordings: successive halving, with each wording tried only on items that it was not built from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from jevoss.analysis.tuning.corrections import Form, corrected_logits, input_of, losses_of, simplest_good
from jevoss.analysis.tuning.descriptions import Described
from jevoss.analysis.tuning.tasks import Probabilities, Task, chosen
from jevoss.analysis.tuning.wordings import MOST_RECIPES, Builder, Recipe, Sources
from jevoss.protocol import Question
from jevoss.stats.arrays import Floats, Ints, weights_at

ARMS = (MOST_RECIPES, 4, 3, 2)
"""The wordings that meet each fold in turn."""
MOST_PER_FOLD = 150
# With more labels than this, a fold is too small for anything but option weights.
_FEW_LABELS = 10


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
