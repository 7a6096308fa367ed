"""What the scorers share: forming batches, padding them, and checking that a batch gives what plain calls give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import torch

from jevoss.backends.transformers.rows import Row, Tokens

T = TypeVar("T")
Scores = list[list[float]]

# Tokens in a batch, padding included. A CPU gains nothing from more, and loses its cache.
CPU_TOKENS = 1024
GPU_TOKENS = 8192
# A row joins a batch only while padding stays under this share of it.
_MOST_PADDING = 0.1


class Scorer(ABC):
    def __init__(self, model: Any, pad: int) -> None:
        self.model, self.pad, self.device = model, pad, model.device
        self.budget = CPU_TOKENS if self.device.type == "cpu" else GPU_TOKENS
        self.fast = True
        """False for an architecture on which `score_fast` is wrong."""

    @abstractmethod
    def score_plain(self, rows: Sequence[Row]) -> Scores:
        """In a way that suits every model of this kind."""

    @abstractmethod
    def score_fast(self, rows: Sequence[Row]) -> Scores: ...

    def score(self, rows: Sequence[Row]) -> Scores:
        with torch.inference_mode():
            return self.score_fast(rows) if self.fast else self.score_plain(rows)

    def batches(self, rows: Sequence[Row]) -> list[list[int]]:
        """The indexes of the rows that go together."""
        return list(by_length(range(len(rows)), lambda at: len(rows[at].ids), self.budget))

    def verify(self, rows: Sequence[Row]) -> None:
        """Keep the fast way only if it gives the plain way's scores. Architectures are too many to list."""
        tolerance = 1e-3 if self.model.dtype == torch.float32 else 0.25
        with torch.inference_mode():
            plain = torch.tensor([scores for row in rows for scores in self.score_plain([row])])
            try:
                # The second round uses whatever the first has cached.
                rounds = (torch.tensor(self.score_fast(rows)) for _ in range(2))
                self.fast = self.fast and all(torch.allclose(each, plain, 0, tolerance) for each in rounds)
            except Exception:  # Each architecture refuses in its way.
                self.fast = False

    def tensor(self, values: Any) -> Any:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def padded(self, sequences: Sequence[Tokens], pad: int) -> Any:
        """On the right, so that every token keeps the position that it has alone."""
        width = max(map(len, sequences))
        return self.tensor([ids + (pad,) * (width - len(ids)) for ids in sequences])

    def inputs(self, sequences: Sequence[Tokens]) -> dict[str, Any]:
        mask = self.padded([(1,) * len(ids) for ids in sequences], 0)
        return {"input_ids": self.padded(sequences, self.pad), "attention_mask": mask}


def by_length(entries: Sequence[T], length: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Batches of similar lengths, each within `budget` tokens when padded, or of one entry."""
    batch: list[T] = []
    tokens = 0
    for entry in sorted(entries, key=length):
        padded = (len(batch) + 1) * length(entry)
        if batch and (padded > budget or padded - tokens - length(entry) > max(_MOST_PADDING * padded, budget / 16)):
            yield batch
            batch, tokens = [], 0
        batch.append(entry)
        tokens += length(entry)
    if batch:
        yield batch


@lru_cache(maxsize=64)
def stems(replies: tuple[Tokens, ...]) -> list[Tokens]:
    """The starts of replies after which the next token's chances are needed, the empty one first."""
    return sorted({reply[:length] for reply in replies for length in range(len(reply))})


def branches(replies: tuple[Tokens, ...]) -> list[Tokens]:
    """The stems that no other stem continues. A model that reads these has read all."""
    continued = {stem[:-1] for stem in stems(replies) if stem}
    return [stem for stem in stems(replies) if stem not in continued]


def reply_scores(row: Row, logits: dict[Tokens, Any]) -> list[float]:
    """Each reply's log-probability, from the logits after each stem."""
    place = {stem: at for at, stem in enumerate(logits)}
    steps = [(place[reply[:length]], token) for reply in row.replies for length, token in enumerate(reply)]
    positions, tokens = map(list, zip(*steps, strict=True))
    values = iter(torch.stack(list(logits.values())).float().log_softmax(-1)[positions, tokens].tolist())
    return [sum(next(values) for _ in reply) for reply in row.replies]
