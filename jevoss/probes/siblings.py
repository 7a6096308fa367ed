"""One question asked alone, or with the other questions in another order. Its answer should not depend on them."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import mentions
from jevoss.variants import Aim, Edit, Variant

_ABOUT_SIBLINGS = (
    *("previous question", "previous answer", "question above", "other question", "next question"),
    *("vorherige frage", "vorherigen frage", "vorige frage", "vorigen frage", "önceki soru"),
)


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    names = list(item.questions)
    if len(names) < 2:
        return Skip("there is only one question in a request")
    alone = (name for name in ctx.questions_in_turn(item) if not mentions(item.questions[name], _ABOUT_SIBLINGS))
    if (name := next(alone, None)) is None:
        return Skip("each question refers to another one")
    return [
        Variant(variant, (Edit("order", ("questions",), kept),), (Aim(name),), advice=advice)
        for variant, kept, advice in (
            ("alone", [name], "Ask each question in a separate request"),
            ("reversed", names[::-1], "Put the questions in the reverse order"),
        )
    ]


PROBE = Probe(
    "siblings",
    "removing or reordering the other questions",
    vary,
    version=2,
    remedy="form",
    original="questions together, in their order",
)
