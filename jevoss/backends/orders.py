"""Balanced option orders, which depend on the options alone and never on the order that they came in."""

from collections.abc import Iterable, Iterator
from itertools import islice, permutations


def balanced_orders(options: Iterable[str], most: int) -> list[tuple[str, ...]]:
    """At most `most` different orders.

    They come in whole rounds of rotations, in which every option takes every place once: a part of a round
    would hand the lean that shuffling removes to a few options. When `most` is less than one round, the
    rotations are evenly spaced, so no option is first twice or last twice.
    """
    base = tuple(sorted(options))
    size = len(base)
    if most < size:
        return [_rotated(base, turn * size // most) for turn in range(most)]
    return [_rotated(ring, turn) for ring in islice(_rings(base), most // size) for turn in range(size)]


def _rotated(ring: tuple[str, ...], turn: int) -> tuple[str, ...]:
    return ring[turn:] + ring[:turn]


def _rings(base: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Every circular order once, each followed by its mirror, which evens out who comes before whom."""
    if len(base) < 3:
        yield base
        return
    for rest in permutations(base[1:]):
        if rest[0] < rest[-1]:
            yield (base[0], *rest)
            yield (base[0], *reversed(rest))
