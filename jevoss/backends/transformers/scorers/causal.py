"""A decoder-only model.

The fast way packs rows into one sequence, as a tree: a mask lets each token see only those before it in its row. So
there is no padding, a question is read once for all states, and a state once for all replies. The keys and values of
the latest question are kept for the next batch. Those of a state never are, so a repeat is really computed.
"""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from jevoss.backends.transformers.rows import Row, Tokens
from jevoss.backends.transformers.scorers.base import Scorer, Scores, branches, by_length, reply_scores, stems

# Attention is computed over a whole pack before it is masked, so packs are smaller than padded batches.
_PACK_SHARE = 0.25
# The mask takes memory by the square of a pack's length.
_LONGEST_PACKED = 4096
_PACKABLE_LAYERS = {"full_attention", "sliding_attention"}


class _Tree:
    """Tokens in the order that they are packed, each with the place of the one before it in its row."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.parents: list[int] = []
        self.positions: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def add(self, ids: Tokens, parent: int = -1, *, merge: bool = True) -> list[int]:
        """The places of tokens that follow `parent`. With `merge`, those that are there already are used again."""
        places = []
        for token in ids:
            place = self._children.setdefault((parent, token), len(self.ids)) if merge else len(self.ids)
            if place == len(self.ids):
                self.ids.append(token)
                self.parents.append(parent)
                self.positions.append(self.positions[parent] + 1 if parent >= 0 else 0)
            places.append(parent := place)
        return places

    def visible(self) -> Any:
        """For each token, which tokens it may see."""
        mask = np.eye(len(self.ids), dtype=bool)
        for place, parent in enumerate(self.parents):
            if parent >= 0:
                mask[place] |= mask[parent]
        return mask


class CausalScorer(Scorer):
    def __init__(self, model: Any, pad: int) -> None:
        super().__init__(model, pad)
        config = model.config.get_text_config()
        self._keeps_logits = "logits_to_keep" in signature(model.forward).parameters
        # Recurrent layers, and attention that goes by a token's place in the pack, would mix the rows up.
        layers = set(getattr(config, "layer_types", None) or ())
        self.fast = model.is_backend_compatible() and layers <= _PACKABLE_LAYERS
        self._longest = min(getattr(config, "sliding_window", None) or _LONGEST_PACKED, _LONGEST_PACKED)
        self._question: Tokens = ()
        self._kept: list[tuple[Any, Any]] = []

    def batches(self, rows: Sequence[Row]) -> list[list[int]]:
        packed = {at for at, row in enumerate(rows) if self.fast and self._suits_packing(row)}
        others = [at for at in range(len(rows)) if at not in packed]
        packs: list[list[int]] = []
        room, question = 0.0, None
        for at in sorted(packed, key=lambda at: rows[at].ids[: rows[at].shared]):
            row = rows[at]
            size = len(row.ids) + len(stems(row.replies)) - (row.shared if row.ids[: row.shared] == question else 0)
            if size > room:
                packs.append([])
                room = self.budget * _PACK_SHARE
            packs[-1].append(at)
            room, question = room - size, row.ids[: row.shared]
        return [*packs, *by_length(others, lambda at: len(rows[at].ids), self.budget)]

    def _suits_packing(self, row: Row) -> bool:
        """A long state is quicker without a mask, unless it would have to be read once for each branch."""
        short = len(row.ids) - row.shared <= max(self.budget * _PACK_SHARE, 4 * row.shared)
        fits = len(row.ids) + max(map(len, row.replies)) <= self._longest
        return fits and (short or len(branches(row.replies)) > 1)

    def score_plain(self, rows: Sequence[Row]) -> Scores:
        logits: list[dict[Tokens, Any]] = [{} for _ in rows]
        lines = [(at, branch) for at, row in enumerate(rows) for branch in branches(row.replies)]
        for batch in by_length(lines, lambda line: len(rows[line[0]].ids) + len(line[1]), self.budget):
            ends = [range(len(rows[at].ids) - 1, len(rows[at].ids) + len(branch)) for at, branch in batch]
            wanted = sorted({position for each in ends for position in each})
            # No token sees those after it, so padding on the right needs no mask.
            ids = self.padded([rows[at].ids + branch for at, branch in batch], self.pad)
            output = self._logits(wanted, input_ids=ids, use_cache=False)
            for line, (at, branch) in enumerate(batch):
                logits[at] |= {branch[:n]: output[line, wanted.index(end)] for n, end in enumerate(ends[line])}
        return [reply_scores(row, each) for row, each in zip(rows, logits, strict=True)]

    def score_fast(self, rows: Sequence[Row]) -> Scores:
        if not all(map(self._suits_packing, rows)):
            return self.score_plain(rows)
        tree = _Tree()
        cached = max(_common_length(self._question, row.ids[: row.shared]) for row in rows)
        tree.add(self._question[:cached])
        ends: list[dict[Tokens, int]] = []
        for row in rows:
            question = tree.add(row.ids[: row.shared])
            last = tree.add(row.ids[row.shared :], question[-1] if question else -1, merge=False)[-1]
            ends.append({stem: [last, *tree.add(stem, last)][-1] for stem in stems(row.replies)})
        cache = DynamicCache([(k[:, :, :cached], v[:, :, :cached]) for k, v in self._kept] if cached else None)
        hidden = torch.from_numpy(~tree.visible()[cached:]).to(self.device)
        mask = torch.zeros_like(hidden, dtype=self.model.dtype).masked_fill(hidden, torch.finfo(self.model.dtype).min)
        output = self._logits(
            [place - cached for each in ends for place in each.values()],
            input_ids=self.tensor([tree.ids[cached:]]),
            position_ids=self.tensor([tree.positions[cached:]]),
            attention_mask=mask[None, None],
            cache=cache,
            use_cache=True,
        )
        self._kept = [(layer.keys[:, :, question], layer.values[:, :, question]) for layer in cache.layers]
        self._question = rows[-1].ids[: rows[-1].shared]
        logits = iter(output[0])
        return [reply_scores(row, {stem: next(logits) for stem in each}) for row, each in zip(rows, ends, strict=True)]

    def _logits(self, positions: list[int], **inputs: Any) -> Any:
        """The head is applied only where it is read. All its rows are needed, for the share that falls on labels."""
        if self._keeps_logits:
            return self.model(**inputs, logits_to_keep=self.tensor(positions)).logits
        return self.model(**inputs).logits[:, positions]


def _common_length(a: Tokens, b: Tokens) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
