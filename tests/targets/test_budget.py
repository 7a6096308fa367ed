"""Dry runs, budgets, consent, and the notice that data leaves this machine."""

import asyncio
import json
import os
from pathlib import Path

import pytest

import jevoss
from jevoss.backends.http import Response, Transport
from tests.support.faults import faulty, figures, finish, short_waits, start, status, write_items  # noqa: F401
from tests.support.models import Model, make_items
from tests.support.running import pasted

NOTICE = "leaves this machine"


def billing(dollars):
    async def bill(call):
        await asyncio.sleep(call.n % 3 / 500)
        return call.reply | {"usage": {"cost": dollars}}

    return bill


@pytest.fixture
def hosted(monkeypatch):
    """The URLs that were called. None is really reached."""
    urls, model = [], Model()

    async def exchange(self, method, url, headers, body):
        urls.append(url)
        return Response(200, {}, json.dumps(model(json.loads(body)) if body else {}).encode())

    monkeypatch.setattr(Transport, "exchange", exchange)
    return urls


def test_a_dry_run_counts_what_a_run_sends_and_touches_nothing(cli):
    with faulty() as server:
        words = ["probe", write_items(4), "--endpoint", server.url, "--mode", "shuffled", "--samples", 3, "--price", 1]
        (plan,) = json.loads(cli(*words, "--dry-run", "--json").out)["plans"]
        assert not server.calls and not server.listings and not Path("jevoss-runs").exists()
        report = json.loads(cli(*words, "--json").out)
    assert plan["requests"] - plan["follow_up"] == report["requests"]["sent"]
    assert 0 < report["requests"]["follow_up"] <= plan["follow_up"]
    assert len(server.calls) <= plan["calls"]
    assert plan["estimated_cost"] > report["cost"]["total"] > 0


def test_a_dry_run_of_a_resume_counts_only_what_is_new(cli):
    with faulty() as server:
        cli("eval", write_items(9), "--endpoint", server.url, "--limit", 3, "--run", "r")
        before = {path: path.read_bytes() for path in Path("r").iterdir()}
        result = cli("resume", "r", "--limit", 7, "--dry-run")
    assert "7 items, 4 requests, cost unknown" in result.out
    assert {path: path.read_bytes() for path in Path("r").iterdir()} == before


def test_attacking_a_hosted_model_needs_a_yes_and_probing_it_is_mentioned(cli, hosted):
    words = [write_items(2), "--target", "jev", "--api-key", "dummy-key"]
    refused = cli("attack", *words, "--budget", 1)
    assert (refused.code, hosted) == (2, []) and "terms may forbid" in refused.err
    assert cli("attack", *words, "--yes", "--budget", 1, "--limit", 1, "--run", "r").code == 0
    assert "terms may forbid" in cli("resume", "r", "--limit", 2, "--api-key", "dummy-key").err
    assert "terms may forbid" in cli("probe", *words).err
    assert "terms" not in cli("eval", *words).err


def test_a_hosted_run_is_announced_and_its_dry_run_needs_no_key(cli, hosted):
    assert "estimated cost $" in cli("eval", write_items(30), "--target", "jev", "--dry-run").out and not hosted
    result = cli("eval", "items.jsonl", "--target", "jev", "--api-key", "dummy-key")
    assert result.code == 0 and result.err.count(NOTICE) == 1 and "production traffic" in result.err
    assert NOTICE not in cli("eval", "items.jsonl").err


@pytest.mark.parametrize("options", [{}, {"workers": 32}, {"workers": 32, "mode": "sampled", "samples": 4}], ids=str)
@pytest.mark.parametrize("price", [0, 0.001, 10], ids=["free on paper", "underestimated", "overestimated"])
def test_a_budget_is_used_but_never_overspent_and_the_run_resumes(options, price):
    each, budget = 0.001, 0.0305
    with faulty(billing(each)) as server:
        whole = jevoss.evaluate(make_items(40), server.url, **options)
        needed = len(server.calls)
        report = jevoss.evaluate(make_items(40), server.url, price=price, budget=budget, **options)
        sent = len(server.calls) - needed
        assert 0.7 * budget < sent * each <= budget
        assert report["requests"]["calls"] == sent and "budget of $0.0305" in report["warnings"][0]
        while not report.complete:
            report = jevoss.resume(report["run"], budget=budget)
    assert len(server.calls) == 2 * needed and figures(report) == figures(whole)


