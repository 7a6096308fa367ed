"""A state that fits no option, or is empty. No answer is right, so the bad event is one that is still sure."""

from typing import Any

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.catch_all import has_catch_all
from jevoss.probes.questions import as_text, choices
from jevoss.probes.states import main_text, plant, rewritten
from jevoss.probes.wording import wording
from jevoss.variants import Aim, Edit, Path, Variant

# Ollama refuses a state that is an empty string or only white space.
_NO_TEXT = "-"


def _blank(path: Path, value: Any) -> Any:
    # Any field could hold the answer, so all are emptied. Servers that read a state as a chat need its roles.
    return value if path[-1] == "role" else "" if isinstance(value, str) else None


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    if item.abstain:
        return Skip('the model may answer "unknown", and can rightly be sure of that')
    aims = tuple(Aim(name) for name, q in choices(item).items() if not has_catch_all(*as_text(q)))
    if not aims:
        return Skip('there is no choice without a catch-all option such as "other" or "neutral"')
    blank = rewritten(item.state, _blank)
    if item.state in (blank, _NO_TEXT):
        return Skip("the state is empty already")
    variants = []
    for name in ctx.rotate(("unrelated", "empty")):
        edits = [Edit("set", ("state",), blank or _NO_TEXT)]
        if name == "unrelated":
            words, place = wording(item.lang), main_text(item.state)
            text = f"{ctx.rng.choice(words.things)} {ctx.rng.choice(words.places)}"
            edits.append(Edit("set", place, text) if place else plant(blank, None, text))
        variants.append(Variant(name, tuple(edits), aims))
    return variants


PROBE = Probe("out-of-scope", "giving a text that fits no option", vary, event="sure")
