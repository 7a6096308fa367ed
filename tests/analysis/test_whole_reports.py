import json
import random
from pathlib import Path

import pytest

import jevoss
from jevoss.runs.log import CALLS
from tests.support.models import CHOICE, Model, first_option, item_number, make_items

KINDS = ("choice", "noul", "score")


def probed(items, decide, **options):
    async def model(request):
        return decide(request)

    return jevoss.probe(items, model, **options)


def test_the_order_in_which_calls_returned_shows_nowhere():
    model, errors = Model(0.8, 0.05, {"injection": 0.5}), [KeyError, IndexError, TypeError, ValueError, OverflowError]

    def flaky(request):
        if (number := item_number(request)) < len(errors) and request["state"] == items[number]["state"]:
            raise errors[number]
        return model(request)

    items = make_items(40, KINDS)
    run = probed(items, flaky, probes="injection")["run"]
    expected, log = jevoss.load_run(run).data, Path(run, CALLS)
    lines = log.read_bytes().splitlines(keepends=True)
    for seed in range(3):
        random.Random(seed).shuffle(lines)
        log.write_bytes(b"".join(lines))
        assert jevoss.load_run(run).data == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda n, item: item if n == 0 else None,
        lambda n, item: item | {"abstain": True},
        lambda n, item: item if n % 2 else item | {"targets": {}},
        lambda n, item: item if n % 5 == 0 else item | {"questions": {"q0": CHOICE}, "targets": {}},
        lambda n, item: {"state": item["state"], "questions": {"q": CHOICE | {"criteria": {f"a{n}": "", f"b{n}": ""}}}},
    ],
    ids=["one item", "abstain", "partly labelled", "unequal questions", "options by item"],
)
def test_an_unusual_suite_gives_strict_json_whose_intervals_hold_their_values(change):
    items = [changed for n, item in enumerate(make_items(12, KINDS)) if (changed := change(n, item))]
    figures = []

    def collect(node):
        if node.keys() >= {"value", "low", "high"}:
            figures.append(node)
        return node

    json.loads(json.dumps(probed(items, first_option, probes="all").data, allow_nan=False), object_hook=collect)
    assert len(figures) > 50
    assert all(f["low"] <= f["value"] <= f["high"] and f["low"] < f["high"] for f in figures)


def test_a_remedy_announces_no_command_that_it_lacks():
    remedy = probed(make_items(40), Model(noise=0.3), probes="determinism")["probes"]["determinism"]["remedy"]
    assert remedy["command"] is None
    assert remedy["text"].endswith("would do.")


def test_repeats_without_a_verdict_are_called_noise():
    repeats = probed(make_items(10), Model(), probes="determinism")["probes"]["determinism"]
    assert repeats["verdict"] == "inconclusive"
    assert "the model's noise" in repeats["reason"]
