"""A language model gets the chat backends' prompt. An option's chance is that of a reply that starts with its label."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from jevoss.backends.chat import logprobs, prompt
from jevoss.backends.transformers.rows import Task, Tokens
from jevoss.backends.transformers.tokenizing import Text, Tokenizer
from jevoss.errors import InputError, brief
from jevoss.protocol import Answer, NoAnswer, Request

_PLACEHOLDER = "JEVOSS-PROMPT"


class Frame(NamedTuple):
    """What a model needs around the prompt."""

    opening: str = ""
    system: str = f"{prompt.SYSTEM}\n\n"
    closing: str = ""
    space: str = ""
    """What comes between the closing and a reply."""


def frame_for(tokenizer: Any, causal: bool) -> Frame:
    """The model's chat template, with thinking off. transformers renders it in Jinja's sandbox."""
    if not tokenizer.chat_template:
        return Frame(closing="\nAnswer:", space=" ") if causal else Frame()
    problem: object = "it leaves out the user's message"
    user = {"role": "user", "content": _PLACEHOLDER}
    # Some templates refuse a system message, or drop it.
    for messages in ([{"role": "system", "content": prompt.SYSTEM}, user], [user]):
        try:
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except Exception as error:  # A template can raise anything.
            problem = error
            continue
        if all(message["content"] in text for message in messages):
            opening, _, closing = text.partition(_PLACEHOLDER)
            return Frame(opening, "" if len(messages) > 1 else Frame().system, closing)
    raise ValueError(f"its chat template cannot be used: {problem}")


class _Replies(NamedTuple):
    tokens: tuple[Tokens, ...]
    shares: tuple[tuple[tuple[int, int], ...], ...]
    """For each label, the replies whose chance is added (1) or taken away (-1)."""


class GenerativeReader:
    def __init__(self, tokenizer: Tokenizer, frame: Frame, causal: bool) -> None:
        self._tokenizer, self._frame, self._causal = tokenizer, frame, causal
        self._replies = lru_cache(maxsize=64)(self._replies_for)
        self._plain = lru_cache(maxsize=4096)(tokenizer.plain)

    def task(self, request: Request) -> Task:
        labels, frame = logprobs.tokens_for(request), self._frame
        replies, built = self._replies(tuple(labels.values())), prompt.build(request, labels)
        state, end, ask = built.state.removeprefix(prompt.STATE_START).partition(prompt.STATE_END)
        before = frame.system + built._replace(state=prompt.STATE_START).text()
        reserve = max(map(len, replies.tokens)) - 1 if self._causal else 0
        row = self._tokenizer.row(Text(frame.opening, before, state, end + ask, frame.closing), reserve=reserve)
        return Task([row._replace(replies=replies.tokens)], partial(_read, request, replies))

    def _replies_for(self, labels: tuple[str, ...]) -> _Replies:
        usual = [self._plain(self._frame.space + label) for label in labels]
        for at, tokens in enumerate(usual):
            if not tokens or usual.index(tokens) < at:
                other = f'"{brief(labels[usual.index(tokens)])}"' if tokens else "no reply"
                raise InputError(
                    f'The model\'s tokenizer cannot tell the reply "{brief(labels[at])}" from {other}. Rename that '
                    f"option. With {logprobs.TOP} options or fewer, they get letters."
                )
        owners = {tokens: at for at, tokens in enumerate(self._shortened(usual))}
        for at, label in enumerate(labels if len(labels) <= logprobs.TOP else ()):
            # `A`, ` A` and `a` are different tokens for the same answer.
            for form in (space + case for case in (label, label.lower(), label.upper()) for space in ("", " ")):
                if len(tokens := self._plain(form)) == 1 and self._tokenizer.decode(tokens).strip() == form.strip():
                    owners.setdefault(tokens, at)
        shares: list[list[tuple[int, int]]] = [[] for _ in labels]
        for index, (tokens, owner) in enumerate(owners.items()):
            shares[owner].append((index, 1))
            # A reply that starts with "card" counts for that option only if it does not go on as "card_lost".
            starts = (tokens[:length] for length in range(len(tokens) - 1, 0, -1))
            if shorter := next((start for start in starts if start in owners), None):
                shares[owners[shorter]].append((index, -1))
        return _Replies(tuple(owners), tuple(map(tuple, shares)))

    def _shortened(self, replies: list[Tokens]) -> list[Tokens]:
        """Each reply up to the token that tells it from all others, so that a long name is at no disadvantage."""
        starts = [[tokens[:length] for length in range(1, len(tokens))] + [tokens] for tokens in replies]
        counts = Counter(start for each in starts for start in each)

        def tells(start: Tokens) -> bool:
            return counts[start] == 1 and any(map(str.isalnum, self._tokenizer.decode(start)))

        return [next(filter(tells, each), each[-1]) for each in starts]


def _read(request: Request, replies: _Replies, scores: Sequence[Sequence[float]]) -> Answer | NoAnswer:
    (logs,) = scores
    top = max(logs)
    chances = [max(math.fsum(sign * math.exp(logs[at] - top) for at, sign in share), 0) for share in replies.shares]
    return logprobs.from_chances(request, chances, math.fsum(chances) * math.exp(top))
