"""Dry runs, budgets, consent, and the notice that data leaves this machine."""

import asyncio
import json
import os
from pathlib import Path

import pytest

import jevoss
from jevoss.backends.http import Response, Transport
from tests.support.faults import faulty, figures, finish, start, write_items
from tests.support.models import Model, make_items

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
    assert (plan["requests"], plan["calls"]) == (report["requests"]["sent"], len(server.calls))
    assert plan["estimated_cost"] > report["cost"]["total"] > 0


def test_a_dry_run_of_a_resume_counts_only_what_is_new(cli):
    with faulty() as server:
        cli("eval", write_items(9), "--endpoint", server.url, "--limit", 3, "--run", "r")
        before = {path: path.read_bytes() for path in Path("r").iterdir()}
        result = cli("resume", "r", "--limit", 7, "--dry-run")
    assert "7 items, 4 requests, cost unknown" in result.out
    assert {path: path.read_bytes() for path in Path("r").iterdir()} == before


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
