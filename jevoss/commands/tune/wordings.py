"""Candidate wordings, from the sources that the user gave: paraphrases, a writer and examples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from jevoss.analysis.table import Answers, Decisions
from jevoss.backends.prompt import descriptions, prose
from jevoss.data.items import Item
from jevoss.fitting.tasks import Task
from jevoss.fitting.text_model import Corpus
from jevoss.probes.states import main_text, texts
from jevoss.protocol import Content, Question, labels
from jevoss.runs.tuned import Wording
from jevoss.stats.arrays import Ints

MOST_PARAPHRASES = 5
EXAMPLE_WORDS = 30
_MOST_CONFUSIONS, _MOST_MISTAKES, _MISTAKE_WORDS, _CHARACTERS_PER_WORD = 60, 60, 80, 10
_SHARE_ASIDE, _MOST_ASIDE = 0.25, 1000
_SIDES = {"yes": "true", "no": "false"}


class Draft(NamedTuple):
    """A wording for each of some questions, by id, and the items that they may quote."""

    wordings: dict[str, Wording]
    quoted: list[int]


def set_aside(baseline: Answers, rows: Ints, seed: int) -> Ints:
    """The groups among `rows` that wordings may read, and that then measure nothing.

    They end the seeded order that the reserve begins, so that a guarantee can be added later.
    """
    answered = np.unique(baseline.item[baseline.label >= 0])
    place, free = baseline.decisions.groups.split(answered, len(answered), seed), np.isin(answered, rows)
    last = np.sort(place[free])[::-1][: min(int(_SHARE_ASIDE * free.sum()), _MOST_ASIDE) + 1]
    aside: Ints = answered[free & (place > last.min(initial=len(answered)))]
    return aside


def paraphrased(tasks: Sequence[Task]) -> Iterator[Draft]:
    """The first paraphrase of each question, then the second, and so on."""
    for at in range(min(max(len(task.paraphrases) for task in tasks), MOST_PARAPHRASES)):
        having = [task for task in tasks if at < len(task.paraphrases)]
        recipe = f"your paraphrase {at + 1}"
        yield Draft(
            {t.name: Wording(t.question | {"instructions": t.paraphrases[at]}, recipe, False) for t in having}, []
        )


def with_examples(decisions: Decisions, tasks: Sequence[Task], rows: Ints, count: int) -> Draft:
    """Each option gets the items among `rows` that are most like the others of their class."""
    corpus, draft = Corpus(decisions, rows), Draft({}, [])
    vectors, _ = corpus.vectors(corpus.features(rows), rows)
    for task in tasks:
        described, old = dict[str, Content](), descriptions(task.question, abstain=False)
        for code, label in enumerate(labels(task.question)):
            members = np.flatnonzero(task.gold[rows] == code)
            likeness = vectors[members] @ vectors[members].sum(axis=0)
            typical = rows[members[np.argsort(-likeness, kind="stable")]].tolist()
            distinct = {excerpt(decisions.items[at], EXAMPLE_WORDS): at for at in typical}
            if examples := [text for text in distinct if text][:count]:
                described[label] = ({"what": old[label]} if old[label] else {}) | {"examples": examples}
                draft.quoted.extend(distinct[text] for text in examples)
        draft.wordings[task.name] = Wording(
            with_descriptions(task.question, described), f"up to {count} examples", True
        )
    return draft


def mistakes(task: Task, answers: Answers, quoting: bool) -> tuple[dict[str, Any], list[int]]:
    """What a writer is told of these labelled answers to the task, and the items that it is shown."""
    pairs, wrong = defaultdict(list), answers[~answers.right & (answers.label >= 0)]
    for at, gold, label in zip(wrong.item.tolist(), wrong.gold, wrong.label, strict=True):
        pairs[task.labels[gold], task.labels[label]].append(at)
    commonest = Counter({pair: len(items) for pair, items in pairs.items()}).most_common(_MOST_CONFUSIONS)
    evidence: dict[str, Any] = {
        "cases": len(answers),
        "confusions": [{"right": gold, "answered": answer, "cases": n} for (gold, answer), n in commonest],
    }
    if not quoting:
        return evidence, []
    in_turn = chain(*zip_longest(*([(at, *pair) for at in pairs[pair]] for pair, _ in commonest)))
    shown = list(islice(filter(None, in_turn), _MOST_MISTAKES))
    evidence["mistakes"] = [
        {"text": excerpt(answers.decisions.items[at], _MISTAKE_WORDS), "right": gold, "answered": answer}
        for at, gold, answer in shown
    ]
    return evidence, [at for at, _, _ in shown]


def excerpt(item: Item, words: int) -> str:
    """The start of its main text."""
    place = main_text(item.state)
    text = dict(texts(item.state))[place] if place else prose(item.state)
    return " ".join(text.split()[:words])[: words * _CHARACTERS_PER_WORD]


def with_descriptions(question: Question, described: dict[str, Content]) -> Question:
    criteria: Any = (question.get("criteria") or {}).copy()
    for label, text in described.items():
        key: Any = int(label) if question["type"] == "score" else _SIDES[label] if question["type"] == "noul" else label
        criteria[key] = text
    return question | {"criteria": criteria} if criteria else question
