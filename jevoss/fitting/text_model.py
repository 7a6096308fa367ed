"""Fitting text models: logistic regressions on the features of labelled items, and their out-of-fold scores."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz

from jevoss.analysis.table import Decisions
from jevoss.embedder import DEFAULT_EMBEDDER, shared_embedder
from jevoss.fitting.tasks import FEWEST_TEXTS, Task
from jevoss.policy.text_model import EmbeddingModel, Features, TextModel, pack, terms_in
from jevoss.protocol import Content
from jevoss.stats.arrays import Clusters, Floats, Ints, weights_at
from jevoss.stats.logistic import fit_multinomial

ALWAYS, NEVER = -1, -2
"""In place of a fold, for an item that every text model learns from, or none."""

# The second keeps a policy under 10 MB, however many labels it has.
_MOST_TERMS, _MOST_WEIGHTS = 50_000, 2_400_000
# The L2 penalty for this many labels. It grows with their square root, as more labels bring more terms to overfit.
_PENALTY, _PENALTY_AT = 0.1, 500
# An embedding counts this much times the root of the number of labels, since more labels need more of its detail.
_EMBEDDING_SCALE = 0.2
# Neighbouring levels of a score share words, so each takes on this share of the next one's weights.
_NEIGHBOURS = 0.5
# Only the model that ships learns from more labels. The others just measure, and then err on the low side.
MOST_FOR_A_FOLD = 10_000


def embedding_model(text_model: str) -> EmbeddingModel | None:
    """The one that `--text-model` asks for. It is loaded, so that a wrong name fails before any request."""
    if text_model in ("none", "words"):
        return None
    name = DEFAULT_EMBEDDER if text_model == "local" else text_model
    embedder = shared_embedder(name)
    return EmbeddingModel(name, embedder.digest, embedder.width)


class Corpus:
    """The terms and embeddings of the items `rows`. Every method takes positions among all items."""

    def __init__(self, decisions: Decisions, rows: Ints, embedding: EmbeddingModel | None = None) -> None:
        self._embedding, self._unit = embedding, decisions.groups.split_unit
        self._row = np.zeros(len(decisions.items), np.int64)
        self._row[rows] = np.arange(len(rows))
        self._embedded = np.zeros((len(rows), embedding.width if embedding else 0), np.float32)
        column, columns, counts, ends = defaultdict[str, int](count().__next__), array("i"), array("f"), array("i", [0])
        for row, at in enumerate(rows.tolist()):
            terms = terms_in(state := decisions.items[at].state)
            columns.extend(map(column.__getitem__, terms))
            counts.extend(terms.values())
            ends.append(len(columns))
            if embedding:
                self._embedded[row] = embedding.embed(state)
        frequency = np.log(counts, out=np.asarray(counts))
        frequency += 1
        self._column, self._terms = column, list(column)
        self._frequency: Any = sparse.csr_array((frequency, columns, ends), shape=(len(rows), len(column) + 1))

    def features(self, rows: Ints, labels: int = 1) -> Features:
        """The commonest terms of these items, for text models with that many labels in all."""
        units, groups = Clusters(self._unit[rows]), np.zeros(self._frequency.shape[1], np.int64)
        members = (np.ones(len(rows), np.float32), (units.index.astype(np.int32), self._row[rows].astype(np.int32)))
        by_unit = sparse.csr_array(members, shape=(len(units), self._frequency.shape[0]))
        for start in range(0, len(units), MOST_FOR_A_FOLD):
            groups += np.bincount(
                (by_unit[start : start + MOST_FOR_A_FOLD] @ self._frequency).indices, None, len(groups)
            )
        commonest = np.argsort(-groups, kind="stable")[: min(_MOST_TERMS, _MOST_WEIGHTS // labels)]
        # In the order of their first use, the terms would spell out the first messages.
        kept = sorted(commonest[groups[commonest] > 1].tolist(), key=self._terms.__getitem__)
        idf = 1 + np.log((1 + len(units)) / (1 + groups[kept]))
        return Features(tuple(self._terms[at] for at in kept), pack(idf), self._embedding)

    def vectors(self, features: Features, rows: Ints) -> tuple[Any, Any]:
        """What `features.read` gives for each of these items: a sparse matrix of the terms, and the embeddings."""
        columns, parts = [self._column[term] for term in features.terms], []
        # In parts, since each step makes a copy.
        for part in np.array_split(self._row[rows], len(rows) // MOST_FOR_A_FOLD + 1):
            every = self._frequency[part]
            known = every[:, columns]
            unknown = (_squares(every) - _squares(known)).clip(0) * features.unknown_weight**2
            known.data *= features.term_weights[known.indices]
            known.data /= np.repeat(np.sqrt(_squares(known) + unknown), np.diff(known.indptr))
            parts.append(known)
        return sparse.vstack(parts, format="csr"), self._embedded[self._row[rows]]


def _squares(matrix: Any) -> Any:
    """The sum of each row's squares. scipy's own way first sorts every row."""
    return sparse.csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), matrix.shape).sum(axis=1)


class TextModels(NamedTuple):
    """One for each question, by its id."""

    features: Features
    models: dict[str, TextModel]

    def scores(self, state: Content) -> dict[str, Sequence[float]]:
        """By the code that ships."""
        reading = self.features.read(state)
        return {name: model.scores(reading) for name, model in self.models.items()}

    def scores_of(self, corpus: Corpus, rows: Ints) -> dict[str, Floats]:
        """The same for many items at once."""
        (terms, embedded), scores = corpus.vectors(self.features, rows), {}
        for name, model in self.models.items():
            weights = np.split(model.matrix, [terms.shape[1]])
            scores[name] = terms @ weights[0] + embedded @ weights[1] + np.array(model.bias, np.float32)
        return scores


def fit_text_models(corpus: Corpus, tasks: Sequence[Task], rows: Ints) -> TextModels:
    """From the labels of the items `rows`, and never from a model's answers."""
    features, models = corpus.features(rows, sum(len(task.labels) for task in tasks)), {}
    terms, embedded = corpus.vectors(features, rows)
    for task in tasks:
        gold, weight, labels = task.gold[rows], weights_at(task.weight, rows), len(task.labels)
        scale = _EMBEDDING_SCALE * math.sqrt(labels)
        blocks = [terms, scale * embedded, np.ones((len(rows), 1), np.float32)]
        penalty = _PENALTY * math.sqrt(max((gold >= 0).sum() / _PENALTY_AT, 1))
        of_terms, of_embedding, bias = fit_multinomial(blocks, gold, labels, penalty, weight)
        weights = np.vstack([of_terms, scale * of_embedding, bias])
        if task.kind == "score" and not task.abstain:
            shares = toeplitz(_NEIGHBOURS ** np.arange(labels) ** 2)
            weights = weights @ (shares / shares.sum(axis=0))
        models[task.name] = TextModel(pack(weights[:-1]), tuple(round(value, 6) for value in weights[-1].tolist()))
    return TextModels(features, models)