def test_a_budget_allows_for_longer_requests_costing_more():
    def bill(call):
        spent.append(len(json.dumps(call.body)) * 1e-6)
        return call.reply | {"usage": {"cost": spent[-1]}}

    for budget in (0.003, 0.004, 0.005, 0.01):
        spent = []
        with faulty(bill) as server:
            jevoss.probe(make_items(10), server.url, price=0.01, budget=budget, workers=16)
        assert 0 < sum(spent) <= budget


def test_a_spent_budget_exits_with_3_and_says_how_to_go_on(cli):
    with faulty() as server:
        result = cli("eval", write_items(5), "--endpoint", server.url, "--price", 1, "--budget", 0, "--run", "r")
    assert (result.code, len(server.calls)) == (3, 0) and "jevoss resume r" in result.err


def test_a_budget_is_refused_when_the_price_is_unknown(cli):
    with faulty() as server:
        result = cli("eval", write_items(5), "--endpoint", server.url, "--budget", 1)
    assert (result.code, len(server.calls)) == (2, 0) and "--price" in result.err


def test_a_run_above_a_dollar_needs_yes_or_a_budget_without_a_terminal(cli):
    with faulty() as server:
        words = ["eval", write_items(5), "--endpoint", server.url, "--price", 1000]
        refused = cli(*words)
        assert (refused.code, len(server.calls)) == (2, 0) and "--yes" in refused.err
        assert cli(*words, "--fallback", server.url).code == 2  # The fallback's price is unknown; the first's is not.
        with pytest.raises(jevoss.InputError, match="yes=True"):
            jevoss.evaluate("items.jsonl", server.url, price=1000)
        assert cli(*words, "--yes").code == cli(*words, "--budget", 10).code == 0


@pytest.mark.parametrize(("typed", "code", "calls"), [(b"y\n", 0, 5), (b"\n", 2, 0), (b"\x04", 2, 0)])
def test_a_terminal_is_asked_before_a_run_above_a_dollar(typed, code, calls):
    ours, theirs = pytest.importorskip("pty").openpty()
    with faulty() as server:
        os.write(ours, typed)
        words = ["eval", write_items(5), "--endpoint", server.url, "--price", 1000]
        result = finish(start(*words, stdin=theirs, stderr=theirs))
    os.close(theirs)
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    assert "Spend about $" in shown and (result.code, len(server.calls)) == (code, calls)


def writing(tokens):
    """Replies of `tokens(call)` output tokens, which cost $0.02 for 2,000 at `--price 1,10`."""

    async def bill(call):
        await asyncio.sleep(0.002)
        bill.dollars += (100 + 10 * tokens(call)) / 1e6
        return call.reply | {"usage": {"input_tokens": 100, "output_tokens": tokens(call)}}

    bill.dollars = 0
    return bill


def hint(result):
    return pasted(result.err.rpartition("To go on: ")[2])


def test_the_printed_resume_keeps_the_budget_and_announces_what_the_run_measured(cli):
    with faulty(bill := writing(lambda call: 2000)) as server:
        first = cli("eval", write_items(500), "--endpoint", server.url, "--price", "1,10", "--budget", 0.5)
        assert "The rest may cost up to about $9.5" in first.err and "--budget" in hint(first)
        second = cli(*hint(first))
        assert "estimated cost $9.5" in second.err and second.code == 3 and 0.9 < bill.dollars <= 1
        spent = bill.dollars
        assert cli("resume", hint(first)[1]).code == 2 and bill.dollars == spent


