"""Descriptions of options, built from labelled items with no language model."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jevoss.data.items import Item
from jevoss.fitting.tasks import Task
from jevoss.probes.questions import plain
from jevoss.probes.states import main_text, texts
from jevoss.protocol import Question, labels
from jevoss.stats.arrays import Floats, Ints

_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)?")
# More examples are cut shorter, to share these words, within these lengths.
_EXAMPLE_WORDS, _SHORTEST_EXAMPLE, _LONGEST_EXAMPLE, _CHARACTERS_PER_WORD = 200, 12, 30, 10
_EXAMPLES_PER_QUESTION = 800
# Of a class's items, the most that may be quoted. The rest can still measure.
_MOST_QUOTED = 0.8
# Of the labelled items, the share that a wording in a race is built from.
_RACED_SHARE = 0.75
_MOST_CANDIDATES = 500
_READ_CHARACTERS = 2000
_FEWEST_CONFUSIONS = 2
_SIDES = {"yes": "true", "no": "false"}


class Style(NamedTuple):
    words: int = 0
    examples: int = 0
    confused_only: bool = False
    """Whether only options that get mixed up are described, each against the one that it is most mixed up with."""

    @property
    def name(self) -> str:
        parts = []
        if self.words:
            parts.append(f"{self.words} typical words")
        if self.examples:
            parts.append(f"up to {self.examples} examples")
        return " and ".join(parts) + (" for confused options" if self.confused_only else "")


_FEW_EXAMPLES = Style(0, 4)
STYLES = (Style(16), _FEW_EXAMPLES, Style(0, 16), Style(16, 64), Style(6, 2, confused_only=True))


def styles_for(gold: Ints) -> list[Style]:
    """Where a class has few items, a race builds much the same wording from the two smallest numbers of examples.

    The shorter would then win, though with all items the longer has twice as many. So it is left out.
    """
    raced = _MOST_QUOTED * _RACED_SHARE * float(np.median(np.unique(gold[gold >= 0], return_counts=True)[1]))
    return [style for style in STYLES if style != _FEW_EXAMPLES or raced >= 2 * style.examples]


class Described(NamedTuple):
    question: Question
    quoted: list[int]
    """The positions of the items that it quotes."""


class Corpus:
    """The items' texts, and which words each has."""

    def __init__(self, items: Sequence[Item]) -> None:
        places = ((item.state, main_text(item.state)) for item in items)
        self.texts = [
            (dict(texts(state))[place] if place else plain(state))[:_READ_CHARACTERS] for state, place in places
        ]
        index: dict[str, int] = {}
        rows = [sorted({index.setdefault(w, len(index)) for w in _WORD.findall(text.lower())}) for text in self.texts]
        self.words = list(index)
        ends, columns = np.cumsum([0, *map(len, rows)]), [column for row in rows for column in row]
        self.has: Any = sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(rows), len(index) + 1))


class Describer:
    """Reads only the items `rows`. `answer` has the model's answers under the original wording."""

    def __init__(self, corpus: Corpus, task: Task, rows: Ints, answer: Ints) -> None:
        self._corpus, self._task, self._rows, self._answer = corpus, task, rows, answer[rows]
        self._gold, self._has = task.gold[rows], corpus.has[rows]
        self._counts: Floats = (self._has.T @ np.eye(len(task.labels))[self._gold]).T

    def describe(self, question: Question, style: Style) -> Described:
        additions, quoted, count = {}, [], min(style.examples, _EXAMPLES_PER_QUESTION // len(self._task.labels))
        # The option that `abstain` adds has no description.
        for code, label in enumerate(labels(question)):
            rival = self._rivals.get(code) if style.confused_only else None
            if style.confused_only and rival is None:
                continue
            words, examples = self._telling(code, rival)[: style.words], self._typical(code, count, rival)
            size = min(max(_EXAMPLE_WORDS // max(len(examples), 1), _SHORTEST_EXAMPLE), _LONGEST_EXAMPLE)
            lines = [", ".join(words)] if words else []
            lines += [clipped(self._corpus.texts[at], size) for at in examples]
            if lines:
                additions[label] = "\n".join(["e.g.", *lines])
                quoted += examples
        return Described(with_descriptions(question, additions, keep=True), quoted)

    @cached_property
    def _rivals(self) -> dict[int, int]:
        """For each option, the one that it is most often mixed up with, either way."""
        pairs = Counter((a, b) for a, b in zip(self._gold.tolist(), self._answer.tolist(), strict=True) if a != b >= 0)
        pairs += Counter({(b, a): count for (a, b), count in pairs.items()})
        return {a: b for (a, b), count in reversed(pairs.most_common()) if count >= _FEWEST_CONFUSIONS}

    def _telling(self, code: int, rival: int | None) -> list[str]:
        """The words that most surely set a class apart, by the two-proportion z-score of the items that have them."""
        inside, size = self._counts[code], (self._gold == code).sum()
        outside = self._counts.sum(axis=0) - inside if rival is None else self._counts[rival]
        others = len(self._gold) - size if rival is None else (self._gold == rival).sum()
        if not (size and others):
            return []
        pooled = (inside + outside + 1) / (size + others + 2)
        z = (inside / size - outside / others) / np.sqrt(pooled * (1 - pooled) * (1 / size + 1 / others))
        # A word of one item says nothing about its class, and may be someone's name.
        order = np.argsort(-z, kind="stable")
        return [self._corpus.words[at] for at in order[(inside[order] > 1) & (z[order] > 1)][:100]]

    @cached_property
    def _tf_idf(self) -> Any:
        weighted = self._has * np.log((1 + len(self._rows)) / (1 + self._counts.sum(axis=0)))
        return sparse.csr_array(weighted / np.maximum(np.sqrt(weighted.power(2).sum(axis=1)), 1e-9)[:, np.newaxis])

    def _typical(self, code: int, count: int, rival: int | None) -> list[int]:
        """Items whose mean is nearest that of their class, by kernel herding. With a rival, mistakes come first."""
        members = np.flatnonzero(self._gold == code)[:_MOST_CANDIDATES]
        if not (count := min(count, int(_MOST_QUOTED * len(members)))):
            return []
        similarity = (self._tf_idf[members] @ self._tf_idf[members].T).toarray()
        merit = (similarity.sum(axis=1) - similarity.diagonal()) / len(members) + (self._answer[members] == rival)
        # An empty text, and a second copy of one, would add nothing.
        open_, picked = similarity.diagonal() > 0, list[int]()
        while len(picked) < count and open_.any():
            covered = similarity[:, picked].sum(axis=1) / (len(picked) + 1)
            picked.append(int(np.where(open_, merit - covered, -np.inf).argmax()))
            open_ &= similarity[picked[-1]] < 0.999
        positions: list[int] = self._rows[members[picked]].tolist()
        return positions


def clipped(text: str, words: int) -> str:
    return " ".join(text.split()[:words])[: words * _CHARACTERS_PER_WORD]


def with_descriptions(question: Question, descriptions: dict[str, str], *, keep: bool) -> Question:
    """With `keep`, they are added to those that the options have."""
    criteria: Any = (question.get("criteria") or {}).copy()
    for label, text in descriptions.items():
        key: Any = int(label) if question["type"] == "score" else _SIDES[label] if question["type"] == "noul" else label
        old = (criteria[key] if isinstance(criteria, list) else criteria.get(key)) if keep else None
        if isinstance(old, dict | list):
            criteria[key] = old | {"typical": text} if isinstance(old, dict) else [*old, text]
        else:
            criteria[key] = f"{old.rstrip('. ')}, {text}" if old else text
    return question | {"criteria": criteria} if criteria else question
