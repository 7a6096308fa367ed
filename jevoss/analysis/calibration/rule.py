"""The rule that `calibrate` chooses under `--costs` or `--protect`, and the policy that holds it."""

from jevoss.analysis.rules.choosing import choose_rules
from jevoss.analysis.rules.reserve import reserved_items
from jevoss.analysis.table import Table
from jevoss.policy.file import PolicyFile, QuestionPolicy
from jevoss.policy.goals import Goals
from jevoss.results.rule import RuleReport


def fit_policy(table: Table, goals: Goals, seed: int) -> tuple[PolicyFile, RuleReport]:
    """The answers need no correction first, since a rule with costs brings its calibration."""
    answers = table.baseline
    held = reserved_items(table.decisions, goals, seed, answers.item[answers.label >= 0])[answers.item]
    rules, report = choose_rules(answers[~held], answers[held], answers, goals, seed)
    label_only = (answers.label >= 0) & ~answers.dists.known
    questions = {
        name: QuestionPolicy(
            item.questions[name], rule=rules[name], abstain=item.abstain, label_only=bool(label_only[rows].any())
        )
        for name, rows in answers.by_question().items()
        for item in [answers.item_at(rows[0])]
    }
    return PolicyFile(questions=questions, models=sorted(table.traffic.models)), report
