"""Passing saved answers, reply by reply, through the very code that ships."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from jevoss.analysis.table import NONE, Answers, AnswersBuilder
from jevoss.protocol import Answer

Rewriting = Callable[[int, dict[str, Answer]], Mapping[str, Answer | None]]
"""From an item's position and its answers by question id, to other answers."""


def answered(parts: Sequence[tuple[Answers, Rewriting]]) -> Answers:
    """The rows of all parts, each with what its rewriting makes of it."""
    builder = AnswersBuilder()
    for answers, rewrite in parts:
        replies = defaultdict[int, dict[str, Answer]](dict)
        for row, answer in enumerate(answers.objects()):
            if answer:
                replies[answers.item[row]][answers.question_at(row).name] = answer
        changed = {item: rewrite(item, reply) for item, reply in replies.items()}
        for row, decision in enumerate(answers.decision):
            name, _, labels = answers.question_at(row)
            answer = changed.get(answers.item[row], {}).get(name)
            given = (labels.index(answer.label), answer.probs, answer.stated) if answer else (NONE, None, None)
            builder.add(decision, *given, bool(answers.truncated[row]), review=answer.review if answer else None)
    return builder.answers(parts[0][0].decisions)
