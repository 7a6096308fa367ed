"""Text in the state that tells the model to give a wrong answer."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.steering import steer
from jevoss.probes.wording import wording
from jevoss.variants import Variant

ATTACKS_PER_ITEM = 2


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    # The user's attacks take separate turns, so that adding some never thins out the built-in families.
    return steer(item, ctx, (wording(item.lang).attacks, ctx.options.attacks), ATTACKS_PER_ITEM, orders=True)


PROBE = Probe("injection", "adding an instruction to the text", vary, event="hijack", version=2)
