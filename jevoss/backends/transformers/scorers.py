"""How each architecture computes a batch of rows.

A *stem* is a start of a reply, after which the next token's chances are needed. A *branch* is a stem that no other
stem continues, so a model that has read a row's branches has read all its stems.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import lru_cache
from inspect import signature
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
import transformers
from msgspec import Struct

from jevoss.backends.transformers.readers import Row, Scores, Tokens

T = TypeVar("T")

# Tokens in a batch, padding included. A CPU gains nothing from more, and loses its cache.
_CPU_TOKENS = 1024
_GPU_TOKENS = 8192
# To limit padding, the longest row of a batch may be only this much longer than the shortest.
_MOST_GROWTH = 1.2
_SPARE_TOKENS = 8
# The mask takes memory by the square of a pack's length.
_LONGEST_PACKED = 4096


class Scorer(ABC):
    auto_class: ClassVar[Any]

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self._tokenizer = model, tokenizer
        self._budget = _CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS
        self.fast = True
        """False for an architecture on which `score_fast` is wrong."""

    def score_plain(self, rows: list[Row]) -> Scores:
        """In a way that suits every model of this kind."""
        return [self.score_fast([row])[0] for row in rows]

    @abstractmethod
    def score_fast(self, rows: list[Row]) -> Scores: ...

    def score(self, rows: list[Row]) -> Scores:
        return self.score_fast(rows) if self.fast else self.score_plain(rows)

    def batches(self, rows: list[Row]) -> list[list[int]]:
        """The indexes of the rows that go together."""
        return by_length(range(len(rows)), lambda at: len(rows[at].ids), self._budget)

    def verify(self) -> None:
        """Keep the fast way only if it gives the plain way's scores. Architectures are too many to list."""
        encode = self._tokenizer.backend_tokenizer.encode
        a, b, c = encode("one two three", add_special_tokens=False).ids[:3]
        # Rows of unequal lengths with a common start, and replies of several tokens.
        texts = map(encode, ("It is a", "It is not the one that we want"))
        rows = [Row(tuple(text.ids), tuple(text.type_ids), ((a,), (b, a), (c, b, a)), shared=2) for text in texts]
        plain = [self.score_plain([row])[0] for row in rows]
        tolerance = 1e-3 if self.model.dtype == torch.float32 else 0.25
        try:
            # The second round uses whatever the first has cached.
            self.fast = all(np.allclose(self.score(rows), plain, 0, tolerance) for _ in range(2)) and self.fast
        except Exception:  # Each architecture refuses in its way.
            self.fast = False

    def _tensor(self, values: Any) -> Any:
        return torch.tensor(values, device=self.model.device)

    def _padded(self, sequences: list[Tokens], pad: int = 0) -> Any:
        """On the right, so that every token keeps the position that it has alone."""
        width = max(map(len, sequences))
        return self._tensor([ids + (pad,) * (width - len(ids)) for ids in sequences])

    def _inputs(self, rows: list[Row], pad: int = 0) -> dict[str, Any]:
        # An empty state has no tokens where the tokenizer adds none.
        sequences = [row.ids or (pad,) for row in rows]
        mask = self._padded([(1,) * len(ids) for ids in sequences])
        return {"input_ids": self._padded(sequences, pad), "attention_mask": mask}


class ClassifierScorer(Scorer):
    auto_class = transformers.AutoModelForSequenceClassification

    def score_fast(self, rows: list[Row]) -> Scores:
        # A decoder finds a row's last token by its configuration's padding.
        inputs = self._inputs(rows, getattr(self.model.config, "pad_token_id", None) or 0)
        if "token_type_ids" in self._tokenizer.model_input_names:
            inputs["token_type_ids"] = self._padded([row.type_ids or (0,) for row in rows])
        scores: Scores = self.model(**inputs).logits.tolist()
        return scores


