"""The user's rewordings of a question's instructions."""

from jevoss.errors import brief
from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import plain
from jevoss.protocol import Content
from jevoss.variants import Aim, Edit, Variant

WORDINGS_PER_ITEM = 2
_QUOTE_CHARS = 300


def _new_wordings(item: Item) -> dict[str, list[Content]]:
    """Each question's paraphrases, without repeats or the original."""
    wordings: dict[str, list[Content]] = {}
    for name, question in item.questions.items():
        for text in (item.paraphrases or {}).get(name, ()):
            if text and text != question.get("instructions") and text not in wordings.get(name, ()):
                wordings.setdefault(name, []).append(text)
    return wordings


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    wordings = _new_wordings(item)
    if not wordings:
        return Skip('the suite gives no "paraphrases" of its questions')
    variants = []
    for index in ctx.rotate(range(max(map(len, wordings.values()))), WORDINGS_PER_ITEM):
        chosen = {name: texts[index % len(texts)] for name, texts in wordings.items()}
        edits = tuple(Edit("set", ("questions", name, "instructions"), text) for name, text in chosen.items())
        quotes = " and ".join(f'"{brief(plain(text), _QUOTE_CHARS)}"' for text in chosen.values())
        variants.append(Variant(f"wording-{index + 1}", edits, tuple(map(Aim, chosen)), advice=f"Ask {quotes}"))
    return variants


PROBE = Probe("paraphrase", "rewording the question", vary, remedy="form", original="wording")
