"""How two runs' questions differ, where they are paired."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jevoss.analysis.comparison.alignment import AlignedAnswers
from jevoss.errors import brief
from jevoss.protocol import Question, labels
from jevoss.results.compare import QuestionChange, QuestionPart

_Change = tuple[QuestionPart, str, str]
_PARTS: dict[QuestionPart, str] = {"type": "type", "wording": "instructions", "descriptions": "criteria"}


def question_changes(aligned: AlignedAnswers) -> list[QuestionChange]:
    """From the first target's questions to the second's, commonest first, each with one example."""
    a, b = aligned.answers
    worded = all(target.run for target in aligned.targets)
    counts: Counter[tuple[str, QuestionPart]] = Counter()
    examples: dict[tuple[str, QuestionPart], tuple[str, str]] = {}
    seen: dict[tuple[int, int, int, int], _Change | None] = {}
    for i, j, x, y in zip(a.item.tolist(), b.item.tolist(), a.question.tolist(), b.question.tolist(), strict=True):
        name = b.decisions.questions[y].name
        old, new = a.decisions.items[i].questions[a.decisions.questions[x].name], b.decisions.items[j].questions[name]
        if (key := (id(old), id(new), x, y)) not in seen:
            seen[key] = _change(old, new, a.decisions.questions[x].labels, b.decisions.questions[y].labels, worded)
        if change := seen[key]:
            counts[name, change[0]] += 1
            examples.setdefault((name, change[0]), change[1:])
    if any(target.header.policy for target in aligned.targets):
        # A tuned wording may quote users' texts.
        examples = {key: ("", "") if key[1] in ("wording", "descriptions") else its for key, its in examples.items()}
    return [QuestionChange(name, what, n, *examples[name, what]) for (name, what), n in counts.most_common()]


def _change(old: Question, new: Question, before: Sequence[str], after: Sequence[str], worded: bool) -> _Change | None:
    """What changed, and how it read before and after. Without the wording, only the options can be told apart."""
    if set(before) != set(after):
        return "options", brief(", ".join(before)), brief(", ".join(after))
    if not worded:
        return None
    for what, key in _PARTS.items():
        x: Any = old.get(key)
        y: Any = new.get(key)
        if x != y:
            if isinstance(x, dict) and isinstance(y, dict):
                option = next((k for k in x | y if x.get(k) != y.get(k)), None)
                x, y = x.get(option), y.get(option)
            return what, brief(x or ""), brief(y or "")
    if labels(old) != labels(new):
        return "option order", brief(", ".join(before)), brief(", ".join(after))
    return None
