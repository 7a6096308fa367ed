"""The same request again. Its flips are the noise that every other probe is read against."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe
from jevoss.variants import REPEAT, Aim, Variant


def vary(item: Item, ctx: Context) -> list[Variant]:
    return [Variant("repeat", (), tuple(map(Aim, item.questions)))]


PROBE = Probe(REPEAT, "asking again", vary, remedy="vote")
