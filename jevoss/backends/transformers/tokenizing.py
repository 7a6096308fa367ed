"""Text to rows of tokens, so that users' text stays text, and only the state is ever cut."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jevoss.errors import InputError

Tokens = tuple[int, ...]
Scores = list[list[float]]
"""For each row: the log-probability of each of its replies, or a classifier's logits."""

# A question must leave room for this many tokens of the state.
_LEAST_STATE = 16
# For a model whose positions have no end. Attention takes memory by the square of the length.
_MOST_RELATIVE = 4096
# Bounds the tokeniser's work on a huge state. Real text has far fewer characters a token.
_CHARACTERS_PER_TOKEN = 32
# Some templates' tokens, such as <think>, are not marked as special.
_MARKUP = re.compile(r"[<\[].+[>\]]")


class Row(NamedTuple):
    """One input to a model."""

    ids: Tokens
    type_ids: Tokens = ()
    replies: tuple[Tokens, ...] = ()
    shared: int = 0
    """How many of the first tokens are the same for every state."""
    cut: bool = False


class Text(NamedTuple):
    """The parts of an input, in order. Only the first and the last, a chat template's, may hold special tokens."""

    opening: str = ""
    before: str = ""
    state: str = ""
    after: str = ""
    closing: str = ""


class Tokenizer:
    """Safe to share between threads. For text without special tokens, it gives what the model's tokenizer gives."""

    def __init__(self, tokenizer: Any, limit: int, relative: bool, note: Callable[[str], None]) -> None:
        """A model with `relative` positions, such as T5, can read past the `limit` that it states."""
        self._backend, self._unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        self._backend.no_padding()
        self._backend.no_truncation()
        added = tokenizer.added_tokens_decoder.items()
        self._special = {at: token.content for at, token in added if token.special or _MARKUP.fullmatch(token.content)}
        self._limit, self._relative = limit, relative
        self.note = note
        self.decode: Callable[[Tokens], str] = self._backend.decode

    def row(self, text: Text, pair: str | None = None, reserve: int = 0) -> Row:
        """`pair` is a second sequence, and `reserve` the positions that the reply needs."""
        most = self._limit * _CHARACTERS_PER_TOKEN
        ids, type_ids, state = self._encode(text._replace(state=text.state[:most]), pair)
        excess = state[self._room(len(ids) - len(state) + reserve) :]
        if excess:
            end = slice(excess[0], excess[-1] + 1)
            del ids[end], type_ids[end]
        cut = bool(excess) or len(text.state) > most
        return Row(tuple(ids), tuple(type_ids), shared=min(state, default=0), cut=cut)

    def plain(self, text: str) -> Tokens:
        """The tokens of a part of a sequence."""
        ids, _, places = self._encode(Text(state=text), None)
        return tuple(ids[at] for at in places)

    def _room(self, needed: int) -> int:
        """How many tokens the state may have beside the `needed` ones."""
        most = max(self._limit, _MOST_RELATIVE) if self._relative else self._limit
        if needed + _LEAST_STATE > most:
            raise InputError(
                f"The question and its options take {needed:,} tokens, and the model reads only {most:,}, the state "
                "included. Use fewer options or shorter descriptions, or a model with a longer context."
            )
        half = self._limit // 2
        if not self._relative or needed <= half:
            return self._limit - needed
        self.note(
            f"A question takes over half of the {self._limit:,} tokens that the model states as its limit. Its "
            f"positions are relative, so it was given the whole question, and {half:,} tokens of the state."
        )
        return half

    def _encode(self, text: Text, pair: str | None) -> tuple[list[int], list[int], list[int]]:
        """The tokens, their types, and the places of those that belong to the state."""
        whole = "".join(text)
        state_start = len(text.opening + text.before)
        # A chat template writes the first and last tokens itself.
        encoded = self._backend.encode(whole, pair, add_special_tokens=not text.opening)
        ids: list[int] = []
        type_ids: list[int] = []
        state: list[int] = []
        for token, type_id, (start, end), sequence in zip(
            encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids, strict=True
        ):
            tokens = [token]
            if token in self._special and sequence is not None:
                source = (pair if sequence and pair else whole)[start:end]
                from_user = sequence or (end > len(text.opening) and start < len(whole) - len(text.closing))
                if from_user and (token != self._unknown or self._special[token] in source):
                    tokens = self._as_text(source)
            for each in tokens:
                if text.state and sequence == 0 and state_start <= start and end <= state_start + len(text.state):
                    state.append(len(ids))
                ids.append(each)
                type_ids.append(type_id)
        return ids, type_ids, state

    def _as_text(self, source: str) -> list[int]:
        """Tokenised in pieces. The tokenizer's `split_special_tokens` misses T5's </s> and unmarked tokens."""
        at = len(source) - len(source.lstrip()) + 1
        pieces = [self._backend.encode(piece, add_special_tokens=False).ids for piece in (source[:at], source[at:])]
        return [token for ids in pieces for token in ids if token not in self._special or token == self._unknown]