class CrossFit:
    """Text models that each leave out some folds. `fold` has each item's, `ALWAYS` or `NEVER`."""

    def __init__(self, corpus: Corpus, tasks: Sequence[Task], fold: Ints, seed: int) -> None:
        self.corpus, self.tasks, self._fold = corpus, tasks, fold
        self._order = np.random.default_rng(seed).permutation(np.flatnonzero(fold != NEVER))
        self._fits, self._scores = dict[frozenset[int], TextModels](), dict[frozenset[int], dict[str, Floats]]()

    def without(self, *folds: int) -> TextModels:
        if (key := self._left_out(*folds)) in self._fits:
            return self._fits[key]
        rows = self._order[~np.isin(self._fold[self._order], list(key))]
        fit = fit_text_models(self.corpus, self.tasks, rows[:MOST_FOR_A_FOLD] if folds else rows)
        # Of those that leave out two folds, only the scores are needed again.
        return fit if len(key) == 2 else self._fits.setdefault(key, fit)

    def _left_out(self, *folds: int) -> frozenset[int]:
        """With enough items outside the folds, one model serves them all."""
        is_ample = folds and (self._fold == ALWAYS).sum() >= MOST_FOR_A_FOLD / 2
        return frozenset(range(self._fold.max() + 1) if is_ample else folds)

    def without_item(self, at: int) -> TextModels:
        return self.without(int(self._fold[at]))

    def scores(self, *held_out: int) -> dict[str, Floats]:
        """A row for each item, from a model that saw neither its fold nor those `held_out`."""
        scores = {task.name: np.zeros((len(self._fold), len(task.labels))) for task in self.tasks}
        for number in np.unique(self._fold[self._fold >= 0]).tolist():
            key = self._left_out(number, *held_out)
            rows = np.flatnonzero(np.isin(self._fold, list(key)))
            if key not in self._scores:
                self._scores[key] = self.without(*key).scores_of(self.corpus, rows)
            for name, its in self._scores[key].items():
                scores[name][self._fold == number] = its[self._fold[rows] == number]
        return scores


def cross_fit(decisions: Decisions, tasks: Sequence[Task], fold: Ints, seed: int, text_model: str) -> CrossFit | None:
    """For those of `tasks` that have enough labelled texts, if any has."""
    rows = np.flatnonzero(fold != NEVER)
    if text_model == "none":
        return None
    with_text = rows[[bool(decisions.items[at].state) for at in rows.tolist()]]
    units = decisions.groups.split_unit[with_text]
    tasks = [task for task in tasks if len(np.unique(units[task.gold[with_text] >= 0])) >= FEWEST_TEXTS]
    return CrossFit(Corpus(decisions, rows, embedding_model(text_model)), tasks, fold, seed) if tasks else None
