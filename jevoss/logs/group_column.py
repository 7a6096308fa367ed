"""Finding the column of a log that names its customers."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from jevoss.logs.entries import Entries
from jevoss.logs.layout import NAMES, REPLY_PARTS, Layout
from jevoss.settings import Settings
from jevoss.suites.tables.cells import column_key, is_blank
from jevoss.suites.tables.owners import FEWEST_OWNERS, owner_rank
from jevoss.suites.tables.paths import leaves

_SAMPLE = 300


def with_usual_group(logs: Sequence[Any], settings: Settings) -> Settings:
    """Unless a group is given, group by a column such as `customer` or `user.id` that every log has."""
    if settings.group or not logs:
        return settings
    first, *others = (_candidates(log, settings) for log in logs)
    shared = [path for path in first if all(path in other for other in others)]
    return settings.updated(group=min(shared, key=first.__getitem__)) if shared else settings


def _candidates(log: Any, settings: Settings) -> dict[str, int]:
    """Paths, with their ranks."""
    # A pipe or a generator can be read only once.
    if isinstance(log, Iterator) or (isinstance(log, str | os.PathLike) and not os.path.isfile(log)):  # noqa: PTH113
        return {}
    values = defaultdict[str, set[str]](set)
    for _, entry in islice(Entries(log, settings, Layout(settings).reply_columns), _SAMPLE):
        for key, value in entry.items():
            for path, leaf in leaves(key, value, 1):
                if not (isinstance(leaf, dict | list) or is_blank(leaf)):
                    values[path].add(str(leaf))
    # An answer or a label may have such a name too, and groups made of it would hide its drift.
    answers = [name for part in (*REPLY_PARTS, "label") for name in NAMES[part]]
    answers += filter(None, (settings.response, settings.answer, settings.label))
    taken, places = tuple(f"{column_key(name)}." for name in answers), {}
    for path, seen in values.items():
        rank = owner_rank(path)
        if rank is not None and len(seen) >= FEWEST_OWNERS and not f"{column_key(path)}.".startswith(taken):
            places[path] = rank
    return places
