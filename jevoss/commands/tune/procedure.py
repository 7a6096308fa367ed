"""The whole procedure, a search and then a correction, and its cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jevoss.analysis.groups import Groups
from jevoss.analysis.table import Answers
from jevoss.commands.tune.descriptions import Described
from jevoss.commands.tune.wordings import ARMS, MOST_PER_FOLD, Arm, Asker, Builder, Sources, race
from jevoss.fitting.corrections import TrainingSet, choose_correction, corrected_logits, losses_of, sharpened, sharpness
from jevoss.fitting.guarantees import reserved_items
from jevoss.fitting.tasks import Probabilities, Task, chosen, probabilities_in
from jevoss.policy.correction import Correction
from jevoss.policy.goals import Goals
from jevoss.protocol import Question
from jevoss.runs.tuned import CrossValidation, Fit, Tuned, Wording
from jevoss.stats.arrays import Ints, weighted, weights_at

FOLDS = 5
WORDINGS_PER_RECIPE = (FOLDS + 1) * (len(ARMS) + 1)


def most_requests(items: int, recipes: int) -> int:
    """Each fold's procedure and the last one race, and then ask every item under their winner."""
    sizes, arms = [math.ceil(items * (FOLDS - 1) / FOLDS)] * FOLDS + [items], sum(min(n, recipes) for n in ARMS)
    return sum(items + arms * min(math.ceil(size / len(ARMS)), MOST_PER_FOLD) for size in sizes) if recipes else 0


def split(baseline: Answers, goals: Goals, seed: int) -> tuple[Ints, Ints]:
    """The labelled items to tune on, and those that are reserved for the guarantees."""
    items = np.unique(baseline.item[baseline.labelled])
    reserved = reserved_items(baseline.decisions, goals, seed, baseline.item[baseline.label >= 0])[items]
    return items[~reserved], items[reserved]


async def tune(
    baseline: Answers, tasks: Sequence[Task], goals: Goals, seed: int, asker: Asker | None, sources: Sources
) -> Tuned:
    """Without an `asker`, no wording is tried."""
    rows, reserved = split(baseline, goals, seed)
    procedure = _Procedure(baseline.decisions.groups, tasks, probabilities_in(baseline, tasks), seed, asker, sources)
    proof = await procedure.cross_validate(rows, reserved)
    if not proof.final.wordings and any(fit.stage for fit in proof.fits.folds):
        # The folds' wordings say nothing about a result that has none.
        proof = await replace(procedure, asker=None).cross_validate(rows, reserved)
    plain, final = (
        await replace(procedure, asker=None, changes_answers=False).cross_validate(rows, reserved),
        proof.final,
    )
    return Tuned(
        items=len(baseline.decisions.items),
        tried=proof.fits,
        wordings=final.wordings,
        quoted=final.quoted,
        fallback=plain.fits,
        more_accurate=final.changes_answers and proof.right > plain.right,
        lower_brier=final.changes_answers and proof.brier < plain.brier,
    )


class _Fitted(NamedTuple):
    """What one run of the procedure makes."""

    stage: str
    wordings: dict[str, Wording]
    quoted: list[int]
    probs: Probabilities
    """The uncorrected answers under `wordings`."""
    corrections: dict[str, Correction]

    @property
    def changes_answers(self) -> bool:
        return bool(self.wordings) or any(each.kind != "temperature" for each in self.corrections.values())


class _Proof(NamedTuple):
    fits: CrossValidation
    final: _Fitted
    right: float
    brier: float
    """Both are sums over the held-out answers."""


@dataclass
class _Procedure:
    groups: Groups
    tasks: Sequence[Task]
    original: Probabilities
    seed: int
    asker: Asker | None
    sources: Sources
    changes_answers: bool = True
    """False leaves only a temperature."""

    async def cross_validate(self, rows: Ints, reserved: Ints) -> _Proof:
        """The `reserved` items are only asked, at the end, under the final wording."""
        fold, tunable = self.groups.split(rows, FOLDS, self.seed), [task for task in self.tasks if task.is_tunable]
        logits = {task.name: np.full_like(self.original[task.name][rows], np.nan) for task in tunable}
        fits = []
        for test in (fold == number for number in range(FOLDS)):
            fitted = await self._fit(rows[~test], rows[test])
            fits.append(Fit(fitted.stage, fitted.corrections, rows[test].tolist()))
            for name, correction in fitted.corrections.items():
                logits[name][test] = corrected_logits(correction, fitted.probs, rows[test])
        final, right, brier = await self._fit(rows, reserved), 0.0, 0.0
        for task in tunable:
            held_out, gold, weight = logits[task.name], task.gold[rows], weights_at(task.weight, rows)
            right += float(weighted((chosen(held_out) == gold) & (gold >= 0), weight).sum())
            # Quoted items look easier than they are, so a fit on them is too sure. The held-out answers put that right.
            for number, corrections in enumerate([*(fit.corrections for fit in fits), final.corrections]):
                others = fold != number
                factor = sharpness(held_out[others], gold[others], weights_at(weight, others)) if final.quoted else 1
                corrections[task.name] = sharpened(corrections[task.name], factor)
                measured = (fold == number) & (gold >= 0)
                brier += float(
                    losses_of(factor * held_out[measured], gold[measured], weights_at(weight, measured)).sum()
                )
        return _Proof(
            CrossValidation(fits, Fit(final.stage, final.corrections, reserved.tolist())), final, right, brier
        )

    async def _fit(self, rows: Ints, also: Ints) -> _Fitted:
        """From the items `rows` alone. The items `also` are asked under its wording too."""
        fold, group = self.groups.split(rows, len(ARMS), self.seed + 1), self.groups.of_item[rows]
        fitted, winners = _Fitted("", {}, [], self.original, {}), dict[str, Arm]()
        if self.asker is not None:
            winners = await race(self.tasks, self.original, self.sources, rows, fold, group, self.asker)
        if self.asker is not None and winners:
            # A wording from all of the items can be longer than any in the race, and pass the server's limit.
            for built in (await self._build(winners, rows), {name: arm.latest for name, arm in winners.items()}):
                questions = {name: each.question for name, each in built.items()}
                (asked,) = await self.asker.ask([questions], np.union1d(rows, also))
                if asked.usable:
                    quoted = sorted({at for each in built.values() for at in each.quoted})
                    wordings = {name: self._wording(question, winners[name]) for name, question in questions.items()}
                    fitted = _Fitted(asked.stage, wordings, quoted, asked.probs, {})
                    break
        quoted_groups = self.groups.of_item[fitted.quoted]
        sample = TrainingSet(self.tasks, fitted.probs, rows, fold, group, np.isin(group, quoted_groups))
        if fitted.quoted:
            sample = sample.with_further({name: arm.probs for name, arm in winners.items()})
        for task, extended in zip(self.tasks, sample.tasks, strict=True):
            if task.is_tunable:
                fitted.corrections[task.name] = choose_correction(extended, sample, self.changes_answers)
        return fitted

    async def _build(self, winners: dict[str, Arm], rows: Ints) -> dict[str, Described]:
        builders = {t.name: Builder(self.sources, t, rows, chosen(self.original[t.name])) for t in self.tasks}
        return {name: await builders[name].build(arm.recipe) for name, arm in winners.items()}

    def _wording(self, question: Question, arm: Arm) -> Wording:
        return Wording(question, arm.recipe.name, self.sources.corpus is not None and not arm.recipe.is_fixed)
