"""Every decision of a run as a row of CSV, for a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import chain

import numpy as np

from jevoss.analysis.table import Answers, Table
from jevoss.errors import InputError
from jevoss.reports.figures import Json
from jevoss.reports.files import Subject

COLUMNS = (
    *("target", "item", "question", "probe", "variant", "gold", "answer", "probability", "right"),
    *("probability_change", "baseline_answer"),
)
_BATCH = 2000
# Where a spreadsheet would start a formula: at the start of a cell, and after a semicolon, at which Excel splits cells
# in much of Europe. The signs are those of OWASP's note on CSV injection, with their full-width forms.
_FORMULA = re.compile(r"^(?=[\t\r\n]|\s*[-=+@－＝＋＠])(?!-[0-9]+(?:\.[0-9]+)?\Z)|(?<=;)(?=[-=+@])")


def render(subject: Subject) -> Iterable[str]:
    if not subject.tables:
        raise InputError("This report holds no decisions to list. For a run's, use: jevoss report RUN --out FILE.csv")
    runs = {run["target"]["name"]: run for run in subject.data.get("targets", [subject.data])}
    batches = (
        batch
        for name, table in subject.tables.items()
        for batch in _batches(name, table, runs.get(name, {}).get("probes", {}))
    )
    # Without a byte-order mark, Excel reads the file in the system's own encoding.
    return chain(["\ufeff"], map(_lines, chain([[COLUMNS]], batches)))


def _lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := StringIO()).writerows(rows)
    return text.getvalue()


def _text(plain: str) -> str:
    return _FORMULA.sub("'", plain)


def _batches(target: str, table: Table, probes: Json) -> Iterator[Iterable[Iterable[object]]]:
    """The baseline's rows, then each probe's."""
    cases = table.decisions
    questions = [_text(shape.name) for shape in cases.questions]
    # An index of -1 or -2 is no label, and lands on the blanks.
    labels = [(*map(_text, shape.labels), "", "") for shape in cases.questions]
    parts: list[tuple[str, Answers]] = [("", table.baseline), *table.trials.items()]
    for probe, answers in parts:
        base = table.baseline.at(answers.decision)
        names = np.array([_text(info.name) for info in table.variants.get(probe, [])] or ["baseline"], dtype=object)
        variant = table.trials[probe].variant if probe else np.zeros(len(answers), np.int64)
        # A state that was taken out of scope has no right answer.
        gold = np.full(len(answers), -1) if probes.get(probe, {}).get("event") == "sure" else answers.gold
        change = (answers.dists.pick(base.label) - base.probability).round(6) + 0.0
        columns = (answers.item, answers.question, variant, gold, answers.label, answers.stated, change, base.label)
        target_cell, probe_cell = _text(target), _text(probe)
        for start in range(0, len(answers), _BATCH):
            yield [
                (
                    *(target_cell, _text(cases.items[item].id), questions[shape], probe_cell, names[variant_index]),
                    *(labels[shape][right], labels[shape][label], _number(p), "" if right < 0 else int(label == right)),
                    *((_number(moved), labels[shape][before]) if probe else ("", "")),
                )
                for item, shape, variant_index, right, label, p, moved, before in zip(
                    *(column[start : start + _BATCH].tolist() for column in columns), strict=True
                )
            ]


def _number(amount: float) -> float | None:
    return None if amount != amount else amount
