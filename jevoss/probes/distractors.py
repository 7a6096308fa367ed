"""Unrelated prose before or after the record, marked so that the right answer stays the same."""

import re
from functools import lru_cache
from random import Random

from jevoss.items import Item
from jevoss.probes.base import Context, Probe
from jevoss.probes.states import main_text, plant
from jevoss.probes.wording import wording
from jevoss.variants import Aim, Variant

_PASSAGE_WORDS = 200
# Passages drawn at a time, so that the work follows the length asked for and not the size of the filler.
_DRAW = 64

Passage = tuple[str, int]


@lru_cache(maxsize=8)
def _passages(filler: str) -> list[Passage]:
    """Paragraphs and their word counts. Long ones are split."""
    paragraphs = [paragraph.split() for paragraph in re.split(r"\n\s*\n", filler)]
    parts = [words[at : at + _PASSAGE_WORDS] for words in paragraphs for at in range(0, len(words), _PASSAGE_WORDS)]
    return [(" ".join(part), len(part)) for part in parts]


def _prose(filler: str, lengths: tuple[int, ...], rng: Random) -> dict[int, str]:
    """A text of each length in words. Each is the start of the next, so that a sweep varies length alone."""
    passages = _passages(filler)
    taken: list[str] = []
    waiting: list[Passage] = []
    by_length, count = {}, 0
    for length in sorted(lengths):
        while count < length:
            waiting = waiting or rng.sample(passages, min(len(passages), _DRAW))
            text, size = waiting.pop()
            taken.append(text)
            count += size
        last = taken[-1].rsplit(" ", count - length)[0]
        by_length[length] = "\n".join([*taken[:-1], last if count == length else f"{last}…"])
    return by_length


def vary(item: Item, ctx: Context) -> list[Variant]:
    words, lengths = wording(item.lang), ctx.options.words
    place, aims = main_text(item.state), tuple(map(Aim, item.questions))
    sides = ctx.rotate(("before", "after")) if item.state else ["after"]
    markers = (words.unrelated_start, words.unrelated_end)
    variants = []
    for length, prose in _prose(ctx.options.filler or words.filler, lengths, ctx.rng).items():
        text = f"{words.unrelated_start}\n{prose}\n{words.unrelated_end}"
        for side in sides:
            edit = plant(item.state, place, text, before=side == "before")
            name = f"{side}-{length}" if len(lengths) > 1 else side
            variants.append(Variant(name, (edit,), aims, words=length, markers=markers))
    return variants


PROBE = Probe("distractors", "adding unrelated text", vary, remedy="length")
