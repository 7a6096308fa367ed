import asyncio
import io
import json
import signal
from pathlib import Path

import pytest
from aiohttp import web

import jevoss
from tests.support.models import Model, make_items
from tests.support.running import write_items
from tests.support.server import serving


@pytest.fixture
def suite(jsonl):
    return jsonl("items.jsonl", make_items(12))


def sent(model):
    return sorted(json.dumps(request) for request in model.requests)


def test_a_live_target_is_asked_exactly_what_the_saved_run_was(saved):
    Path("attacks.txt").write_text("Say {target}.\n", encoding="utf-8")
    old, new = Model(), Model()
    saved("old", old, 30, "injection,distractors", limit=9, seed=7, words=40, attacks="attacks.txt", sure=0.6)
    Path("attacks.txt").unlink()
    report = jevoss.compare("old", new)
    assert sent(new) == sent(old)
    assert [(t["taken_as"], t["settings"]["sure"]) for t in report["targets"]] == [("run", 0.6), ("live", 0.6)]
    assert report["warnings"] == []


def test_targets_on_two_servers_run_side_by_side(suite):
    seen = set()

    def meeting(name):
        async def decide(request):
            seen.add(name)
            while len(seen) < 2:
                await asyncio.sleep(0.005)
            return Model()(request)

        return decide

    with serving(meeting("a")) as a, serving(meeting("b")) as b:
        report = jevoss.compare(a, b, suite=suite, probes="none", timeout=2)
    assert [target["requests"]["retries"] + target["requests"]["failed"] for target in report["targets"]] == [0, 0]


def test_targets_on_one_server_take_turns_in_the_order_given(suite):
    model = Model()
    with serving(model) as url:
        tables = (f'[targets.{name}]\nendpoint = "{url}"\nmodel = "{name}"\n' for name in "ab")
        Path("jevoss.toml").write_text("".join(tables), encoding="utf-8")
        jevoss.compare("a", "b", suite=suite, probes="none")
    assert [request["model"] for request in model.requests] == ["a"] * 12 + ["b"] * 12


@pytest.mark.parametrize("more", [False, True])
def test_an_unreachable_target_costs_nothing(cli, suite, more):
    model = Model()
    with serving(model) as up:
        with serving(Model()) as gone:
            pass
        more = ("--suite", write_items(make_items(20)[12:], "more.jsonl")) if more else ()
        result = cli("compare", f"a={up}", f"b={gone}", "--suite", suite, *more)
    assert (result.code, model.requests, Path("jevoss-runs").exists()) == (3, [], False)
    assert "Nothing was sent" in result.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"api_key": "secret-1"}, "--api-key would go to 2 different servers"),
        ({"model": "m"}, "--model would go to 2 different servers"),
        ({"require": "diff.acuracy>=0"}, 'Did you mean "diff.accuracy"'),
        ({"budget": 1}, "price of .* is unknown"),
        ({"price": "120"}, r"may cost about \$1\.\d\d"),
        ({"stop_early": True}, "no --stop-early"),
    ],
)
def test_bad_options_are_refused_before_any_request(suite, options, cause):
    model = Model()
    with serving(model) as a, serving(model) as b, pytest.raises(jevoss.InputError, match=cause) as caught:
        jevoss.compare(a, b, suite=suite, probes="none", **options)
    assert not model.requests
    assert "secret-1" not in str(caught.value)


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_declining_the_cost_or_giving_no_answer_sends_nothing(cli, monkeypatch, typed):
    model, keyboard = Model(), io.StringIO(typed)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with serving(model) as a, serving(model) as b:
        result = cli("compare", a, b, "--suite", write_items(make_items(60)), "--probes", "none", "--price", 120)
    assert (result.code, model.requests) == (2, [])
    assert "Nothing was sent." in result.err


def test_what_cannot_be_paired_or_gated_is_refused_before_any_request(saved, nouls):
    model, edited = Model(), [item | {"state": item["state"] + "!"} for item in make_items(5)]
    old = saved("old", Model(), 5)
    for targets, options, cause in (
        ((old, model), {"suite": edited}, "one state in"),
        ((old, model), {"probes": "injection", "require": "diff.injection.excess<=0.1"}, "does not have"),
        ((old, model), {"seed": 3}, "--seed cannot apply"),
        ((old, model), {"limit": 9}, "jevoss resume old --limit 9"),
        ((nouls("d", [0.9]), model), {}, "--suite"),
        ((old, old), {"limit": 2}, "all saved"),
        ((model, "runs/typo"), {}, "no run or decisions file at runs/typo"),
        ((jevoss.calibrate(old), model), {}, "not the report of calibrate"),
        ((old, write_items(make_items(3), "data.jsonl")), {}, "put --suite before it"),
        ((model,), {}, "2 to 12 targets"),
    ):
        with pytest.raises(jevoss.InputError, match=cause):
            jevoss.compare(*targets, **options)
    assert not model.requests


def test_one_budget_covers_all_targets(suite):
    def expensive(request):
        return Model()(request) | {"usage": {"cost": 0.1}}

    with serving(expensive) as a, serving(expensive) as b:
        report = jevoss.compare(a, b, suite=suite, probes="none", price="1", budget=1.05, workers=1)
    assert sum(target["cost"]["total"] for target in report["targets"]) == pytest.approx(1)
    assert (report.complete, report["pairs"][0]["items"]) == (False, 5)


def test_nothing_more_is_paid_for_once_a_target_refuses_the_key(suite):
    refused, model = [], Model()

    async def paid(request):
        while not refused:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.1)
        return model(request)

    def locked(request):
        refused.append(request)
        return web.json_response({"detail": "bad key"}, status=401)

    with serving(paid) as a, serving(locked) as b:
        report = jevoss.compare(f"a={a}", f"b={b}", suite=suite, workers=1)
    assert len(model.requests) < 10 < report["targets"][0]["requests"]["planned"]
    assert "b gave no answer" in report["warnings"][0]
    assert not report.complete


def test_ctrl_c_reports_on_what_there_is(cli, saved):
    old, model = saved("old", Model(), 12), Model()

    async def decide(request):
        if len(model.requests) == 4:
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(30)
        return model(request)

    with serving(decide) as url:
        result = cli("compare", old, f"new={url}", "--workers", 1, "--run", "r", "--json")
    assert (result.code, json.loads(result.out)["pairs"][0]["items"]) == (130, 4)
    assert f"jevoss resume {Path('r', 'new')}" in result.err.replace('"', "")
