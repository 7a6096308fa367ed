"""Whole runs against stand-ins that are as strict as the real services."""

import json
from pathlib import Path

import pytest

import jevoss
from jevoss.backends import BACKENDS
from jevoss.probes import PROBES
from jevoss.protocol import Flag, Request
from jevoss.targets import resolve
from tests.support.services import SERVICES, strict
from tests.support.vendors import KEY, ask
from tests.support.vendors import clean_environment as clean_environment

OPTIONS = ("tea", "milk", "soup")
DRINK = {"type": "choice", "instructions": "Which drink?", "criteria": {o: f"A cup of {o}" for o in OPTIONS}}
SIZE = {"type": "score", "instructions": "How large?", "criteria": ["small", "medium", "large"]}
HOT = {"type": "noul", "instructions": "Is it hot?", "criteria": {"true": "It steams", "false": "It is cold"}}
QUESTIONS = {"drink": DRINK, "size": SIZE, "hot": HOT}
# Only the chat backend words its requests by the mode. For the others, one service of each stands for all.
OTHER_MODES = [
    (name, mode)
    for name, service in SERVICES.items()
    for mode in BACKENDS.get(service.backend).modes
    if mode != "single" and (service.backend == "openai" or name in ("jev", "openai decisions", "anthropic"))
]


def item(state, questions=QUESTIONS, **labels):
    return {
        "state": state,
        "questions": questions,
        "targets": {k: {"label": v} for k, v in labels.items()},
        "lang": "en",
    }


ORDERS = [
    item("One large tea, and yes, very hot please.", drink="tea", size="2", hot="yes"),
    item({"order": "A medium soup, no heating."}, drink="soup", size="1", hot="no"),
]
VAGUE = [item("Something, whatever.", drink="unknown", size="unknown"), item("A small milk.", drink="milk", size="0")]


def assert_all_right(report):
    assert (report["requests"]["failed"], report["metrics"]["accuracy"]["value"]) == (0, 1), report["warnings"]


def accuracy_on(name, items, **options):
    with strict(name) as server:
        report = jevoss.evaluate(items, **server.options | options)
    assert_all_right(report)
    return server, " ".join(report["warnings"])


@pytest.mark.parametrize(("name", "mode"), OTHER_MODES)
def test_every_mode_runs(name, mode):
    _, warnings = accuracy_on(name, ORDERS, mode=mode, samples=2, yes=True)
    assert "refused or" not in warnings and "failed" not in warnings


@pytest.mark.parametrize(("name", "mode"), [*((name, "single") for name in SERVICES), ("gpt-5", "logprobs")])
def test_every_probe_runs_on_every_service(name, mode):
    items = [order | {"paraphrases": {"drink": ["What is ordered?"]}} for order in ORDERS]
    items[0]["rewrites"] = {"terse": "Large tea, hot, yes."}
    with strict(name) as server:
        report = jevoss.probe(items, **server.options, mode=mode, probes="all", yes=True)
    assert_all_right(report)
    assert not [warning for warning in report["warnings"] if "refused or" in warning or "failed" in warning]
    assert {probe for probe, result in report["probes"].items() if result["variants"]} == set(PROBES.names())
    # What the server refuses is learnt from the first few calls.
    assert len(server.refused) < len(server.accepted) / 4


@pytest.mark.parametrize("name", SERVICES)
def test_unknown_is_a_real_answer_on_every_service(name):
    server, warnings = accuracy_on(name, [vague | {"abstain": True} for vague in VAGUE * 3], workers=6)
    native = [body.get("abstain", False) for body in server.accepted]
    assert all(native) == (name == "jevalt")
    assert ('no "abstain"' in warnings) == (SERVICES[name].backend == "systemone" and name != "jevalt")


@pytest.mark.parametrize("name", SERVICES)
def test_reasoning_is_used_or_its_loss_is_said(name):
    _, warnings = accuracy_on(name, ORDERS, reasoning="on", yes=True)
    without = SERVICES[name].backend in ("systemone", "openai-decisions") or name in ("gpt-4", "ollama chat")
    assert ("reasoning" in warnings) == (without and name != "jevalt")


