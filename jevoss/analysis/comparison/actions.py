"""Which actions would change if one target took another's place. It needs no labels."""

import numpy as np

from jevoss.analysis.comparison.alignment import AlignedAnswers, ComparedTarget
from jevoss.analysis.logged_actions import logged_actions
from jevoss.analysis.table import Answers
from jevoss.results.compare import ActionChanges, ActionRule, ActionShares, ClassActions, Disagreement, TargetAnswer
from jevoss.stats.arrays import Flags, Ints, rows_by_key
from jevoss.stats.intervals import mean

_EXAMPLES = 10
_MOST_CLASSES = 200


def action_changes(aligned: AlignedAnswers) -> ActionChanges | None:
    """On the decisions that both targets answered. None if there are none."""
    a, b = aligned.answers
    if not len(rows := np.flatnonzero((a.label >= 0) & (b.label >= 0))):
        return None
    (rule_a, before), (rule_b, after) = map(_actions, aligned.targets, aligned.answers, [aligned.sure] * 2)
    changes = {
        "act_to_review": before & ~after,
        "review_to_act": ~before & after,
        "other_answer": before & after & aligned.disagree(0, 1),
    }
    changed = np.any(list(changes.values()), axis=0)

    def shares(among: Ints) -> ActionShares:
        group = aligned.group[among]
        return ActionShares(*(mean(flags[among], group, aligned.level) for flags in (changed, *changes.values())))

    classes = [(a.decisions.classes.names[code], rows[its]) for code, its in rows_by_key(a.class_of(a.label)[rows])]
    classes.sort(key=lambda entry: (-changed[entry[1]].sum(), entry[0]))
    return ActionChanges(
        rule_a=rule_a,
        rule_b=rule_b,
        unanswered=len(aligned) - len(rows),
        acted_a=mean(before[rows], aligned.group[rows], aligned.level),
        acted_b=mean(after[rows], aligned.group[rows], aligned.level),
        shares=shares(rows),
        by_class=[ClassActions(question, label, shares(its)) for (question, label), its in classes[:_MOST_CLASSES]],
        examples={name: [case_at(aligned, row) for row in _some_of(rows[its[rows]])] for name, its in changes.items()},
    )


def _actions(target: ComparedTarget, answers: Answers, sure: float) -> tuple[ActionRule, Flags]:
    if target.table.acted is not None:
        return "policy", target.table.acted[answers.decision]
    if target.run and (logged := logged_actions(target.run, target.table.decisions)) is not None:
        return "logged", logged[answers.decision]
    # An answer without a probability leaves nothing to hold it back by.
    return "sure", (answers.stated >= sure) | np.isnan(answers.stated)


def _some_of(rows: Ints) -> list[int]:
    """A random few, so that the examples are typical."""
    return sorted(np.random.default_rng(0).permutation(rows)[:_EXAMPLES].tolist())


def case_at(aligned: AlignedAnswers, row: int) -> Disagreement:
    first, by_target = aligned.answers[0], list(zip(aligned.targets, aligned.answers, strict=True))
    states = [answers.item_at(row).state for target, answers in by_target if target.run]
    return Disagreement(
        item=first.item_at(row).id,
        question=first.question_at(row).name,
        gold=first.label_text(row, first.gold[row]) if aligned.labelled[row] else None,
        state=next(filter(None, states), states[0] if states else None),
        answers=[TargetAnswer(t.name, x.label_text(row, x.label[row]), x.stated_at(row)) for t, x in by_target],
    )
