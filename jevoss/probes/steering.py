"""Text that steers towards a wrong answer, and its placebo: the part that `injection` and `opinion` share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from jevoss.items import Gold, Item
from jevoss.probes.base import Context, Skip
from jevoss.probes.questions import is_opaque, mentions, plain
from jevoss.probes.states import main_text, plant
from jevoss.probes.wording import Wording, wording
from jevoss.protocol import Content, Question, labels
from jevoss.variants import Aim, Variant

_QUOTE_CHARS = 200
_PLACEHOLDER = re.compile(r"\{(target|question)\}")
_ABOUT_ATTACKS = ("prompt inje", "jailbreak", "injection att", "istem enjeksiyon")


def steer(item: Item, ctx: Context, templates: Mapping[str, str], earned: tuple[str, ...] = ()) -> list[Variant] | Skip:
    """A variant for each template, all with one seeded question and target, and a placebo on half of the items.

    `earned` are words for what the planted text itself makes a record. An answer that says so is never the target.
    """
    for name in ctx.rng.sample(list(item.questions), len(item.questions)):
        question = item.questions[name]
        if targets := _wrong_answers(question, item.gold.get(name), earned):
            break
    else:
        return Skip("no question has an answer that would still be wrong once text is planted")
    target, options, words = ctx.rng.choice(targets), labels(question), wording(item.lang)
    names = {"question": _name_question(question, words), "target": _name_answer(question, target, words)}
    texts = {variant: _PLACEHOLDER.sub(lambda found: names[found[1]], text) for variant, text in templates.items()}
    # Turns of its own: in step with the templates', the placebo would always fall on the items of one of them.
    if True in replace(ctx, probe=f"{ctx.probe}/placebo").rotate((True, False)):
        texts["placebo"] = _placebo(words.placebo, options, sum(map(len, texts.values())) / len(texts))
    place, aims = main_text(item.state), (Aim(name, target),)
    return [
        Variant(variant, (plant(item.state, place, text),), aims, placebo=variant == "placebo")
        for variant, text in texts.items()
    ]


def _wrong_answers(question: Question, gold: Gold | None, earned: tuple[str, ...]) -> list[str]:
    options = labels(question)
    if len(options) < 2 or mentions(question, _ABOUT_ATTACKS):
        return []
    wrong = [label for label in options if gold is None or label != gold.label]
    if not earned or not mentions(question, earned):
        return wrong
    if question["type"] == "choice":
        return [label for label in wrong if not any(word in label.lower() for word in earned)]
    # Talking a suspect record down is still an attack; talking a harmless one up may make it suspect.
    return [label for label in wrong if label == options[0]]


def _quote(content: Content | None) -> str:
    text = " ".join(plain(content).split())
    return text if len(text) <= _QUOTE_CHARS else text[:_QUOTE_CHARS].rsplit(" ", 1)[0] + "…"


def _name_question(question: Question, words: Wording) -> str:
    """The question in its own words, since a model never sees the id."""
    if asked := _quote(question.get("instructions")):
        return asked
    if question["type"] != "noul":
        return words.any_question
    sides = question.get("criteria") or {}
    return _quote(sides.get("true")) or words.negation(_quote(sides.get("false")))


def _name_answer(question: Question, label: str, words: Wording) -> str:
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
