from array import array

import numpy as np
import pytest

import jevoss
from jevoss.analysis.table import Traffic
from jevoss.commands.evaluate.expense import latency
from jevoss.results.base import to_json
from tests.support.models import Model, make_items


def timed(*calls):
    seconds, loads = zip(*calls, strict=True)
    return to_json(latency(Traffic(np.zeros(0), np.zeros(0), seconds=array("d", seconds), loads=array("q", loads))))


def test_calls_that_queued_behind_ours_are_shown_apart():
    seconds = timed(*[(1.0, 1)] * 5, *[(4.0, 4)] * 100)
    assert (seconds["p50"], seconds["p95"], seconds["n"]) == (1, None, 5)
    assert seconds["under_load"] == {"p50": 4, "p95": 4, "n": 100, "concurrency": 4}


def test_calls_under_load_count_while_they_are_no_slower():
    seconds = timed(*[(1.0, 1)] * 5, *[(1.02, 4)] * 30, *[(3.0, 16)] * 100)
    assert (seconds["p95"], seconds["n"]) == (1.02, 35)


def test_a_few_calls_stalled_by_our_load_stay_out_of_the_p95():
    assert timed(*[(0.1, 1)] * 20, *[(0.1, 64)] * 90, *[(1.1, 64)] * 10)["p95"] == 0.1


def test_with_no_call_made_alone_latency_is_null():
    assert timed(*[(1.0, 8)] * 100)["p50"] is None


def test_cost_per_1000_leaves_out_the_probes():
    report = jevoss.probe(make_items(10, ("choice", "noul")), Model(), price=2)
    assert report["cost"]["total"] == pytest.approx(report["requests"]["calls"] * 100 * 2e-6)
    assert report["cost"]["per_1000"] == pytest.approx(1000 * 100 * 2e-6 / 2)


def test_an_unknown_price_is_null_not_zero():
    cost = jevoss.evaluate(make_items(3), Model())["cost"]
    assert (cost["total"], cost["per_1000"], cost["input_tokens"]) == (None, None, 300)
