"""Probabilities from the first token of a chat reply: each option gets a different token."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jevoss.backends.chat import prompt
from jevoss.protocol import Answer, NoAnswer, Request, answer_from

TOP = len(prompt.LETTERS)


def tokens_for(request: Request) -> dict[str, str]:
    """The token that stands for each label. Where there are too few letters, each label stands for itself."""
    options = prompt.options_of(request)
    if prompt.only_question(request)["type"] == "noul":
        return {label: label.title() for label in options}
    # Level numbers and exam letters stand for themselves: `A. "C"` would only confuse.
    simple = {label.casefold() for label in options if len(label) == 1 and label.isascii() and label.isalnum()}
    lettered = len(simple) < len(options) <= TOP
    return dict(zip(options, prompt.LETTERS if lettered else options, strict=False))


def read(listed: Iterable[tuple[str, float | None]], request: Request) -> Answer | NoAnswer:
    """The distribution over the options, from the likeliest first tokens and their log-probabilities."""
    tokens = tokens_for(request)
    by_token = dict.fromkeys((token.casefold() for token in tokens.values()), 0.0)
    chances = [(token, math.exp(min(logprob, 0))) for token, logprob in listed if logprob is not None]
    for token, chance in chances:
        # `A`, ` A`, `a` and `A.` are different tokens for the same answer.
        if (key := token.strip().strip("\"'*().:").casefold()) in by_token:
            by_token[key] += chance
    mass = math.fsum(by_token.values())
    if not mass:
        return NoAnswer("none of the model's most likely first tokens is one of the options")
    # An option that is not listed is unlikely, not impossible: it gets half of the most that it could have had.
    unlisted = sum(not chance for chance in by_token.values())
    left = max(1 - math.fsum(chance for _, chance in chances), 0)
    guess = min(min(chance for _, chance in chances), left / max(unlisted, 1)) / 2
    return from_chances(request, [chance or guess for chance in by_token.values()], mass)


def from_chances(request: Request, chances: Sequence[float], mass: float) -> Answer:
    """The answer, from each label's chance and from how much of the model's probability fell on any label."""
    answer = answer_from(prompt.only_question(request), prompt.options_of(request), chances)
    return replace(answer, label_mass=min(mass, 1.0))
