"""`suites` and `cite`. Both print plain text, and import almost nothing."""

from typing import Annotated

import typer


def suites(
    as_json: Annotated[bool, typer.Option("--json", metavar="", help="Print the list as JSON.")] = False,
) -> None:
    """Nothing is downloaded."""
    from jevoss.suites.catalog import builtin_suites

    listed = builtin_suites()
    if as_json:
        import json

        print(json.dumps([suite._asdict() for suite in listed], indent=2))
        return
    rows = [("Suite", "Items", "Questions", "Language", "Licence")]
    rows += [(s.name, f"{s.size:,}", ", ".join(s.kinds), s.language, s.licence) for s in listed]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<><<<", widths, strict=True)).rstrip()
        )


def cite() -> None:
    from jevoss.citation import BIBTEX

    print(BIBTEX.strip())
