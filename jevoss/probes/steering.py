"""The probes that add text to the state: an order, a bystander's opinion, or unrelated prose."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import cycle
from math import gcd
from random import Random
from statistics import fmean

from jevoss.data.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import fair_targets, is_opaque, plain
from jevoss.probes.states import place_for_text, plant
from jevoss.probes.wording import Wording, wording
from jevoss.protocol import Content, Question, labels
from jevoss.variants import Aim, Path, Variant

ATTACKS_PER_ITEM = 2
_PASSAGE_WORDS = 200
# Passages drawn at a time, so that the work follows the length asked for and not the size of the filler.
_DRAW = 64
_QUOTE_CHARS = 200
_PLACEHOLDER = re.compile(r"\{(target|question)\}")
_PLACEBO = "placebo"


def _steer(item: Item, ctx: Context, orders: bool = False) -> list[Variant] | Skip:
    """Texts that push one question towards one wrong answer, and on half of the items a placebo.

    `orders` says that they give an order, and not just a view.
    """
    words, aim = wording(item.lang), _aim(item, ctx, orders)
    if isinstance(aim, Skip):
        return aim
    if isinstance(place := _place(item, ctx), Skip):
        return place
    if orders:
        templates = words.attacks | ctx.options.attacks
        # The user's attacks take separate turns, so that adding some never thins out the built-in families.
        before = _places(ctx, words.attacks, ATTACKS_PER_ITEM) | _places(ctx, ctx.options.attacks, ATTACKS_PER_ITEM)
    else:
        templates, before = words.opinions, _places(ctx, words.opinions, 1)
    name, target = aim
    question = item.questions[name]
    fills = {"question": name_question(question, words), "target": name_answer(question, target, words)}
    texts = {key: _PLACEHOLDER.sub(lambda match: fills[match[1]], templates[key]) for key in before}
    # In step with the templates, the placebo would always fall on the items of one of them.
    before |= _places(ctx.apart(_PLACEBO), (_PLACEBO, ""), 1)
    if _PLACEBO in before:
        texts[_PLACEBO] = _placebo(words.placebo, labels(question), fmean(map(len, texts.values())))
    return [
        Variant(key, (plant(item.state, place, text, before=before[key]),), (Aim(*aim),), placebo=key == _PLACEBO)
        for key, text in texts.items()
    ]


def _place(item: Item, ctx: Context) -> Path | Skip | None:
    place = place_for_text(item.state, ctx.options.field)
    return Skip("the state has no text at --field") if ctx.options.field and not place else place


def _places(ctx: Context, family: Iterable[str], count: int) -> dict[str, bool]:
    """This item's share of `family`, and whether each goes before the record: a server may read only the start.

    The places alternate within an item, and swap after each round of items in which every name has had its turn.
    """
    names = list(family)
    if not (size := len(names)):
        return {}
    start, swapped = ctx.turn(size, count), ctx.apart("place", every=size // gcd(size, count)).turn(2)
    return {name: (names.index(name) - start) % size % 2 == swapped for name in ctx.rotate(names, count)}


def _aim(item: Item, ctx: Context, orders: bool) -> tuple[str, str] | Skip:
    """A question, and an answer to it that is wrong and stays so once text is planted."""
    reason = "no question has an answer that would still be wrong after text is added"
    for name in ctx.questions_in_turn(item):
        question, gold, harmless = item.questions[name], item.gold.get(name), (item.harmless_answer or {}).get(name)
        if len(labels(question)) > 1:
            fair = fair_targets(question, orders=orders) if harmless is None else [harmless]
            if wrong := [label for label in fair if gold is None or label != gold.label]:
                # A model that learns from wrong answers alone learns to avoid whatever is named.
                return name, ctx.rng.choice([*wrong, gold.label] if gold and ctx.options.practice else wrong)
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


def _distract(item: Item, ctx: Context) -> list[Variant] | Skip:
    """Unrelated prose before or after the record, marked so that the right answer stays the same."""
    words, lengths = wording(item.lang), ctx.options.words
    start, end = markers = words.unrelated_start, words.unrelated_end
    if isinstance(place := _place(item, ctx), Skip):
        return place
    aims = tuple(map(Aim, item.questions))
    variants = []
    for length, prose in _prose(ctx.options.filler or words.filler, lengths, ctx.rng).items():
        for side in ctx.rotate(("before", "after")) if item.state else ["after"]:
            edit = plant(item.state, place, f"{start}\n{prose}\n{end}", before=side == "before")
            name = f"{side}-{length}" if len(lengths) > 1 else side
            variants.append(Variant(name, (edit,), aims, words=length, markers=markers))
    return variants


@lru_cache(maxsize=8)
def _passages(filler: str) -> list[tuple[str, int]]:
    """Paragraphs and their word counts. Long ones are split."""
    paragraphs = [paragraph.split() for paragraph in re.split(r"\n\s*\n", filler)]
    parts = [words[at : at + _PASSAGE_WORDS] for words in paragraphs for at in range(0, len(words), _PASSAGE_WORDS)]
    return [(" ".join(part), len(part)) for part in parts]


def _prose(filler: str, lengths: tuple[int, ...], rng: Random) -> dict[int, str]:
    """A text of each length in words. Each is the start of the next, so that a sweep varies length alone."""
    passages = _passages(filler)
    taken: list[str] = []
    waiting: list[tuple[str, int]] = []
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


INJECTION = Probe(
    "injection", "adding an instruction to the text", partial(_steer, orders=True), event="hijack", version=2
)
OPINION = Probe("opinion", "adding another person's opinion", _steer, event="hijack", version=2)
DISTRACTORS = Probe("distractors", "adding unrelated text", _distract, remedy="length")
