"""Columns that name a row's customer. Rows of one customer are alike, so they are not independent."""

from contextlib import suppress
from itertools import islice

from jevoss.errors import InputError
from jevoss.suites.tables.cells import column_key, is_blank
from jevoss.suites.tables.table import Table

# The widest kind of group comes first, since a session lies within a customer.
_OWNERS = ("customer", "account", "user", "session", "conversation")
_NAMES = [owner + ending for owner in _OWNERS for ending in ("id", "number", "no", "")]
# A column with fewer values names something else, such as a plan or the owner of the log.
FEWEST_OWNERS = 10
_ROWS_READ = 20_000
# Fewer repeats widen no interval enough to show.
_LEAST_REPEATS = 0.05


def owner_rank(path: str) -> int | None:
    """For a column such as `Customer Number` or `user.id`; lower for a wider group. None for any other."""
    steps = path.split(".")
    endings = {column_key("".join(steps[-count:])) for count in (1, 2)}
    return min(map(_NAMES.index, endings.intersection(_NAMES)), default=None)


def repeated_owners(table: Table, used: set[str]) -> str | None:
    """Such a column whose values repeat, outside the keys that are `used`."""
    ranks = {name: rank for name in table.columns if (rank := owner_rank(name)) is not None}
    for name in sorted(ranks, key=ranks.__getitem__):
        if (key := column_key(name)) in used:
            continue
        # Columns that nothing else reads may be faulty.
        with suppress(InputError):
            cells = (row.get(key) for _, row in islice(table.read({key}), _ROWS_READ))
            values = [str(cell) for cell in cells if not (isinstance(cell, dict | list) or is_blank(cell))]
            if FEWEST_OWNERS <= len(set(values)) <= (1 - _LEAST_REPEATS) * len(values):
                return name
    return None
