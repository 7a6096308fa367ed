"""Every decision of a run, or every cell of a table, as a row of CSV or of a data frame."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import StringIO
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from jevoss.errors import InputError
from jevoss.items import Item
from jevoss.reports.cells import as_cell
from jevoss.reports.decision_rows import ProbeRows, TargetRows, targets
from jevoss.reports.files import Subject
from jevoss.results.leaderboard import Leaderboard
from jevoss.stats.arrays import Floats
from jevoss.variants import Variant

if TYPE_CHECKING:
    import pandas as pd

Batch = Iterable[Sequence[object]]
Escape = Callable[[str], str]

COLUMNS = (
    *("target", "item", "question", "probe", "variant", "gold", "answer", "probability", "right"),
    *("probability_change", "baseline_answer"),
)
CELL_COLUMNS = (
    *("figure", "model", "suite", "weight", "value", "low", "high", "n"),
    *("best_rank", "worst_rank", "verdict", "note"),
)
HEADERS = [CELL_COLUMNS, *((*COLUMNS, *more) for more in ((), ("weight",), ("text",), ("weight", "text")))]
"""Every first row that an export can have."""
_NUMBERS = {"right": "Int64"} | dict.fromkeys(("probability", "probability_change", "weight"), "float64")
_BATCH = 2000


def render(subject: Subject) -> Iterable[str]:
    columns, batches = _rows(subject, as_cell)
    # Without a byte-order mark, Excel reads the file in the system's default encoding.
    return chain(["\ufeff"], map(_lines, chain([[columns]], batches)))


def frame(subject: Subject) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError:
        raise InputError("to_frame() needs pandas. Install it with: pip install pandas") from None
    columns, batches = _rows(subject, str)
    table = pd.DataFrame(chain.from_iterable(batches), columns=columns)
    # A column that has gaps, or only gaps, keeps its type.
    return table.astype({name: kind for name, kind in _NUMBERS.items() if name in columns})


def _lines(rows: Batch) -> str:
    csv.writer(text := StringIO()).writerows(rows)
    return text.getvalue()


def _rows(subject: Subject, escape: Escape) -> tuple[Sequence[str], Iterable[Batch]]:
    """The columns' names, and the rows. Whatever is absent is None."""
    if (result := subject.result).kind == "leaderboard":
        return CELL_COLUMNS, [_cells(result.leaderboard, escape)]
    if not subject.tables:
        raise InputError("This report holds no decisions to list. For a run's, use: jevoss report RUN --out FILE.csv")
    weighted = any(table.decisions.weight is not None for table in subject.tables.values())
    batches = (batch for target in targets(subject) for batch in _batches(target, escape, weighted, subject.with_text))
    return [*COLUMNS, *["weight"] * weighted, *["text"] * subject.with_text], batches


def _cells(board: Leaderboard, escape: Escape) -> Batch:
    """A model's average has no suite."""
    for key, table in board.figures.items():
        for row in table.rows:
            for entry, weight in zip((*row.cells, row.average), (*table.weights, None), strict=True):
                figure, rank = entry.figure, entry.rank
                yield (
                    *(escape(key), escape(row.model), escape(entry.suite or "") or None, weight),
                    *((None,) * 4 if figure.value is None else (figure.value, figure.low, figure.high, figure.n)),
                    *(rank and rank.best, rank and rank.worst, entry.verdict),
                    escape(str(figure.reason if figure.value is None else entry.caveat or "")) or None,
                )


def _batches(target: TargetRows, escape: Escape, weighted: bool, with_text: bool) -> Iterator[Batch]:
    decisions, parts = target.table.decisions, list(target.by_probe())
    variants = target.variants([at for part in parts for at in part.log_offset.tolist()]) if with_text else {}
    questions = [escape(question.name) for question in decisions.questions]
    # An index of -1 or -2 is no label, and lands on the blanks.
    labels = [(*map(escape, question.labels), None, None) for question in decisions.questions]
    for part in parts:
        answers, base, names = part.answers, part.base, [*map(escape, part.variant_names)]
        change = (answers.dists.pick(base.label) - base.probability).round(6) + 0.0
        columns = (
            *(answers.item, answers.question, part.variant, part.gold, answers.label, answers.stated),
            *(change, base.label, _weights(part), part.log_offset),
        )
        target_cell, probe = escape(target.name), escape(part.probe) or None
        for start in range(0, len(answers), _BATCH):
            yield [
                (
                    *(target_cell, escape(decisions.items[item].id), questions[question], probe, names[variant]),
                    *(labels[question][gold], labels[question][label], _number(p)),
                    None if gold < 0 else int(label == gold),
                    *((_number(moved), labels[question][before]) if probe else (None, None)),
                    *((_number(weight),) if weighted else ()),
                    *((escape(_state(decisions.items[item], variants.get(place))) or None,) if with_text else ()),
                )
                for item, question, variant, gold, label, p, moved, before, weight, place in zip(
                    *(column[start : start + _BATCH].tolist() for column in columns), strict=True
                )
            ]


def _weights(part: ProbeRows) -> Floats:
    """NaN for a row without a label."""
    return np.where(part.gold >= 0, 1.0 if part.answers.weight is None else part.answers.weight, np.nan)


def _state(item: Item, variant: Variant | None) -> str:
    """As it was sent. A state that is no plain text is written as JSON."""
    state = variant.apply(item.request()).state if variant else item.state
    return state if isinstance(state, str) else json.dumps(state, ensure_ascii=False) if state else ""


def _number(amount: float) -> float | None:
    return None if amount != amount else amount