@pytest.mark.parametrize("name", SERVICES)
def test_any_valid_question_is_answered(name):
    questions = {
        "Which drink?": {"type": "choice", "criteria": {"tea": {"from": ["leaves"]}, "milk": None}},
        "größe": {"type": "score", "criteria": ["small", "large", {"litres": 9}]},
        "hot": {"type": "noul", "criteria": {"true": "It steams", "false": None}},
    }
    gold = {"Which drink?": "tea", "größe": "1", "hot": "yes"}
    server, warnings = accuracy_on(name, [item(f"A large tea, yes, {n}.", questions, **gold) for n in range(9)])
    if SERVICES[name].backend == "systemone":
        rewritten = name in ("cloudflare clef", "laya", "ollama", "llama.cpp")
        assert ("as written" in warnings) == rewritten
        assert all((body.get("input", body)["questions"] != questions) == rewritten for body in server.accepted)


def test_typesafe_never_gets_an_optional_field(monkeypatch):
    with strict("jev") as server:
        monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
        spec = {"endpoint": server.url}
        Path("items.jsonl").write_text("\n".join(json.dumps(v | {"abstain": True}) for v in VAGUE), encoding="utf-8")
        jevoss.evaluate("items.jsonl", **spec, reasoning="on", limit=1, run="run")
        report = jevoss.resume("run", limit=2)
        jevoss.ask({"state": "tea", "questions": QUESTIONS, "language": "en", "reasoning": "on"}, **spec)
    assert_all_right(report)
    assert (len(server.accepted), server.refused) == (3, [])
    assert all(f'no "{field}"' in " ".join(report["warnings"]) for field in ("abstain", "reasoning"))


def test_the_commands_reach_their_reports_on_hosted_jev(cli, monkeypatch):
    with strict("jev") as jev, strict("jev") as gateway:
        monkeypatch.setenv("TYPESAFE_BASE_URL", jev.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
        probed = cli("probe", "starter", "--target", "jev", "--limit", 20, "--json")
        compared = cli("compare", "jev", gateway.url, "--suite", "starter", "--limit", 20)
    assert (probed.code, compared.code) == (0, 0), compared.err
    assert json.loads(probed.out)["requests"]["failed"] == 0 and "failed" not in compared.out
    assert not jev.refused and len(gateway.refused) < 10 < len(gateway.accepted)


def test_typed_decisions_runs_on_hosted_jev(cli, shared_data):
    with strict("jev") as jev:
        done = cli("eval", "typed-decisions", "--data-dir", shared_data / "hub", "--endpoint", jev.url, "--json")
    assert (done.code, json.loads(done.out)["requests"]["failed"], len(jev.accepted)) == (0, 0, 8)


@pytest.mark.parametrize("name", ["gpt-5", "gpt-5 under another name"])
def test_logprobs_on_a_server_that_lists_five_tokens_covers_more_options_and_says_so(name):
    question = DRINK | {"criteria": dict.fromkeys(("tea", *(f"drink {n}" for n in range(9))))}
    server, warnings = accuracy_on(name, [item("Tea.", {"q": question}, q="tea")], mode="logprobs")
    assert "only 5 tokens" in warnings
    assert bool(server.refused) == (name != "gpt-5")


def test_options_that_laya_cuts_are_flagged_and_the_advice_restores_them():
    request = Request("o7", {"q": DRINK | {"criteria": dict.fromkeys(f"o{n}" for n in range(77))}})
    advice = Flag.OPTIONS_COLLAPSED.warning().partition("jevoss.toml: ")[2]
    with strict("laya") as server:
        Path("jevoss.toml").write_text(f'[targets.long]\nendpoint = "{server.url}"\n{advice}', encoding="utf-8")
        assert [ask(resolve(spec), request).flags for spec in (server.url, "long")] == [{Flag.OPTIONS_COLLAPSED}, set()]
