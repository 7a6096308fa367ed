"""The policy in the file of `calibrate`: its threshold, or the rule that `--costs` or `--protect` chose."""

from collections.abc import Mapping

from jevoss.analysis.rules.choosing import choose_rules
from jevoss.analysis.rules.reserve import reserved_items
from jevoss.analysis.table import Table
from jevoss.policy.file import PolicyFile, QuestionPolicy
from jevoss.policy.goals import Goals
from jevoss.policy.rule import Rule
from jevoss.results.rule import RuleReport


def fit_policy(table: Table, goals: Goals, seed: int) -> tuple[PolicyFile, RuleReport]:
    """The answers need no correction first, since a rule with costs brings its calibration."""
    answers = table.baseline
    held = reserved_items(table.decisions, goals, seed, answers.item[answers.label >= 0])[answers.item]
    rules, report = choose_rules(answers[~held], answers[held], answers, goals, seed)
    return _policy(table, rules), report


def threshold_policy(table: Table, threshold: float | None) -> PolicyFile | None:
    """None unless every item has the same questions. The threshold says nothing of those without labels."""
    answers, (first, *others) = table.baseline, table.decisions.items
    if any((item.questions, item.abstain) != (first.questions, first.abstain) for item in others):
        return None
    labelled = answers[answers.labelled].by_question()
    return _policy(table, {name: Rule(threshold if name in labelled else None) for name in first.questions})


def _policy(table: Table, rules: Mapping[str, Rule]) -> PolicyFile:
    answers = table.baseline
    label_only = (answers.label >= 0) & ~answers.dists.known
    questions = {
        name: QuestionPolicy(
            item.questions[name], rule=rules[name], abstain=item.abstain, label_only=bool(label_only[rows].any())
        )
        for name, rows in answers.by_question().items()
        for item in [answers.item_at(rows[0])]
    }
    return PolicyFile(questions=questions, models=sorted(table.traffic.models))
