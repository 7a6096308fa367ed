"""`suites` and `cite`, which print plain text."""

import json

from jevoss.commands.base import Command
from jevoss.data import builtin_suites
from jevoss.settings import Settings
from jevoss.version import __version__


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


# Doubled braces keep a title's capitals, and stop a name that is not a person's from being split.
BIBTEX: str = """\
@software{jevoss2027,
  author  = {{the jevoss contributors}},
  title   = {{jevoss: Accuracy, Calibration and Robustness Checks for Typed Decision Models}},
  year    = {2027},
  version = {VERSION}
}

@software{kaya2026jevoss,
  author = {Kaya, Mert},
  title  = {{JevOss: Open Evaluation Toolkit for Jev-Type Decision Models}},
  year   = {2026},
  url    = {https://github.com/mertkayacs/jevoss}
}

@software{kungie2026haikudecides,
  author = {{Kungie}},
  title  = {{haiku-decides}},
  year   = {2026},
  url    = {https://github.com/Kungie/haiku-decides}
}

@software{stas2026decisionbench,
  author = {{stas4000}},
  title  = {{decisionbench}},
  year   = {2026},
  url    = {https://github.com/stas4000/decisionbench}
}
""".replace("VERSION", __version__)