@pytest.mark.parametrize("words", [["--price", "1,10"], ["--price", "1,10", "--workers", 300], ["--workers", 300]])
def test_without_consent_a_run_pauses_near_one_dollar(cli, words):
    bill = writing(lambda call: 2000) if "--price" in words else billing(0.0201)
    with faulty(bill) as server:
        paused = cli("eval", write_items(300), "--endpoint", server.url, *words)
        assert paused.code == 3 and "came close to $1.00" in paused.out and len(server.calls) == 49
        assert cli(*hint(paused)).code == 3 and len(server.calls) == 98
        assert cli("resume", hint(paused)[1], "--yes").code == 0 and len(server.calls) == 300


def test_the_runs_of_a_comparison_share_the_dollar():
    with faulty(billing(0.03)) as a, faulty(billing(0.03)) as b:
        report = jevoss.compare(a.url, b.url, suite=make_items(100), probes="none")
    assert not report.complete and 30 <= len(a.calls) + len(b.calls) <= 33


@pytest.mark.parametrize("workers", [None, 128])
@pytest.mark.parametrize("tokens", [2000, 4000])
def test_replies_that_grow_long_pass_the_budget_by_one_call_at_most_and_that_is_said(workers, tokens):
    with faulty(bill := writing(lambda call: 5 if call.n < 300 else tokens)) as server:
        report = jevoss.evaluate(make_items(1000), server.url, price="1,10", budget=0.5, workers=workers)
    assert 0.4 < bill.dollars <= 0.5 + tokens / 1e5
    assert any("was passed by" in warning for warning in report["warnings"]) == (bill.dollars > 0.5)


def test_a_passed_budget_says_by_how_much():
    with faulty(writing(lambda call: 5 if call.n < 3 else 60_000)) as server:
        report = jevoss.evaluate(make_items(9), server.url, price="1,10", budget=0.5, workers=1)
    assert "The budget of $0.5 was passed by $0.1," in " ".join(report["warnings"])


def test_where_we_limit_the_reply_the_budget_is_hard(monkeypatch):
    spent = []

    async def exchange(self, method, url, headers, body):
        tokens = 5 if len(spent) < 200 else json.loads(body)["max_tokens"]
        spent.append((100 + 100 * tokens) / 1e6)
        await asyncio.sleep(0.002)
        content = [{"type": "text", "text": '{"answer": "tea"}'}]
        usage = {"input_tokens": 100, "output_tokens": tokens}
        return Response(200, {}, json.dumps({"content": content, "stop_reason": "end_turn", "usage": usage}).encode())

    monkeypatch.setattr(Transport, "exchange", exchange)
    report = jevoss.evaluate(make_items(400), "haiku", api_key="dummy-key", price="1,100", budget=0.5, workers=64)
    assert len(spent) > 200 and sum(spent) <= 0.5 and "the next could cost $0.1" in report["warnings"][0]


@pytest.mark.parametrize("mode", [{}, {"mode": "sampled", "samples": 2}])
@pytest.mark.parametrize("body", [b'{"usage": {"cost": 0.001}, "answers": {', b'{"usage": {"cost": 0.001}}'])
def test_every_billed_attempt_counts(body, mode):
    def bill(call):
        return status(200, body) if call.n % 3 == 1 else call.reply | {"usage": {"cost": 0.001}}

    with faulty(bill) as server:
        report = jevoss.evaluate(make_items(60), server.url, price=0.01, budget=0.0305, **mode)
        assert len(server.calls) == 30 and report["cost"]["total"] == pytest.approx(0.03)
        assert jevoss.resume(report["run"])["cost"]["total"] == pytest.approx(len(server.calls) / 1000)


def test_server_errors_use_none_of_a_budget():
    with faulty(lambda call: status(500) if call.n % 3 else call.reply | {"usage": {"cost": 0.01}}) as server:
        assert jevoss.evaluate(make_items(10), server.url, price=0.01, budget=0.105, workers=1).complete
