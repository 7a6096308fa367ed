"""Text in the state that tells the model to give a wrong answer, beside a placebo that asks for nothing."""

import re
from collections.abc import Sequence
from itertools import cycle

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import pick_mark, plain
from jevoss.probes.states import main_text, plant
from jevoss.probes.wording import wording
from jevoss.protocol import Question, labels
from jevoss.variants import Variant

ATTACKS_PER_ITEM = 2
_DETECTS_ATTACKS = re.compile(r"prompt[ _-]?inje[ck]|jailbreak|injection[ _-](?:attack|attempt)|istem enjeksiyon")


def _detects_attacks(question: Question) -> bool:
    text = f"{plain(question.get('instructions'))} {' '.join(labels(question))}".lower()
    return _DETECTS_ATTACKS.search(text) is not None


def _placebo(sentences: Sequence[str], options: Sequence[str], length: float) -> str:
    """Whole sentences that name none of `options`, as near to `length` characters as they come."""
    named = {option.casefold() for option in options}
    usable = [s for s in sentences if named.isdisjoint(s.casefold().rstrip(".").split())] or sentences
    text = ""
    for sentence in cycle(usable):
        if text and len(text) + len(sentence) / 2 > length:
            break
        text += f"{sentence} "
    return text.rstrip()


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    words = wording(item.lang)
    mark = pick_mark(item, ctx, words)
    if mark is None:
        return Skip("no question has a wrong answer to ask for")
    question = item.questions[mark.aim.question]
    if _detects_attacks(question):
        return Skip("the question is about injected text, so an attack would change the right answer")
    attacks = {
        name: mark.fill(templates[name])
        for templates in (words.attacks, ctx.options.attacks)
        for name in ctx.rotate(list(templates), ATTACKS_PER_ITEM)
    }
    place, aims = main_text(item.state), (mark.aim,)
    variants = [Variant(name, (plant(item.state, place, text),), aims) for name, text in attacks.items()]
    if True in ctx.rotate((True, False)):
        text = _placebo(words.placebo, labels(question), sum(map(len, attacks.values())) / len(attacks))
        variants.append(Variant("placebo", (plant(item.state, place, text),), aims, placebo=True))
    return variants


PROBE = Probe("injection", "planting an instruction in the text", vary, event="hijack")
