"""Requests with trailing whitespace, which no cache of identical requests can answer."""

from collections.abc import Iterable, Iterator

from jevoss.backends.calls import Slot
from jevoss.probes.states import uncached
from jevoss.runs.plan import Job
from jevoss.runs.stage import Context
from jevoss.variants import CONTROL, REPEAT, Aim, Variant

WHITESPACE = "whitespace"


def spaced(context: Context, position: int, key: str, variant: Variant | None, spaces: int) -> Job:
    """The baseline or a variant once more, with trailing whitespace so that no cache can answer."""
    item = context.item_at(position)
    variant = variant or Variant(WHITESPACE, (), tuple(map(Aim, item.questions)), placebo=True)
    variant = uncached(variant, item.request(), spaces)
    return Job(Slot(position, f"{key}/{variant.name}"), variant.apply(item.request()), variant)


def controls(context: Context, positions: Iterable[int]) -> Iterator[Job]:
    jobs = (spaced(context, position, f"{CONTROL}:{REPEAT}", None, 1) for position in positions)
    return (job for job in jobs if job.variant and job.variant.edits)
