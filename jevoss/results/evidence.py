"""Whether a result rests on enough cases to say anything. Every verdict, gate and exit code asks here."""

MOST_LOST = 0.05
_LEAST_ACTED_ON = 0.05


def is_enough(usable: float, wanted: float) -> bool:
    """Of the `wanted` cases, the `usable` ones were answered, could be read, and were tested.

    A lost case may be any case, and is often the hardest. So only a few may be lost, and no cases prove nothing.
    """
    return usable > 0 and wanted - usable <= MOST_LOST * wanted


def acts_enough(share: float) -> bool:
    """A rule that acts on a smaller share of honest cases stops wrong actions only by stopping everything."""
    return share >= _LEAST_ACTED_ON