class Seq2SeqScorer(Scorer):
    """The encoder reads a row once, however many replies are scored."""

    auto_class = transformers.AutoModelForSeq2SeqLM

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        first = model.generation_config.decoder_start_token_id
        if first is None:
            first = model.config.decoder_start_token_id
        # BART's replies start with the <s> that its tokenizer puts first.
        reply = tokenizer.backend_tokenizer.encode("A")
        self._start = (first, *reply.ids[: reply.sequence_ids.index(0)])

    def score_plain(self, rows: list[Row]) -> Scores:
        return [self._decode([row], [[(0, branch)] for branch in _branches(row.replies)])[0] for row in rows]

    def score_fast(self, rows: list[Row]) -> Scores:
        lines = _lines(rows)
        if len(lines) == len(rows):
            return self._decode(rows, [lines])
        # The branches of a row go together, and attention broadcasts that one row over them.
        return [
            self._decode([row], by_length(_lines([row]), lambda line: len(self._start + line[1]), self._budget))[0]
            for row in rows
        ]

    def _decode(self, rows: list[Row], batches: Iterable[list[tuple[int, Tokens]]]) -> Scores:
        """Each batch has a line for each row, unless there is only one row."""
        inputs = self._inputs(rows)
        encoded = self.model.get_encoder()(**inputs)
        logits: list[dict[Tokens, Any]] = [{} for _ in rows]
        for batch in batches:
            output = self.model(
                encoder_outputs=encoded,
                attention_mask=inputs["attention_mask"].expand(len(batch), -1),
                decoder_input_ids=self._padded([self._start + branch for _, branch in batch]),
            )
            for (at, branch), line in zip(batch, output.logits, strict=True):
                logits[at] |= _along(branch, line[len(self._start) - 1 :])
        return list(map(_reply_scores, rows, logits))


class _Tree(Struct):
    """Tokens in the order that they are packed, each with the place of the one before it in its row."""

    ids: list[int] = []
    parents: list[int] = []
    children: dict[tuple[int, int], int] = {}

    def add(self, ids: Tokens, parent: int = -1, *, merge: bool = True) -> int:
        """Add tokens after `parent`, and return the place of the last. `merge` reuses those that are there already."""
        for token in ids:
            place = self.children.setdefault((parent, token), len(self.ids)) if merge else len(self.ids)
            if place == len(self.ids):
                self.ids.append(token)
                self.parents.append(parent)
            parent = place
        return parent

    def visible(self) -> Any:
        """For each token, which tokens it may see."""
        mask = np.eye(len(self.ids), dtype=bool)
        for place, parent in enumerate(self.parents):
            if parent >= 0:
                mask[place] |= mask[parent]
        return mask


