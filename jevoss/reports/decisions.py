"""A run's baseline as a decisions file: one JSON line a decision, which `compare` reads."""

import json
from collections.abc import Iterable, Iterator

from jevoss.analysis.arrays import Dists
from jevoss.analysis.table import Answers
from jevoss.errors import InputError
from jevoss.reports.files import Subject


def render(subject: Subject) -> Iterable[str]:
    if len(subject.tables) != 1:
        raise InputError(
            "A decisions file (.jsonl) holds the answers of one run. For each run, use: "
            "jevoss report RUN --out FILE.jsonl"
        )
    (table,) = subject.tables.values()
    return _lines(table.baseline)


def _lines(answers: Answers) -> Iterator[str]:
    cases = answers.cases
    gold_dists = cases.gold_dist[answers.case]
    for row in range(len(answers)):
        item, shape = cases.items[answers.item[row]], cases.shapes[answers.shape[row]]
        decision = {
            "item": item.id,
            "field": shape.name,
            "kind": shape.kind,
            "lang": item.lang,
            "values": shape.labels,
            "probs": _listed(answers.dists, row),
            "gold": answers.name(row, answers.gold[row]),
            "gold_dist": _listed(gold_dists, row),
            "tags": item.tags,
            "answer": answers.name(row, answers.label[row]),
        }
        yield json.dumps(decision) + "\n"


def _listed(dists: Dists, row: int) -> list[float] | None:
    start = dists.offset[row]
    return dists.pool[start : start + dists.size[row]].tolist() if dists.known[row] else None
