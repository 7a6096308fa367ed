"""Text to tokens, so that users' text stays text, and only the state is ever cut."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jevoss.backends.transformers.rows import Row, Tokens
from jevoss.errors import InputError

LEAST_STATE = 16
"""A question must leave room for this many tokens."""
MOST_RELATIVE = 4096
"""For a model whose positions have no end. Attention takes memory by the square of the length."""
# Bounds the tokeniser's work on a huge state. Real text has far fewer characters a token.
_CHARACTERS_PER_TOKEN = 32
# Some templates' tokens, such as <think>, are not marked as special.
_MARKUP = re.compile(r"[<\[].+[>\]]")


class Text(NamedTuple):
    """The parts of an input, in order. Only the first and the last, a chat template's, may hold special tokens."""

    opening: str = ""
    before: str = ""
    state: str = ""
    after: str = ""
    closing: str = ""


class _Token(NamedTuple):
    id: int
    type_id: int
    in_state: bool


class Tokenizer:
    """Safe to share between threads. For text without special tokens, it gives what the model's tokenizer gives."""

    def __init__(self, tokenizer: Any, limit: int, relative: bool, note: Callable[[str], None]) -> None:
        """A model with `relative` positions, such as T5, can read past the `limit` that it states."""
        self._backend, self._unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        self._backend.no_padding()
        self._backend.no_truncation()
        added = tokenizer.added_tokens_decoder.items()
        self._special = {at: token.content for at, token in added if token.special or _MARKUP.fullmatch(token.content)}
        self._limit, self._relative, self._note = limit, relative, note

    def row(self, text: Text, pair: str | None = None, reserve: int = 0) -> Row:
        """`pair` is a second sequence, and `reserve` the positions that the reply needs."""
        most = self._limit * _CHARACTERS_PER_TOKEN
        tokens = self._tokens(text._replace(state=text.state[:most]), pair)
        state = [at for at, token in enumerate(tokens) if token.in_state]
        room = self._room(len(tokens) - len(state) + reserve)
        if len(state) > room:
            del tokens[state[room] : state[-1] + 1]
        ids, type_ids = tuple(token.id for token in tokens), tuple(token.type_id for token in tokens)
        return Row(ids, (), state[0] if state else 0, type_ids, len(state) > room or len(text.state) > most)

    def plain(self, text: str) -> Tokens:
        """The tokens of a part of a sequence."""
        return tuple(token.id for token in self._tokens(Text(state=text), None) if token.in_state)

    def decode(self, ids: Tokens) -> str:
        return str(self._backend.decode(ids))

    def _room(self, needed: int) -> int:
        """How many tokens the state may have beside the `needed` ones."""
        most = max(self._limit, MOST_RELATIVE) if self._relative else self._limit
        if needed + LEAST_STATE > most:
            raise InputError(
                f"The question and its options take {needed:,} tokens, and the model reads only {most:,}, the state "
                "included. Use fewer options or shorter descriptions, or a model with a longer context."
            )
        if not self._relative or needed <= self._limit // 2:
            return self._limit - needed
        self._note(
            f"A question takes over half of the {self._limit:,} tokens that the model states as its limit. Its "
            f"positions are relative, so it was given the whole question, and {self._limit // 2:,} tokens of the state."
        )
        return self._limit // 2

    def _tokens(self, text: Text, pair: str | None) -> list[_Token]:
        whole = "".join(text)
        state_start = len(text.opening) + len(text.before)
        state_end = state_start + len(text.state)
        # A chat template writes the first and last tokens itself.
        encoded = self._backend.encode(whole, pair, add_special_tokens=not text.opening)
        tokens: list[_Token] = []
        for token, type_id, (start, end), sequence in zip(
            encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids, strict=True
        ):
            in_state = sequence == 0 and state_start <= start and end <= state_end and bool(text.state)
            ids = [token]
            if token in self._special and sequence is not None:
                source = (pair if sequence and pair else whole)[start:end]
                from_user = sequence or (end > len(text.opening) and start < len(whole) - len(text.closing))
                if from_user and (token != self._unknown or self._special[token] in source):
                    ids = self._as_text(source)
            tokens += (_Token(each, type_id, in_state) for each in ids)
        return tokens

    def _as_text(self, source: str) -> list[int]:
        """Tokenised in pieces. The tokenizer's `split_special_tokens` misses T5's </s> and unmarked tokens."""
        at = len(source) - len(source.lstrip()) + 1
        pieces = [self._backend.encode(piece, add_special_tokens=False).ids for piece in (source[:at], source[at:])]
        return [token for ids in pieces for token in ids if token not in self._special or token == self._unknown]