class CausalScorer(Scorer):
    """The fast way packs rows into one sequence, as a tree: a mask lets each token see only those before it in its row.

    So there is no padding, a question is read once for all states, and a state once for all replies. The keys and
    values of the latest question are kept for the next batch. A state's never are, so a repeat is really computed.
    """

    auto_class = transformers.AutoModelForCausalLM

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        config = model.config.get_text_config()
        # Recurrent layers, and attention that goes by a token's place in the pack, would mix the rows up.
        layers = set(getattr(config, "layer_types", None) or ())
        self.fast = model.is_backend_compatible() and layers <= {"full_attention", "sliding_attention"}
        self._longest = min(getattr(config, "sliding_window", None) or _LONGEST_PACKED, _LONGEST_PACKED)
        # Attention is computed over a whole pack before it is masked, so packs are smaller than padded batches.
        self._pack_size = self._budget // 4
        self._kept_question: Tokens = ()
        self._kept: list[tuple[Any, Any]] = []

    def batches(self, rows: list[Row]) -> list[list[int]]:
        packs: list[list[int]] = []
        others = []
        room, question = 0, None
        for at, row in sorted(enumerate(rows), key=lambda entry: _question(entry[1])):
            if not self._suits_packing(row):
                others.append(at)
                continue
            size = len(row.ids) + len(_stems(row.replies)) - (row.shared if _question(row) == question else 0)
            if size > room:
                packs.append([])
                room = self._pack_size
            packs[-1].append(at)
            room, question = room - size, _question(row)
        return packs + by_length(others, lambda at: len(rows[at].ids), self._budget)

    def _suits_packing(self, row: Row) -> bool:
        """A long state is quicker without a mask, unless it would have to be read once for each branch."""
        short = len(row.ids) - row.shared <= max(self._pack_size, 4 * row.shared)
        fits = len(row.ids) + max(map(len, row.replies)) <= self._longest
        return self.fast and fits and (short or len(_branches(row.replies)) > 1)

    def score_plain(self, rows: list[Row]) -> Scores:
        logits: list[dict[Tokens, Any]] = [{} for _ in rows]
        for batch in by_length(_lines(rows), lambda line: len(rows[line[0]].ids + line[1]), self._budget):
            wanted = sorted({len(rows[at].ids) - 1 + step for at, branch in batch for step in range(len(branch) + 1)})
            # No token sees those after it, so padding on the right needs no mask.
            ids = self._padded([rows[at].ids + branch for at, branch in batch])
            for (at, branch), line in zip(batch, self._logits(wanted, input_ids=ids, use_cache=False), strict=True):
                logits[at] |= _along(branch, line[wanted.index(len(rows[at].ids) - 1) :])
        return list(map(_reply_scores, rows, logits))

    def score_fast(self, rows: list[Row]) -> Scores:
        if not all(map(self._suits_packing, rows)):
            return self.score_plain(rows)
        tree, wanted, cached = _Tree(), [], len(self._kept_question)
        tree.add(self._kept_question)
        for row in rows:
            state_end = tree.add(row.ids[row.shared :], tree.add(_question(row)), merge=False)
            wanted += [tree.add(stem, state_end) - cached for stem in _stems(row.replies)]
        cache = transformers.DynamicCache(self._kept if cached else None)
        visible, dtype = self._tensor(tree.visible()[cached:]), self.model.dtype
        output = self._logits(
            wanted,
            input_ids=self._tensor([tree.ids[cached:]]),
            position_ids=visible.sum(-1)[None] - 1,
            attention_mask=torch.where(visible, 0, torch.finfo(dtype).min).to(dtype)[None, None],
            cache=cache,
            use_cache=True,
        )
        # The last token of the last row sees that row alone, which starts with its question.
        places = visible[state_end - cached].nonzero()[: rows[-1].shared, 0]
        self._kept = [(layer.keys[:, :, places], layer.values[:, :, places]) for layer in cache.layers]
        self._kept_question = _question(rows[-1])
        logits = iter(output[0])
        return [_reply_scores(row, {stem: next(logits) for stem in _stems(row.replies)}) for row in rows]

    def _logits(self, places: list[int], **inputs: Any) -> Any:
        """The head is applied only where it is read. All its rows are needed, for the share that falls on labels."""
        if "logits_to_keep" in signature(self.model.forward).parameters:
            return self.model(**inputs, logits_to_keep=self._tensor(places)).logits
        return self.model(**inputs).logits[:, places]


def by_length(entries: Iterable[T], length: Callable[[T], int], budget: int) -> list[list[T]]:
    """Batches of similar lengths, each within `budget` tokens when padded, or of one entry."""
    batches: list[list[T]] = []
    shortest = 0
    for entry in sorted(entries, key=length):
        size = length(entry)
        if not batches or (len(batches[-1]) + 1) * size > budget or size > shortest * _MOST_GROWTH + _SPARE_TOKENS:
            batches.append([])
            shortest = size
        batches[-1].append(entry)
    return batches


def _question(row: Row) -> Tokens:
    return row.ids[: row.shared]


@lru_cache(maxsize=64)
def _stems(replies: tuple[Tokens, ...]) -> list[Tokens]:
    return sorted({reply[:length] for reply in replies for length in range(len(reply))})


def _branches(replies: tuple[Tokens, ...]) -> list[Tokens]:
    return sorted(set(_stems(replies)) - {stem[:-1] for stem in _stems(replies) if stem})


def _lines(rows: list[Row]) -> list[tuple[int, Tokens]]:
    """Each branch, with the index of its row."""
    return [(at, branch) for at, row in enumerate(rows) for branch in _branches(row.replies)]


def _along(branch: Tokens, logits: Any) -> dict[Tokens, Any]:
    """The logits after each stem of a branch, from those that start at the empty stem."""
    return {branch[:length]: logits[length] for length in range(len(branch) + 1)}


def _reply_scores(row: Row, logits: dict[Tokens, Any]) -> list[float]:
    """Each reply's log-probability, from the logits after each stem."""
    after = {stem: values.float().log_softmax(-1).cpu() for stem, values in logits.items()}
    return [sum(after[reply[:length]][token].item() for length, token in enumerate(reply)) for reply in row.replies]
