"""Tightening rules until the reserved groups prove each guarantee."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.gate_slices import SliceNames
from jevoss.analysis.measures import equal_chances
from jevoss.analysis.rules.reserve import ProtectedCases, risk_of_each
from jevoss.analysis.table import NONE, Answers
from jevoss.policy.goals import Goals, Protection
from jevoss.policy.rule import REVIEW_ALL_OTHERS, Cutoff, Rule
from jevoss.protocol import Answer
from jevoss.results.fit_messages import RuleReason
from jevoss.results.messages import Message, Reason
from jevoss.results.rule import Guarantee
from jevoss.stats.arrays import Flags, Ints
from jevoss.stats.certification import certify
from jevoss.stats.miss_rate import loosest_step


def decide_all(answers: Answers, rules: Mapping[str, Rule]) -> tuple[list[Answer | None], Ints, Flags]:
    """Each row's final answer, the number of its label, and whether it is acted on, by the very code that ships."""
    decided, label, acted = answers.objects(), np.full(len(answers), NONE), np.zeros(len(answers), bool)
    for row, question in enumerate(answers.question.tolist()):
        name, _, labels = answers.decisions.questions[question]
        if (answer := decided[row]) is not None:
            answer, acted[row] = rules[name].decide(labels, answer)
            decided[row], label[row] = answer, labels.index(answer.label)
    return decided, label, acted


def with_guarantees(
    rules: Mapping[str, Rule], fit: Answers, reserved: Answers, goals: Goals, seed: int, bias: Reason | None
) -> tuple[dict[str, Rule], list[Guarantee]]:
    """What cannot be promised is not automated, since a rule that went on acting would pass for a protected one.

    `bias` says how the labelled cases differ from the others. A class's misses among them then prove nothing.
    """
    tight, guarantees, names = dict(rules), [], SliceNames(fit.decisions.classes.names)
    for protection in goals.protect:
        question, label, risk = protection.question, protection.label, risk_of_each(goals)
        cases = ProtectedCases(fit.decisions, protection, risk, seed)
        part = reserved[cases.rows[reserved.decision]]
        # A failure is reviewed, so counting it would let a server that is down today prove the bound.
        part = part[part.dists.known | ((part.label >= 0) & (rules[question].calibration is not None))]
        independent, cutoff, reason = cases.independent[part.decision], None, None
        count = int(independent.sum())
        if bias:
            cutoff, reason = REVIEW_ALL_OTHERS, Message(bias)
        elif count >= cases.needed:
            cutoff = _cutoff(rules, part, independent, protection, risk)
        else:
            cutoff, reason = REVIEW_ALL_OTHERS, _too_few(cases, np.r_[fit.decision, reserved.decision], count)
        if cutoff is not None:
            tight[question] = replace(tight[question], cutoffs=tight[question].cutoffs | {label: cutoff})
        guarantees.append(Guarantee(names.name((question, label)), protection.rate, reason is None, reason, count))
    if goals.accuracy is not None:
        # Last, because reviewing more can only lower the misses of a class, but can lower the accuracy too.
        threshold, count = _threshold(
            tight, equal_chances(reserved[reserved.labelled]), goals.accuracy, risk_of_each(goals)
        )
        labelled = reserved[reserved.labelled].by_question()
        tight = {
            name: replace(rule, threshold=threshold if rule.threshold is not None and name in labelled else None)
            for name, rule in tight.items()
        }
        reason = Message(RuleReason.NOT_PROVED, answers=count) if threshold is None else None
        guarantees.append(Guarantee(None, goals.accuracy, reason is None, reason, count))
    return tight, guarantees


def _cutoff(
    rules: Mapping[str, Rule], cases: Answers, independent: Flags, protection: Protection, risk: float
) -> Cutoff | None:
    """The loosest cutoff that proves the bound, or None if the rule proves it without one."""
    (decided, label, acted), labels = decide_all(cases, rules), cases.question_at(0).labels
    likeness = [
        Cutoff.of(protection.label, labels, answer) if answer and missed else None
        for answer, missed in zip(decided, (acted & (label != cases.gold)).tolist(), strict=True)
    ]
    # Each cutoff lets through the misses that come before it.
    cutoffs = [*sorted({each for each in likeness if each is not None}), None]
    step = {cutoff: at + 1 for at, cutoff in enumerate(cutoffs)}
    missed_from = np.array([step[each] for each in likeness])
    return cutoffs[loosest_step(missed_from, len(cutoffs) - 1, independent, _units(cases), protection.rate, risk)]


def _units(reserved: Answers) -> Ints:
    """What was drawn for the reserve. A text that many customers send is in it wholly or not at all."""
    return reserved.decisions.groups.split_unit[reserved.item]


def _too_few(cases: ProtectedCases, in_use: Ints, answered: int) -> Message:
    rows, count = int(cases.rows[in_use].sum()), int(cases.independent[in_use].sum())
    if count >= cases.needed_in_all:
        return Message(RuleReason.FEW_ANSWERS, needed=cases.needed, cases=answered)
    code = RuleReason.FEW_GROUPS if count < rows else RuleReason.FEW_CASES
    return Message(code, needed=cases.needed, in_all=cases.needed_in_all, cases=count, rows=rows)


def _threshold(rules: Mapping[str, Rule], answers: Answers, accuracy: float, risk: float) -> tuple[float | None, int]:
    """One threshold for all questions, and the number of answers that it was tested on."""
    decided, label, acted = decide_all(answers, rules)
    if not acted.any():
        return None, 0
    stated = np.array([answer.stated for answer, act in zip(decided, acted, strict=True) if answer and act])
    return certify(stated, (label == answers.gold)[acted], _units(answers)[acted], accuracy, risk), len(stated)
