"""A model with a classification head."""

from collections.abc import Sequence
from typing import Any

from jevoss.backends.transformers.rows import Row
from jevoss.backends.transformers.scorers.base import Scorer, Scores


class ClassifierScorer(Scorer):
    def __init__(self, model: Any, pad: int, takes_type_ids: bool) -> None:
        # A decoder finds a row's last token by its configuration's padding.
        configured = getattr(model.config, "pad_token_id", None)
        super().__init__(model, pad if configured is None else configured)
        self._options = {"use_cache": False} if hasattr(model.config, "use_cache") else {}
        self._takes_type_ids = takes_type_ids

    def score_plain(self, rows: Sequence[Row]) -> Scores:
        return [scores for row in rows for scores in self.score_fast([row])]

    def score_fast(self, rows: Sequence[Row]) -> Scores:
        # An empty state has no tokens where the tokenizer adds none.
        inputs = self.inputs([row.ids or (self.pad,) for row in rows])
        if self._takes_type_ids:
            inputs["token_type_ids"] = self.padded([row.type_ids or (0,) for row in rows], 0)
        scores: Scores = self.model(**inputs, **self._options).logits.tolist()
        return scores
