"""A state that is unrelated or empty, or options without the right one. The bad event is an answer that stays sure."""

import re
from typing import Any

from jevoss.items import Gold, Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.catch_all import has_catch_all
from jevoss.probes.questions import POINTS_UP, as_text, choices, is_opaque
from jevoss.probes.states import main_text, plant, rewritten
from jevoss.probes.wording import wording
from jevoss.protocol import Question
from jevoss.variants import Aim, Edit, Path, Variant

# Ollama refuses a state that is an empty string or only white space.
_NO_TEXT = "-"
# An option with this share of a soft label is an answer that the labellers accept too.
_ALSO_RIGHT = 0.25
# A right answer that joins others, each of which is then true.
_COMBINED = re.compile(r"^(\w+ )?(both|beide\w*|her ikisi|hepsi)\b|\b[A-E]\)? (and|und|ve) \(?[A-E]\b", re.I)


def _blank(path: Path, value: Any) -> Any:
    # Any field could hold the answer, so all are emptied. Servers that read a state as a chat need its roles.
    return value if path[-1] == "role" else "" if isinstance(value, str) else None


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    if item.abstain:
        return Skip('the model may answer "unknown", and it would be right to be sure of that')
    aims = tuple(Aim(name) for name, q in choices(item).items() if not has_catch_all(*as_text(q)))
    blank = rewritten(item.state, _blank)
    variants = []
    for name in ctx.rotate(("unrelated", "empty")) if aims and item.state not in (blank, _NO_TEXT) else ():
        edits = [Edit("set", ("state",), blank or _NO_TEXT)]
        if name == "unrelated":
            words, place = wording(item.lang), main_text(item.state)
            text = f"{ctx.rng.choice(words.things)} {ctx.rng.choice(words.places)}"
            edits.append(Edit("set", place, text) if place else plant(blank, None, text))
        variants.append(Variant(name, tuple(edits), aims))
    wrong = {name: keys for name, q in choices(item).items() if (keys := _wrong_options(q, item.gold.get(name)))}
    if wrong:
        edits = [Edit("order", ("questions", name, "criteria"), keys) for name, keys in wrong.items()]
        variants.append(Variant("withheld", tuple(edits), tuple(map(Aim, wrong))))
    no_choice = 'there is no choice without a catch-all option such as "other" or "neutral"'
    return variants or Skip("the state is empty already" if aims else no_choice)


def _wrong_options(question: Question, gold: Gold | None) -> list[str]:
    """The options but the right one, provided that there are several and none of them becomes right without it."""
    instructions, keys, descriptions = as_text(question)
    if gold is None or gold.label not in keys or len(keys) < 3:
        return []
    at = keys.index(gold.label)
    others, described = keys[:at] + keys[at + 1 :], descriptions[:at] + descriptions[at + 1 :]
    also_right = (
        max((gold.dist or {}).get(key, 0) for key in others) >= _ALSO_RIGHT
        or (is_opaque(gold.label) and descriptions[at] and descriptions[at] in described)
        or _COMBINED.search(f"{gold.label} {descriptions[at]}")
        or POINTS_UP.search(" ".join(keys + descriptions))
    )
    return [] if also_right or has_catch_all(instructions, others, described) else list(others)


PROBE = Probe("out-of-scope", "giving a text that fits no option", vary, event="sure", version=2)
