"""From a suite as the user names it to a checked sample of its items."""

from pathlib import Path

from msgspec.structs import replace

from jevoss.items import About, Source, Suite
from jevoss.suites.catalog import builtin_manifests
from jevoss.suites.ids import Ids
from jevoss.suites.itemfile import ItemReader
from jevoss.suites.notes import Notes
from jevoss.suites.sampling import sample
from jevoss.suites.text import read_lines


def load_suite(source: Source, *, limit: int | None = None, seed: int = 0) -> Suite:
    """Check a whole items file and return a seeded sample of it."""
    builtin = builtin_manifests().get(source.name)
    path = builtin.with_suffix(".jsonl") if builtin else Path(source.name)
    notes = Notes(source.name)
    ids = Ids(notes)
    while True:
        items = sample(ids.assign(ItemReader().lines(read_lines(path, source.encoding), notes)), limit, seed)
        if not ids.unsettled:
            return Suite(About(path.stem, ids.count), items, replace(source, name=str(path.resolve())))
