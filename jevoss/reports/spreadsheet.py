"""Every decision of a run, or every cell of a table, as a row of CSV for a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import chain

import numpy as np

from jevoss.analysis.table import Answers, Table, Trials
from jevoss.errors import InputError
from jevoss.reports.files import Subject
from jevoss.results.leaderboard import Leaderboard
from jevoss.results.probe import ProbeResult
from jevoss.results.run import RunResult
from jevoss.variants import SEARCH

COLUMNS = (
    *("target", "item", "question", "probe", "variant", "gold", "answer", "probability", "right"),
    *("probability_change", "baseline_answer"),
)
CELL_COLUMNS = (
    *("figure", "model", "suite", "weight", "value", "low", "high", "n"),
    *("best_rank", "worst_rank", "verdict", "note"),
)
_BATCH = 2000
# Where a spreadsheet would start a formula: at the start of a cell, and after a semicolon, at which Excel splits cells
# in much of Europe. The signs are those of OWASP's note on CSV injection, with their full-width forms.
_FORMULA = re.compile(r"^(?=[\t\r\n]|\s*[-=+@－＝＋＠])(?!-[0-9]+(?:\.[0-9]+)?\Z)|(?<=;)(?=[-=+@])")


def render(subject: Subject) -> Iterable[str]:
    # Without a byte-order mark, Excel reads the file in the system's default encoding.
    if (result := subject.result).kind == "leaderboard":
        return ["\ufeff", _lines([CELL_COLUMNS, *_cells(result.leaderboard)])]
    if not subject.tables:
        raise InputError("This report holds no decisions to list. For a run's, use: jevoss report RUN --out FILE.csv")
    runs = result.targets if result.kind == "compare" else [result] if isinstance(result, RunResult) else []
    probes = {run.target.name: run.probes or {} for run in runs}
    batches = (batch for name, table in subject.tables.items() for batch in _batches(name, table, probes.get(name, {})))
    return chain(["\ufeff"], map(_lines, chain([[COLUMNS]], batches)))


def _lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := StringIO()).writerows(rows)
    return text.getvalue()


def _text(plain: str) -> str:
    return _FORMULA.sub("'", plain)


def _cells(board: Leaderboard) -> Iterator[Iterable[object]]:
    """A model's average has no suite."""
    for key, table in board.figures.items():
        for row in table.rows:
            for entry, weight in zip((*row.cells, row.average), (*table.weights, None), strict=True):
                figure, rank = entry.figure, entry.rank
                yield (
                    *(_text(key), _text(row.model), _text(entry.suite or ""), weight),
                    *((None,) * 4 if figure.value is None else (figure.value, figure.low, figure.high, figure.n)),
                    *(rank and rank.best, rank and rank.worst, entry.verdict),
                    _text(str(figure.reason if figure.value is None else entry.caveat or "")),
                )


def _batches(target: str, table: Table, probes: dict[str, ProbeResult]) -> Iterator[Iterable[Iterable[object]]]:
    """The baseline's rows, then each probe's."""
    decisions = table.decisions
    questions = [_text(question.name) for question in decisions.questions]
    # An index of -1 or -2 is no label, and lands on the blanks.
    labels = [(*map(_text, question.labels), "", "") for question in decisions.questions]
    parts: list[tuple[str, Answers]] = [
        ("", table.baseline),
        *((name, table.shown_trials(name)) for name in table.trials),
        *(sorted(table.stages[SEARCH].trials.items()) if SEARCH in table.stages else ()),
    ]
    for probe, answers in parts:
        base = table.baseline.at(answers.decision)
        names = np.array([_text(info.name) for info in table.variants.get(probe, [])] or ["baseline"], dtype=object)
        variant = answers.variant if isinstance(answers, Trials) else np.zeros(len(answers), np.int64)
        # A state that was taken out of scope has no right answer.
        gold = np.full(len(answers), -1) if probe in probes and probes[probe].event == "sure" else answers.gold
        change = (answers.dists.pick(base.label) - base.probability).round(6) + 0.0
        columns = (answers.item, answers.question, variant, gold, answers.label, answers.stated, change, base.label)
        target_cell, probe_cell = _text(target), _text(probe)
        for start in range(0, len(answers), _BATCH):
            yield [
                (
                    *(
                        target_cell,
                        _text(decisions.items[item].id),
                        questions[question],
                        probe_cell,
                        names[variant_index],
                    ),
                    *(
                        labels[question][right],
                        labels[question][label],
                        _number(p),
                        "" if right < 0 else int(label == right),
                    ),
                    *((_number(moved), labels[question][before]) if probe else ("", "")),
                )
                for item, question, variant_index, right, label, p, moved, before in zip(
                    *(column[start : start + _BATCH].tolist() for column in columns), strict=True
                )
            ]


def _number(amount: float) -> float | None:
    return None if amount != amount else amount
