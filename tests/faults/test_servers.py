"""Servers that misbehave. Where a retry can succeed, the figures are those of a clean run."""

import asyncio
import json
import random
import time
import tracemalloc
import zlib
from functools import cache

import pytest
from aiohttp import web

import jevoss
from jevoss.backends.base import CallError
from jevoss.backends.http import Transport
from jevoss.runs.log import Run
from jevoss.targets import scheduler
from tests.support.faults import (
    faulty,
    figures,
    hang_up_after,
    records,
    reset,
    short_waits,  # noqa: F401
    stall,
    status,
    steady_model,
    stream,
    write_items,
)
from tests.support.models import Model, make_items, wire
from tests.support.server import running

ITEMS = make_items(8, ("choice", "noul"))
PAGE = b"<!DOCTYPE html><html><body>Please sign in</body></html>"


@cache
def clean(command=jevoss.probe, n=8):
    return figures(command(make_items(n, ("choice", "noul")), steady_model()))


def with_field(call, text):
    return status(200, json.dumps(call.reply).encode()[:-1] + b', "x": ' + text + b"}")


@cache
def bomb():
    packer = zlib.compressobj(1, wbits=31)
    return b"".join(packer.compress(b" " * 2**20) for _ in range(200)) + packer.flush()


PASSING = {
    "reset": reset,
    "no reply": lambda call: hang_up_after(call, b""),
    "not HTTP": lambda call: hang_up_after(call, b"SSH-2.0-OpenSSH\r\n\xff\x00"),
    "half the headers": lambda call: hang_up_after(call, b"HTTP/1.1 200 OK\r\nContent-Le"),
    "half a body": lambda call: hang_up_after(call, b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"answers": {'),
    "bad chunks": lambda call: hang_up_after(call, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"),
    "huge header": lambda call: hang_up_after(call, b"HTTP/1.1 200 OK\r\nX: " + b"x" * 2**20 + b"\r\n\r\n"),
    "bad gzip": lambda call: status(200, b"not gzip", Content_Encoding="gzip"),
    "half the JSON": lambda call: status(200, json.dumps(call.reply).encode()[:40]),
    "empty": lambda call: status(200),
    "no content": lambda call: status(204),
    "null": lambda call: status(200, b"null"),
    "an error with 200": lambda call: {"error": "upstream failed"},
    "HTML with 200": lambda call: status(200, PAGE),
    "HTML with 502": lambda call: status(502, PAGE),
    "redirect": lambda call: status(307, Location="/elsewhere"),
    "408": lambda call: status(408),
    "500, deeply nested": lambda call: status(500, b"[" * 100_000),
    "500, invalid UTF-8": lambda call: status(500, b"\xff\xfe\x00"),
    "503": lambda call: status(503),
    "429, negative wait": lambda call: status(429, Retry_After="-5"),
    "429, Latin-1 wait": lambda call: hang_up_after(
        call, b"HTTP/1.1 429 Busy\r\nRetry-After: bient\xf4t\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    ),
    "429, wordy wait": lambda call: status(429, Retry_After="soon"),
}


@pytest.mark.parametrize("name", PASSING)
def test_a_passing_fault_leaves_the_figures_of_a_clean_run(name):
    with faulty(lambda call: PASSING[name](call) if call.n % 3 == 0 else None) as server:
        report = jevoss.evaluate(ITEMS, server.url, workers=1)
    assert figures(report) == clean(jevoss.evaluate)
    assert report["requests"]["retries"] == 4


@pytest.mark.parametrize("fault", [stall, lambda call: stream(call, b" ", pause=0.01)], ids=["stall", "drip"])
def test_a_reply_that_never_ends_times_out_and_is_asked_again(fault):
    with faulty(lambda call: fault(call) if call.n == 2 else None) as server:
        report = jevoss.evaluate(ITEMS, server.url, timeout=0.5)
    assert figures(report) == clean(jevoss.evaluate)
    assert report["requests"]["retries"] >= 1


@pytest.mark.parametrize(("codes", "workers"), [([429], None), ([529], None), ([429, 529, 503, 500], 16)], ids=str)
def test_a_storm_leaves_the_figures_of_a_clean_run(codes, workers):
    rng = random.Random(0)
    with faulty(lambda call: status(rng.choice(codes)) if call.n < 8 or rng.random() < 0.25 else None) as server:
        report = jevoss.probe(ITEMS, server.url, workers=workers)
    assert figures(report) == clean()
    assert report["requests"]["retries"] > 15


def test_rate_limits_do_not_use_up_the_retries_for_other_faults():
    with faulty(lambda call: status(429) if call.n < 7 else reset(call) if call.n == 7 else None) as server:
        assert figures(jevoss.evaluate(ITEMS, server.url)) == clean(jevoss.evaluate)


def test_a_retry_waits_as_long_as_the_server_asks_and_is_scored_once():
    times = []

    def fault(call):
        times.append(time.monotonic())
        return [status(529), status(429, Retry_After="2"), None][call.n]

    with faulty(fault) as server:
        report = jevoss.evaluate(ITEMS[:1], server.url)
    assert times[2] - times[1] >= 1.98  # Some systems' clocks tick every 16 ms.
    assert (report["requests"]["sent"], report["requests"]["retries"], report.complete) == (1, 2, True)


def test_a_wait_of_hours_stops_the_run_resumably():
    with faulty(lambda call: status(429, Retry_After="86400") if call.n == 3 else None) as server:
        stopped = jevoss.evaluate(ITEMS, server.url, workers=1)
        assert "wait of 86400 s" in stopped["warnings"][0] and stopped["requests"]["failed"] == 0
        assert figures(jevoss.resume(stopped["run"])) == clean(jevoss.evaluate)


def test_a_stop_does_not_wait_for_calls_that_are_only_backing_off():
    replies = [status(503, Retry_After="290"), status(401)]

    async def fault(call):
        await asyncio.sleep(0.05 * call.n)
        return replies[call.n]

    with faulty(fault) as server:
        work = asyncio.wait_for(jevoss.evaluate_async(ITEMS, server.url, workers=2), 60)
        assert asyncio.run(work)["status"] == "stopped"


@pytest.mark.parametrize(
    "fault",
    [lambda call: stream(call, b" " * 2**18), lambda call: status(200, bomb(), Content_Encoding="gzip")],
    ids=["endless", "compressed"],
)
def test_a_huge_reply_fails_one_request_in_bounded_memory(fault):
    bomb(), clean(jevoss.evaluate)
    with faulty(lambda call: fault(call) if call.n == 1 else None) as server:
        tracemalloc.start()
        try:
            report = jevoss.evaluate(ITEMS, server.url)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert report["errors"] == [{"message": "the reply is larger than 16 MiB", "detail": "", "count": 1}]
    assert peak < 100 * 2**20


def test_no_depth_of_nesting_spoils_the_log():
    depths = [10, 150, *range(300, 1000, 25), *range(940, 1001, 3), 10**6]
    with faulty(
        lambda call: with_field(call, b"[" * depths[call.n // 2] + b"]" * depths[call.n // 2]) if call.n % 2 else None
    ) as server:
        server.models = status(200, b"[" * 970 + b"]" * 970)
        report = jevoss.evaluate(make_items(2 * len(depths)), server.url, workers=1)
    assert [(e["message"], e["count"]) for e in report["errors"]] == [
        ("the reply is nested more than 64 levels deep", len(depths) - 2)
    ]
    assert figures(jevoss.load_run(report["run"])) == figures(report)


def test_a_reply_over_many_lines_is_one_line_of_the_log():
    with faulty(lambda call: status(200, json.dumps(call.reply, indent=1).replace("\n", "\r\n").encode())) as server:
        report = jevoss.evaluate(ITEMS, server.url)
    assert figures(report) == clean(jevoss.evaluate) and len(records(report["run"])) == 8


def test_a_redirect_is_named_and_the_other_host_gets_nothing(cli):
    with faulty() as other, faulty(lambda call: status(307, Location=f"{other.url}/v1/systemone")) as server:
        server.models = status(302, Location=f"{other.url}/v1/models")
        result = cli("eval", write_items(20), "--endpoint", server.url, "--api-key", "dummy-key")
    assert result.code == 3 and "redirect" in result.out
    assert not other.calls and not other.listings


@pytest.mark.parametrize(
    ("code", "command", "workers"),
    [*((code, "eval", 1) for code in (400, 404, 429, 500, 529)), (422, "probe", 32), (500, "probe", 32)],
)
def test_a_run_whose_first_calls_all_fail_stops_early_and_names_the_cause(cli, code, command, workers):
    with faulty(lambda call: status(code, {"detail": "model [red]m[/x] is \ud83c unknown"})) as server:
        result = cli(command, write_items(100), "--endpoint", server.url, "--workers", workers, "--run", "r")
    assert result.code == 3 and "jevoss resume r" in result.err
    assert f"HTTP {code}" in result.out and "[red]m[/x] is \\ud83c unknown" in " ".join(result.out.split())
    assert len(records("r")) <= (5 if command == "eval" else 120)


def test_a_server_that_never_answers_stops_the_run():
    with faulty(stall) as server:
        report = jevoss.probe(make_items(100), server.url, timeout=0.02)
    assert report["status"] == "stopped" and "no reply within 0.02 s" in report["warnings"][0]
    assert len(server.calls) < 20


def test_a_server_that_starts_to_refuse_everything_stops_the_run():
    with faulty(lambda call: status(404) if call.n >= 10 else None) as server:
        report = jevoss.evaluate(make_items(200), server.url, workers=1)
    assert (report["status"], len(server.calls)) == ("stopped", 10 + scheduler.LONG_STREAK)


def test_a_wrong_path_is_named(cli):
    with faulty() as server:
        result = cli("eval", write_items(20), "--endpoint", f"{server.url}/api")
    assert result.code == 3 and "HTTP 404, so the endpoint" in " ".join(result.out.split())


def test_a_refused_key_stops_the_run_with_the_servers_message_and_no_retry(cli):
    with faulty(lambda call: status(403, {"detail": "This key was revoked"})) as server:
        result = cli("eval", write_items(20), "--endpoint", server.url, "--run", "r")
    assert result.code == 3 and "This key was revoked" in " ".join(result.out.split())
    assert len(server.calls) == 1 and not records("r")


def test_a_firewalls_page_fails_only_its_item_with_no_retry():
    with faulty(lambda call: status(403, PAGE) if call.item == 3 else None) as server:
        report = jevoss.evaluate(ITEMS, server.url)
    assert (report["status"], report["requests"]["failed"], len(server.calls)) == ("complete", 1, 8)


@pytest.mark.parametrize(
    ("poison", "position"), [(reset, 2), (stall, 0), (lambda call: status(500), 0), (lambda call: status(413), 0)]
)
def test_one_poisonous_item_does_not_stop_a_run(poison, position):
    mark = Run(jevoss.evaluate(ITEMS[:4], Model())["run"]).items[position].state
    with faulty(lambda call: poison(call) if mark in call.body["state"] else None) as server:
        report = jevoss.probe(ITEMS[:4], server.url, workers=1, timeout=0.15 if poison is stall else 60)
    assert report["status"] == "complete"
    assert position in {record["item"] for record in records(report["run"]) if "failure" in record}
    assert report["requests"]["sent"] == report["requests"]["planned"]


def test_a_failed_item_does_not_cost_the_next_its_retries():
    faults = [500] * scheduler.ATTEMPTS["broken"] + [429] * 4
    with faulty(lambda call: status(faults[call.n]) if call.n < len(faults) else None) as server:
        assert jevoss.evaluate(ITEMS, server.url)["requests"]["failed"] == 1


def test_time_outs_are_misses_until_a_resume_answers_them():
    def fault(call):
        if call.item in (8, 9):
            return stall(call)
        answer = call.reply["answers"]["q0"]["choice"]
        wrong = wire(call.body["questions"]["q0"], "tea" if answer != "tea" else "milk")
        return {"answers": {"q0": wrong}, "model": "sim-1"} if call.item in (6, 7) else None

    with faulty(fault, Model()) as server:
        first = jevoss.evaluate(make_items(10), server.url, timeout=0.3, workers=4)
        server.fault, asked = None, len(server.calls)
        second = jevoss.resume(first["run"], timeout=60)
    assert [first["metrics"]["accuracy"][key] for key in ("value", "n")] == [0.6, 10]
    assert first["requests"]["failed"] == 2 and "2 of 10 requests failed" in first["warnings"][0] and not first.complete
    assert [second["metrics"]["accuracy"][key] for key in ("value", "n")] == [0.8, 10]
    assert second.complete and len(server.calls) - asked == 2


def test_a_server_that_dies_stops_the_run_and_a_resume_finishes_it():
    model, state = steady_model(), {"left": 30}

    async def systemone(http):
        state["left"] -= 1
        if state["left"] == 0:
            await state["site"].stop()
        if state["left"] <= 0:
            http.transport.abort()
        return web.json_response(model(await http.json()))

    async def main():
        app = web.Application()
        app.router.add_post("/v1/systemone", systemone)
        runner = web.AppRunner(app)
        await runner.setup()
        state["site"] = web.TCPSite(runner, "127.0.0.1", 0)
        await state["site"].start()
        port = runner.addresses[0][1]
        try:
            stopped = await jevoss.probe_async(ITEMS, f"http://127.0.0.1:{port}", workers=4)
            with pytest.raises(jevoss.RunError, match=f"nothing answers at http://127.0.0.1:{port}"):
                await jevoss.resume_async(stopped["run"])
            state["left"] = 10**6
            await web.TCPSite(runner, "127.0.0.1", port).start()
            return stopped, await jevoss.resume_async(stopped["run"])
        finally:
            await runner.cleanup()

    stopped, resumed = asyncio.run(main())
    assert "nothing answers" in stopped["warnings"][0]
    assert (stopped["requests"]["sent"], stopped["requests"]["failed"]) == (29, 0)
    assert figures(resumed) == clean()


def test_a_resume_without_its_server_says_to_start_it(cli, monkeypatch):
    async def nobody(*_):
        raise CallError("unreachable", "nothing answers")

    with faulty() as server:
        cli("eval", write_items(2), "--endpoint", server.url, "--run", "r")
        monkeypatch.setattr(Transport, "exchange", nobody)
        result = cli("resume", "r")
    assert result.code == 3 and "Start the run's server again" in result.err and "--backend" not in result.err


def test_a_plain_server_reached_by_https_is_named(cli):
    with running(web.Application()) as url:
        result = cli("eval", write_items(20), "--endpoint", url.replace("http", "https"))
    assert result.code == 3 and "no secure connection" in " ".join(result.out.split())
