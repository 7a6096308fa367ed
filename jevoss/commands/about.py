"""`suites` and `cite`, which print plain text."""

import json

from jevoss.citation import BIBTEX
from jevoss.commands.base import Command
from jevoss.settings import Settings
from jevoss.suites.catalog import builtin_suites


def list_suites(settings: Settings) -> None:
    suites = builtin_suites()
    if settings.json:
        print(json.dumps([suite._asdict() for suite in suites], indent=2))
        return
    rows = [("Suite", "Items", "Questions", "Language", "Licence")]
    rows += [(s.name, f"{s.size:,}", ", ".join(s.kinds), s.language, s.licence) for s in suites]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<><<<", widths, strict=True))
        print("  ".join(cells).rstrip())


SUITES = Command[Settings](
    list_suites,
    note="Nothing is downloaded.",
    takes=("json",),
)
CITE = Command[Settings](lambda _: print(BIBTEX.strip()))
