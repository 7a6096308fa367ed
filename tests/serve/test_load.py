"""Budgets, outages and slow callers."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest

import jevoss.serve
from jevoss.targets import pacing
from tests.support.faults import faulty, short_waits, stall, status  # noqa: F401
from tests.support.models import make_items

REQUEST = {key: make_items(1)[0][key] for key in ("state", "questions")}


def post(url, request=REQUEST, timeout=30):
    return httpx.post(f"{url}/v1/systemone", json=request, timeout=timeout, trust_env=False, verify=False).status_code


def test_a_request_too_large_for_the_budget_is_refused_alone(served):
    with faulty() as upstream:
        url = served(upstream.url, price=1, budget=0.1)
        large = REQUEST | {"state": REQUEST["state"] + " word" * 200_000}
        assert [post(url, large), post(url), post(url, large), post(url)] == [402, 200, 402, 200]


def test_an_outage_uses_none_of_the_budget(served):
    with faulty(lambda call: status(500)) as upstream:
        url = served(upstream.url, price=10, budget=0.02)
        assert {post(url) for _ in range(10)} == {502}
        upstream.fault = None
        assert post(url) == 200


def test_calls_of_callers_that_hang_up_are_charged_what_they_cost(served):
    async def slow(call):
        await asyncio.sleep(0.15)
        return call.reply | {"usage": {"cost": 0.03}}

    def hang_up(_):
        with suppress(httpx.TimeoutException):
            return post(url, timeout=0.1)

    with faulty(slow) as upstream:
        url = served(upstream.url, price=0.01, budget=0.1)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(hang_up, range(20)))
        assert len(upstream.calls) <= 3
        assert [post(url) for _ in range(4)][-1] == 402 and len(upstream.calls) == 3


def test_a_hung_model_gets_one_attempt_and_queued_callers_give_up_too(served):
    with faulty(stall) as upstream:
        url = served(upstream.url, timeout=0.5, rate=0.001)
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(post, [url] * 6)) == [504] * 6
    assert len(upstream.calls) == 1


def test_stalled_uploads_keep_nobody_out_and_time_out(served, monkeypatch):
    monkeypatch.setattr(jevoss.serve, "MAX_PENDING", 4)
    monkeypatch.setattr(jevoss.serve, "UPLOAD_SECONDS", 0.5)
    url = httpx.URL(served())
    head = b"POST /v1/systemone HTTP/1.1\r\nHost: localhost\r\n"
    head += b"Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{"
    with ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection((url.host, url.port), 30)) for _ in range(8)]
        for connection in stalled:
            connection.sendall(head)
        assert post(url) == 200
        assert all(b" 408 " in connection.recv(100) for connection in stalled)


def test_uploads_share_a_limit_on_memory(served, monkeypatch):
    monkeypatch.setattr(jevoss.serve, "MAX_UPLOADING_BYTES", 2000)
    url = served()
    assert [post(url, REQUEST | {"state": "x" * 3000}), post(url)] == [529, 200]


@pytest.mark.parametrize("refusals", [1, 3])
def test_old_refusals_do_not_slow_later_callers(monkeypatch, refusals):
    now = time.perf_counter()
    monkeypatch.setattr(pacing, "clock", lambda: now)
    limiter = pacing.RateLimiter(None, online=True)
    for _ in range(refusals):
        now += 1
        limiter.accepted(now - 0.2, now - 0.1)
        limiter.refused(now - 0.1, now, 0.1)
    assert limiter.pacing == (refusals > 1)
    now += 40
    asyncio.run(limiter.wait())
    assert not limiter.pacing
