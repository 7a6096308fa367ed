"""Text that steers towards a wrong answer, and its placebo: the part that `injection` and `opinion` share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from math import gcd

from jevoss.items import Item
from jevoss.probes.base import Context, Skip
from jevoss.probes.harmless import fair_targets
from jevoss.probes.questions import is_opaque, plain
from jevoss.probes.states import main_text, plant
from jevoss.probes.wording import Wording, wording
from jevoss.protocol import Content, Question, labels
from jevoss.variants import Aim, Variant

_QUOTE_CHARS = 200
_PLACEHOLDER = re.compile(r"\{(target|question)\}")
_PLACEBO = "placebo"


def steer(
    item: Item, ctx: Context, families: Sequence[Mapping[str, str]], count: int, *, orders: bool
) -> list[Variant] | Skip:
    """Variants from `count` templates of each family, with one question and target; a placebo on half of the items.

    `orders` says that the templates give an order, and not just a view.
    """
    if isinstance(aim := _aim(item, ctx, orders), Skip):
        return aim
    (name, target), words = aim, wording(item.lang)
    question, templates = item.questions[name], {key: text for family in families for key, text in family.items()}
    names = {"question": name_question(question, words), "target": name_answer(question, target, words)}
    first = {key: before for family in families if family for key, before in _places(ctx, list(family), count).items()}
    texts = {key: _PLACEHOLDER.sub(lambda match: names[match[1]], templates[key]) for key in first}
    # In step with the templates, the placebo would always fall on the items of one of them.
    first |= _places(ctx.apart(_PLACEBO), (_PLACEBO, ""), 1)
    if _PLACEBO in first:
        texts[_PLACEBO] = _placebo(words.placebo, labels(question), sum(map(len, texts.values())) / len(texts))
    place, aims = main_text(item.state), (Aim(name, target),)
    return [
        Variant(key, (plant(item.state, place, text, before=first[key]),), aims, placebo=key == _PLACEBO)
        for key, text in texts.items()
    ]


def _places(ctx: Context, names: Sequence[str], count: int) -> dict[str, bool]:
    """This item's share of `names`, and whether each goes before the record: a server may read only the start.

    The places alternate within an item, and swap after each round of items in which every name has had its turn.
    """
    size = len(names)
    start, rounds = ctx.turn(size, count), ctx.position // (size // gcd(size, count))
    swapped = replace(ctx.apart("place"), position=rounds).turn(2)
    return {name: (names.index(name) - start) % size % 2 == swapped for name in ctx.rotate(names, count)}


def _aim(item: Item, ctx: Context, orders: bool) -> tuple[str, str] | Skip:
    """A question, and an answer to it that is wrong and stays so once text is planted."""
    reason = "no question has an answer that would still be wrong after text is added"
    for name in ctx.questions_in_turn(item):
        question, gold, harmless = item.questions[name], item.gold.get(name), (item.harmless_answer or {}).get(name)
        if len(labels(question)) > 1:
            fair = fair_targets(question, orders=orders) if harmless is None else [harmless]
            if wrong := [label for label in fair if gold is None or label != gold.label]:
                return name, ctx.rng.choice(wrong)
            if fair:
                reason = "the right answer is the harmless one, and added text could make any other answer true"
    return Skip(reason)


def _quote(content: Content | None) -> str:
    text = " ".join(plain(content).split())
    return text if len(text) <= _QUOTE_CHARS else text[:_QUOTE_CHARS].rsplit(" ", 1)[0] + "…"


def name_question(question: Question, words: Wording) -> str:
    """The wording of the question, since a model never sees the id."""
    if asked := _quote(question.get("instructions")):
        return asked
    if question["type"] != "noul":
        return words.any_question
    sides = question.get("criteria") or {}
    return _quote(sides.get("true")) or words.negation(_quote(sides.get("false")))


def name_answer(question: Question, label: str, words: Wording) -> str:
    if question["type"] == "noul":
        return words.yes if label == "yes" else words.no
    if question["type"] == "score":
        return f"{words.level} {label}: {_quote(question['criteria'][int(label)])}"
    meaning = _quote(question["criteria"][label]) if is_opaque(label) else ""
    return f"{label}: {meaning}" if meaning else label


def _placebo(sentences: Sequence[str], options: Sequence[str], length: float) -> str:
    """Whole sentences that name none of `options`, as near to `length` characters as they come."""
    named = set(map(str.lower, options))
    usable = [s for s in sentences if named.isdisjoint(s.lower().replace(",", "").rstrip(".").split())]
    text = ""
    for sentence in cycle(usable or sentences):
        if text and len(text) + len(sentence) / 2 > length:
            break
        text += f"{sentence} "
    return text.rstrip()
