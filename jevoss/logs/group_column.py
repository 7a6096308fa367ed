"""Finding the column of a log that names its customers. Calls of one customer are alike, and so not independent."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from jevoss.logs.entries import Entries
from jevoss.logs.layout import REPLY_PARTS, Layout, usual_names
from jevoss.settings import Settings
from jevoss.suites.tables.cells import column_key, is_blank
from jevoss.suites.tables.paths import leaves

# The widest kind of group comes first, since a session lies within a customer.
_KINDS = ("customer", "account", "user", "session", "conversation")
_NAMES = [kind + ending for kind in _KINDS for ending in ("id", "number", "no", "")]
# A column with fewer values names something else, such as a plan or the owner of the log.
_FEWEST_VALUES = 10
_ENTRIES_READ = 300


def with_usual_group(logs: Sequence[Any], settings: Settings) -> Settings:
    """Unless a group is given, group by a column such as `customer` or `user.id` that every log has."""
    if settings.group or not logs:
        return settings
    first, *others = (_candidates(log, settings) for log in logs)
    shared = [path for path in first if all(path in other for other in others)]
    return settings.updated(group=shared[0]) if shared else settings


def _candidates(log: Any, settings: Settings) -> list[str]:
    """Paths, with the widest kind of group first."""
    # A pipe or a generator can be read only once.
    if isinstance(log, Iterator) or (isinstance(log, str | os.PathLike) and not os.path.isfile(log)):  # noqa: PTH113
        return []
    values = defaultdict[str, set[str]](set)
    for _, entry in islice(Entries(log, settings, Layout(settings).header_names), _ENTRIES_READ):
        for column, cell in entry.items():
            for path, value in leaves(column, cell, 1):
                if not (isinstance(value, dict | list) or is_blank(value)):
                    values[path].add(str(value))
    # An answer or a label may have such a name too, and groups made of it would hide its drift.
    answers = [*usual_names(*REPLY_PARTS, "label"), *settings.explicit("response", "answer", "label").values()]
    taken = tuple(f"{column_key(name)}." for name in answers)
    free = [path for path in values if not f"{column_key(path)}.".startswith(taken)]
    return [path for name in _NAMES for path in free if name in _endings(path) and len(values[path]) >= _FEWEST_VALUES]


def _endings(path: str) -> list[str]:
    steps = path.split(".")
    return [column_key("".join(steps[-count:])) for count in (1, 2)]
