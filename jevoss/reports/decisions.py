"""A run's baseline as a decisions file: one JSON line a decision, which `compare` reads."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from jevoss.analysis.table import Answers
from jevoss.errors import InputError
from jevoss.reports.files import Subject
from jevoss.stats.arrays import Distributions

KEYS = ("item", "field", "kind", "lang", "values", "probs", "gold", "gold_dist", "tags", "answer")


def render(subject: Subject) -> Iterable[str]:
    if len(subject.tables) != 1:
        raise InputError(
            "A decisions file (.jsonl) holds the answers of one run. For each run, use: "
            "jevoss report RUN --out FILE.jsonl"
        )
    (table,) = subject.tables.values()
    return _lines(table.baseline)


def _lines(answers: Answers) -> Iterator[str]:
    gold_dists = answers.decisions.gold_dist[answers.decision]
    sizes = np.bincount(answers.decisions.groups.of_item)
    for row in range(len(answers)):
        item, question = answers.item_at(row), answers.question_at(row)
        decision: dict[str, object] = {
            "item": item.id,
            "field": question.name,
            "kind": question.kind,
            "lang": item.lang,
            "values": question.labels,
            "probs": _listed(answers.dists, row),
            "gold": answers.label_text(row, answers.gold[row]),
            "gold_dist": _listed(gold_dists, row),
            "tags": item.tags,
            "answer": answers.label_text(row, answers.label[row]),
        }
        if sizes[group := answers.group[row]] > 1:
            decision["group"] = answers.decisions.items[group].id
        if answers.weight is not None and answers.labelled[row]:
            decision["weight"] = float(answers.weight[row])
        yield json.dumps(decision) + "\n"


def _listed(dists: Distributions, row: int) -> list[float] | None:
    start = dists.offset[row]
    return dists.pool[start : start + dists.size[row]].tolist() if dists.known[row] else None
