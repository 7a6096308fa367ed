"""An encoder and a decoder. The encoder reads a row once, however many replies are scored."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from transformers import EncoderDecoderCache

from jevoss.backends.transformers.rows import Row, Tokens
from jevoss.backends.transformers.scorers.base import Scorer, Scores, branches, by_length, reply_scores


class Seq2SeqScorer(Scorer):
    def __init__(self, model: Any, pad: int, start: Tokens) -> None:
        """`start` is what the decoder reads before a reply."""
        super().__init__(model, pad)
        self._start = start

    def score_plain(self, rows: Sequence[Row]) -> Scores:
        scores = []
        for row in rows:
            inputs = self.inputs([row.ids])
            encoded = self.model.get_encoder()(**inputs)
            logits: dict[Tokens, Any] = {}
            for branch in branches(row.replies):
                ids = self.tensor([self._start + branch])
                output = self.model(encoder_outputs=encoded, decoder_input_ids=ids, use_cache=False).logits
                logits |= {branch[:n]: output[0, len(self._start) + n - 1] for n in range(len(branch) + 1)}
            scores.append(reply_scores(row, logits))
        return scores

    def score_fast(self, rows: Sequence[Row]) -> Scores:
        inputs, longer = self.inputs([row.ids for row in rows]), [[b for b in branches(r.replies) if b] for r in rows]
        first = self.model(**inputs, decoder_input_ids=self.tensor([self._start] * len(rows)), use_cache=any(longer))
        logits: list[dict[Tokens, Any]] = [{(): first.logits[at, -1]} for at in range(len(rows))]
        # Rows with one branch each, as for T5's two-token "0", take one more step together.
        if all(len(each) == 1 for each in longer):
            steps = [(slice(None), [(at, each[0]) for at, each in enumerate(longer)])]
        else:
            steps = [
                (slice(at, at + 1), [(at, branch) for branch in batch])
                for at, each in enumerate(longer)
                for batch in by_length(each, len, self.budget // 2)
            ]
        for part, batch in steps:
            output = self._continue(first, inputs["attention_mask"], part, [branch for _, branch in batch])
            for line, (at, branch) in enumerate(batch):
                logits[at] |= {branch[: n + 1]: output[line, n] for n in range(len(branch))}
        return [reply_scores(row, each) for row, each in zip(rows, logits, strict=True)]

    def _continue(self, first: Any, mask: Any, part: slice, batch: list[Tokens]) -> Any:
        """The logits along each branch. All share, without a copy, the keys and values of the rows in `part`."""

        def repeated(tensor: Any) -> Any:
            return tensor[part].expand(len(batch), *tensor.shape[1:])

        halves = [copy(first.cache.self_attention_cache), copy(first.cache.cross_attention_cache)]
        for half in halves:
            half.layers = [copy(layer) for layer in half.layers]
            for layer in half.layers:
                layer.keys, layer.values = repeated(layer.keys), repeated(layer.values)
        return self.model(
            encoder_outputs=(repeated(first.encoder_last_hidden_state),),
            attention_mask=repeated(mask),
            decoder_input_ids=self.padded(batch, self.pad),
            cache=EncoderDecoderCache(*halves),
            use_cache=True,
        ).logits
