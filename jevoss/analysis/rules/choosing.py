"""Choosing the rules for acting, and judging them on items that the choice never saw."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.gate_slices import SliceNames
from jevoss.analysis.labelling.summary import label_bias
from jevoss.analysis.rules.figures import Actions, reviewing_all
from jevoss.analysis.rules.goals import FEWEST_GROUPS
from jevoss.analysis.rules.guarantees import decide_all, with_guarantees
from jevoss.analysis.rules.recalibration import costly_labels, fit_recalibration
from jevoss.analysis.table import Answers
from jevoss.policy.goals import Goals
from jevoss.policy.rule import Rule
from jevoss.results.fit_messages import RuleReason
from jevoss.results.messages import Message
from jevoss.results.rule import RuleReport
from jevoss.stats.certification import CONFIDENCE
from jevoss.stats.slices import Slices

FOLDS = 5


def choose_rules(
    fit: Answers, reserved: Answers | None, today: Answers, goals: Goals, seed: int
) -> tuple[dict[str, Rule], RuleReport]:
    """A rule for every question id, and what the rules do.

    `fit` holds the answers outside the reserve, failures too, each corrected by a fit that never saw its group.
    `reserved` holds those of `reserved_items`, under exactly the wording and correction that ship. `today` holds the
    untuned answers to the decisions of `fit`, or to more. All three share one `Decisions`.
    """
    reserved = fit[np.zeros(len(fit), bool)] if reserved is None else reserved
    rules = {
        name: Rule(0.0 if goals.given else goals.sure, goals.costs.get(name)) for name in fit.decisions.classes.ids
    }
    rules, unfitted = _recalibrated(rules, fit), []
    if goals.costs:
        labelled = fit[fit.labelled]
        # With one class, the calibration learns to give that answer whatever the model says.
        varied = {name for name, rows in labelled.by_question().items() if np.ptp(labelled.gold[rows])}
        unfitted = [name for name, rule in rules.items() if rule.calibration is None or name not in varied]
        rules |= {name: replace(rules[name], threshold=None, calibration=None) for name in unfitted}
    rules, guarantees = with_guarantees(rules, fit, reserved, goals, seed, label_bias(today))
    today = today.at(fit.decision)
    chosen = _cross_validated(rules, fit, goals, seed)
    at_sure = Actions(today, today.label, today.stated >= goals.sure, goals.costs)
    warnings = [Message(RuleReason.FEW_LABELS, items=FEWEST_GROUPS, questions=unfitted)] if unfitted else []
    if rare := list(_rare_costly_classes(fit, goals, unfitted)):
        warnings.append(Message(RuleReason.RARE_COSTLY_CLASS, items=FEWEST_GROUPS, labels=rare))
    return rules, RuleReport(
        sure=goals.sure,
        confidence=CONFIDENCE,
        guarantees=guarantees,
        judged_items=fit.count_items(),
        reserved_items=reserved.count_items(),
        chosen=chosen.figures(),
        at_sure=at_sure.figures(),
        review_all=reviewing_all(fit, goals.costs),
        cost_change=chosen.cost._replace(minus=at_sure.cost.values).estimate(fit.group),
        warnings=warnings,
    )


def _recalibrated(rules: Mapping[str, Rule], answers: Answers, fewest: int = FEWEST_GROUPS) -> dict[str, Rule]:
    """Each rule that has costs and can act, with a calibration from `answers` if those are enough."""
    answers = answers[answers.labelled & (answers.label >= 0)]
    return dict(rules) | {
        name: replace(rules[name], calibration=fit_recalibration(answers[rows], costs))
        for name, rows in answers.by_question().items()
        if (costs := rules[name].costs) and rules[name].threshold is not None and answers[rows].count_groups() >= fewest
    }


def _cross_validated(rules: Mapping[str, Rule], fit: Answers, goals: Goals, seed: int) -> Actions:
    """Cutoffs and thresholds come from the reserved groups, so only the calibrations have to be fitted again."""
    if not goals.costs:
        return Actions(fit, *decide_all(fit, rules)[1:], goals.costs)
    fold, label, acted = fit.split(FOLDS, seed), fit.label.copy(), np.zeros(len(fit), bool)
    for held_out in (fold == number for number in np.unique(fold)):
        _, label[held_out], acted[held_out] = decide_all(fit[held_out], _recalibrated(rules, fit[~held_out], 1))
    return Actions(fit, label, acted, goals.costs)


def _rare_costly_classes(fit: Answers, goals: Goals, unfitted: list[str]) -> Iterator[str]:
    labelled, names = fit[fit.labelled], fit.decisions.classes.names
    slices, short = Slices(labelled.class_of(labelled.gold), labelled.group), SliceNames(names)
    groups = dict(zip((names[key] for key in slices.keys.tolist()), slices.clusters.tolist(), strict=True))
    for name, _, labels in fit.decisions.questions:
        for label in costly_labels(goals.costs[name], labels) if goals.costs and name not in unfitted else ():
            if groups.get((name, label), 0) < FEWEST_GROUPS:
                yield short.name((name, label))
