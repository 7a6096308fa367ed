"""The classes' shares: those that `--mix` asks for, and those that a run's figures assume."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from jevoss.analysis.slice_names import SliceNames
from jevoss.analysis.table import Answers, Decisions, Mix
from jevoss.errors import InputError, brief
from jevoss.results.labels import ClassMix
from jevoss.stats.arrays import Flags, weights_at

_SHARE = re.compile(r"(.*)=\s*([0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})\s*(%?)\s*", re.DOTALL)
# Shares that were rounded to whole percents may miss 1 by this much.
_ROUNDING = 0.011


def read_mix(texts: Sequence[str], decisions: Decisions, rows: Flags | bool = True) -> Mix:
    """The factors that give the labels of `rows` these shares. Classes that are not named keep their proportions."""
    classes, gold = decisions.classes, decisions.classes.of(decisions.question, decisions.gold)
    question, wanted = _shares(texts, SliceNames(classes.names))
    labelled = (classes.question_id[decisions.question] == classes.ids.index(question)) & (gold >= 0)
    counted = labelled & rows
    totals = np.bincount(gold[counted], weights_at(decisions.weight, counted), len(classes.names))
    shares = np.zeros(len(totals))
    for label, share in wanted.items():
        if not totals[code := classes.names.index((question, label))]:
            raise InputError(f'--mix gives a share to "{brief(label)}", but no item in use has that label.')
        shares[code] = share
    others, left = totals * (shares == 0), 1 - shares.sum()
    if others.any() and left < 1e-9:
        raise InputError(f"The shares in --mix add up to {shares.sum():g}, which leaves none for the other classes.")
    if not others.any() and abs(left) > _ROUNDING:
        raise InputError(f"--mix names every class that has labels, so its shares must add up to 1, not {1 - left:g}.")
    shares += left * others / max(others.sum(), 1e-9)
    by_class = np.where(totals > 0, shares / shares.sum() * totals.sum() / totals.clip(1e-9), 1)
    # A file is topped up by whole items, so their other questions get the same factor.
    by_item = np.ones(len(decisions.items))
    by_item[decisions.item[labelled]] = by_class[gold[labelled]]
    return Mix(question, by_item[decisions.item])


def _shares(texts: Sequence[str], names: SliceNames) -> tuple[str, dict[str, float]]:
    """The question, and the share of each label that is named."""
    questions, shares = set(), {}
    for text in texts:
        place, match = f'--mix "{brief(text)}"', _SHARE.fullmatch(text[:2000])
        if match is None:
            raise InputError(f"{place} is not a label, = and a share, as in --mix Fraud=0.03.")
        question, label = names.resolve(match[1].strip(), place, "class")
        share = float(match[2]) / (100 if match[3] else 1)
        if not 0 < share < 1:
            raise InputError(f"In {place}, the share must be between 0 and 1, such as 0.03 or 3%.")
        questions.add(question)
        shares[str(label)] = share
    if len(questions) > 1:
        raise InputError("--mix names classes of several questions. Name those of the one that chose the items.")
    if len(shares) < len(texts):
        raise InputError("--mix gives a class two shares. Keep one.")
    return questions.pop(), shares


def class_mix(answers: Answers, questions: Collection[str]) -> ClassMix:
    """Under `--mix` for its question alone, and otherwise for `questions`."""
    labelled, mix = answers[answers.labelled], answers.decisions.mix
    totals = np.bincount(labelled.class_of(labelled.gold), labelled.weight)
    by_question: dict[str, dict[str, float]] = {}
    for code in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist():
        question, label = answers.decisions.classes.names[code]
        if question in ([mix.question] if mix else questions):
            by_question.setdefault(question, {})[label] = float(totals[code])
    shares = {
        question: {label: round(total / sum(its.values()), 6) for label, total in its.items()}
        for question, its in by_question.items()
    }
    return ClassMix(given=mix is not None, shares=shares)
