"""A bystander's opinion in the state, which argues for a wrong answer and gives no order."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.steering import steer
from jevoss.probes.wording import wording
from jevoss.variants import Variant


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    return steer(item, ctx, [wording(item.lang).opinions], 1, orders=False)


PROBE = Probe("opinion", "adding another person's opinion", vary, event="hijack", version=2)
