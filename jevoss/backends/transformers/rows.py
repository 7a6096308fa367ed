"""What passes between readers and scorers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from jevoss.protocol import Answer, NoAnswer, Request

Tokens = tuple[int, ...]


class Row(NamedTuple):
    """One input to a model. Its scores are the log-probability of each of `replies`, or a classifier's logits."""

    ids: Tokens
    replies: tuple[Tokens, ...] = ()
    shared: int = 0
    """How many of the first tokens are the same for every state."""
    type_ids: Tokens = ()
    cut: bool = False


class Task(NamedTuple):
    """One question about one state."""

    rows: list[Row]
    read: Callable[[Sequence[Sequence[float]]], Answer | NoAnswer]
    """From the scores of each row."""


class Reader(Protocol):
    def task(self, request: Request) -> Task:
        """For a request of one question. Raises `InputError` if the model cannot be asked it about any state."""
