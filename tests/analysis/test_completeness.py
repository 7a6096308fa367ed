"""Every way of losing an answer makes a run incomplete, in every stage, and an incomplete run passes no gate."""

import json
from pathlib import Path

import pytest

import jevoss
from tests.support import tunable
from tests.support.logs import choice, plain_calls, without, write_log
from tests.support.models import Model, make_items


def raises(request):
    raise RuntimeError("out of memory")


LOSSES = {
    "raises": raises,
    "unreadable": lambda request: {"text": "It depends."},
    "invalid": lambda request: {"answers": {name: {"choice": "no such option"} for name in request["questions"]}},
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("command", [jevoss.probe, jevoss.attack])
def test_lost_answers_to_changed_items_make_a_run_incomplete(command, loss):
    items, model = make_items(12), Model()
    states = {item["state"] for item in items}

    def target(request):
        return model(request) if request["state"].strip() in states else LOSSES[loss](request)

    options = {"probes": "injection"} if command is jevoss.probe else {"tries": 2}
    report = command(items, target, require="accuracy>=0.5", **options)
    assert (report["metrics"]["accuracy"]["value"], report.complete, report["gates"][0]["passed"]) == (1, False, False)


def test_invalid_answers_to_one_of_several_questions_make_a_run_incomplete():
    def target(request):
        return {"answers": Model()(request)["answers"] | {"q1": {"choice": "no such option"}}}

    report = jevoss.evaluate(make_items(12, ("choice", "choice")), target, require="accuracy>=0.1")
    assert (report["requests"]["failed"], report.complete, report["gates"][0]["passed"]) == (0, False, False)
    report.save("junit.xml")
    assert 'failures="1" errors="1"' in Path("junit.xml").read_text()


def test_invalid_answers_to_new_wordings_make_tuning_incomplete():
    items, model = tunable.colour_items(40), tunable.Reader()

    async def target(request):
        return await model(request) if request["questions"] == items[0]["questions"] else LOSSES["invalid"](request)

    assert not jevoss.tune(items, target, probes="none", examples=3).complete


@pytest.mark.parametrize(("valid", "invalid", "failed", "code"), [(0, 9, 0, 3), (30, 9, 0, 3), (30, 0, 9, 0)])
def test_a_log_needs_valid_answers_and_may_hold_failures(cli, valid, invalid, failed, code):
    calls = plain_calls(valid + invalid + failed)
    logits = choice({"tea": 2.3, "milk": -1.1, "soup": -1.1}, "q0")
    lost = [call | ({"error": "HTTP 529"} if failed else logits) for call in without(calls[valid:], "response")]
    write_log([*calls[:valid], *lost])
    done = cli("import", "log.jsonl", "--json")
    assert (done.code, json.loads(done.out)["complete"]) == (code, code == 0)
