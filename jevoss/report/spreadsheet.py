"""Every decision of a run, or every cell of a table, as a row of CSV or of a data frame."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from types import SimpleNamespace
from typing import TYPE_CHECKING

from jevoss.errors import InputError
from jevoss.report.decisions import targets
from jevoss.report.escaping import as_cell
from jevoss.report.files import Subject

if TYPE_CHECKING:
    import pandas as pd

Rows = Iterator[Sequence[object]]

COLUMNS = (
    *("target", "item", "question", "probe", "variant", "gold", "answer", "probability", "right"),
    *("probability_change", "baseline_answer"),
)
_NUMBERS = {"right": "Int64", "probability": float, "probability_change": float, "weight": float}


def render(subject: Subject) -> Iterable[str]:
    columns, rows = _table(subject)
    # `writerow` returns what `write` does, which here is the line itself.
    line, escape = csv.writer(SimpleNamespace(write=str)).writerow, lru_cache(as_cell)
    lines = (line([escape(value) if isinstance(value, str) else value for value in row]) for row in rows)
    # Without a byte-order mark, Excel reads the file in the system's default encoding.
    return chain(["\ufeff", line(columns)], lines)


def frame(subject: Subject) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError:
        raise InputError("to_frame() needs pandas. Install it with: pip install pandas") from None
    columns, rows = _table(subject)
    # A column that has gaps, or only gaps, keeps its type.
    return pd.DataFrame(rows, columns=columns).astype({name: _NUMBERS[name] for name in columns if name in _NUMBERS})


def _table(subject: Subject) -> tuple[Sequence[str], Rows]:
    """The columns' names, and the rows. Whatever is absent is None."""
    if own_rows := subject.result.view("rows"):
        columns, rows = own_rows(subject.result)
        return columns, rows
    if not subject.tables:
        raise InputError("This report holds no decisions to list. For a run's, use: jevoss report RUN --out FILE.csv")
    weighted = any(table.decisions.weight is not None for table in subject.tables.values())
    columns = list(COLUMNS)
    if weighted:
        columns.append("weight")
    if subject.with_text:
        columns.append("text")
    return columns, _decisions(subject, weighted)


def _decisions(subject: Subject, weighted: bool) -> Rows:
    for target in targets(subject):
        variants = target.variants(target.decisions()) if subject.with_text else {}
        for each in target.decisions():
            row: list[object] = [target.name, each.item.id, each.question.name, each.probe, each.variant]
            row += (
                each.gold,
                each.answer,
                each.probability,
                None if each.gold is None else int(each.answer == each.gold),
            )
            row += (each.probability_change, each.baseline_answer) if each.probe else (None, None)
            if weighted:
                row.append(each.weight)
            if subject.with_text:
                request, variant = each.item.request(), variants.get(each.log_offset)
                state = (variant.apply(request) if variant else request).state or None
                row.append(state if isinstance(state, str | None) else json.dumps(state, ensure_ascii=False))
            yield row
