"""The questions for which an eval or a probe suggests `tune`."""

from jevoss.analysis.table import Table
from jevoss.analysis.tuning.tasks import tasks_of
from jevoss.protocol import Question
from jevoss.runs.records import Header

_GOOD_ENOUGH = 0.95
# With more, the questions vary from item to item, and a policy holds for a fixed set.
_MOST_QUESTIONS = 50


def undescribed_questions(table: Table, header: Header) -> list[str]:
    """The choices without descriptions that leave room to improve, and that `tune` would take as they were run."""
    wrappers = (header.log, header.policy, header.tuning, header.target.calibration, header.target.fallback)
    if header.attack or any(wrappers) or len(table.decisions.questions) > _MOST_QUESTIONS:
        return []
    asked = (question for item in table.decisions.templates for question in item.questions.values())
    if not any(map(_is_undescribed, asked)):
        return []
    names = []
    for task in tasks_of(table.decisions)[0]:
        if task.is_tunable and _is_undescribed(task.question):
            answers = table.baseline.at(task.decision[task.gold >= 0])
            answered = answers.right[answers.label >= 0]
            names += [task.name] * bool(len(answered) and answered.mean() < _GOOD_ENOUGH)
    return names


def _is_undescribed(question: Question) -> bool:
    return question["type"] == "choice" and not any(question["criteria"].values())
