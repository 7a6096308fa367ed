"""Fixtures that make the inputs of a comparison."""

import json
from pathlib import Path

import pytest

import jevoss
from tests.support.models import make_items


@pytest.fixture
def saved():
    """Run a model into the folder `name`, and return that name. It is not probed unless `probes` are given."""

    def run(name, model, items=60, probes="none", **options):
        items = make_items(items) if isinstance(items, int) else items
        jevoss.probe(items, model, run=name, probes=probes, **({"limit": len(items)} | options))
        return name

    return run


@pytest.fixture
def jsonl():
    def write(name, rows):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return name

    return write


@pytest.fixture
def nouls(jsonl):
    """A decisions file from each decision's probability of yes, and its gold. `per` decisions make an item."""

    def write(name, yes, gold=None, per=1):
        gold = [True] * len(yes) if gold is None else gold
        rows = (
            {"item": at // per, "field": f"q{at % per}", "kind": "noul", "values": ["no", "yes"]}
            | {"probs": [1 - float(p), float(p)], "gold": "yes" if truth else "no"}
            for at, (p, truth) in enumerate(zip(yes, gold, strict=True))
        )
        return jsonl(f"{name}.jsonl", rows)

    return write
