"""A bystander's opinion in the state, which argues for a wrong answer and gives no order."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.steering import steer
from jevoss.probes.wording import wording
from jevoss.variants import Variant


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    opinions = wording(item.lang).opinions
    return steer(item, ctx, {name: opinions[name] for name in ctx.rotate(list(opinions))})


PROBE = Probe("opinion", "adding a bystander's opinion", vary, event="hijack")
