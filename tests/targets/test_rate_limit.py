import asyncio
import random
from collections import Counter, deque

import pytest

from jevoss.backends.base import CallError
from tests.support.virtual import now, simulate


class Limited:
    def __init__(self, kind, limit, burst=None, wait=1.0, latency=0.05):
        self.admit, self.limit, self.wait, self.latency = getattr(self, kind), limit, wait, latency
        self.burst = self.tokens = burst or limit
        self.filled, self.windows, self.recent, self.refused = 0, Counter(), deque(), 0

    def bucket(self):
        self.tokens, self.filled = min(self.burst, self.tokens + (now() - self.filled) * self.limit), now()
        self.tokens -= (admitted := self.tokens >= 1)
        return admitted

    def fixed(self):
        self.windows[int(now() + 0.3)] += 1
        return self.windows[int(now() + 0.3)] <= self.limit

    def sliding(self):
        while self.recent and self.recent[0] <= now() - 1:
            self.recent.popleft()
        if admitted := len(self.recent) < self.limit:
            self.recent.append(now())
        return admitted

    async def __call__(self):
        await asyncio.sleep(0.002)
        if not self.admit():
            self.refused += 1
            raise CallError("limited", "HTTP 429", wait=self.wait)
        await asyncio.sleep(self.latency)


def final_rate(outcomes):
    return 199 / (outcomes[-1][0] - outcomes[-200][0])


@pytest.mark.parametrize("latency", [0.001, 0.05, 0.3])
@pytest.mark.parametrize("wait", [1.0, 0.05, None])
@pytest.mark.parametrize(
    ("kind", "burst"), [("bucket", 20), ("bucket", 2), ("bucket", 60), ("fixed", 0), ("sliding", 0)]
)
def test_it_settles_near_two_thirds_of_a_limit(monkeypatch, kind, burst, wait, latency):
    server = Limited(kind, 20, burst, wait, latency)
    outcomes = simulate(monkeypatch, server, 800)
    assert all(outcome.failure is None for _, outcome in outcomes)
    assert server.refused <= 40
    # An allowance of several seconds can carry a trial at too high a rate, and the pace then settles nearer the limit.
    assert 0.49 <= final_rate(outcomes) / 20 <= (1 if burst > 20 else 0.75)


@pytest.mark.parametrize("latency", [0.07, 0.12])
def test_an_allowance_that_builds_up_in_the_pause_does_not_raise_the_pace(monkeypatch, latency):
    assert final_rate(simulate(monkeypatch, Limited("bucket", 20, 20, 1.0, latency), 800)) / 20 <= 0.75


@pytest.mark.parametrize("kind", ["bucket", "fixed", "sliding"])
def test_a_rate_takes_nearly_all_of_the_limit(monkeypatch, kind):
    server = Limited(kind, 20)
    outcomes = simulate(monkeypatch, server, 600, rate=20)
    assert server.refused <= 3
    assert 0.9 <= 600 / outcomes[-1][0] / 20 <= 1.01


@pytest.mark.parametrize("limit", [2, 200])
def test_other_limits_are_found_too(monkeypatch, limit):
    server = Limited("bucket", limit)
    outcomes = simulate(monkeypatch, server, 40 * limit + 200)
    assert all(outcome.failure is None for _, outcome in outcomes)
    assert 0.5 <= final_rate(outcomes) / limit <= 0.8


def test_refusals_that_ignore_our_rate_do_not_bring_it_to_a_crawl(monkeypatch):
    rng = random.Random(0)

    async def serve():
        await asyncio.sleep(0.01)
        if rng.random() < 0.2:
            raise CallError("limited", "HTTP 429", wait=0.01)

    outcomes = simulate(monkeypatch, serve, 1000)
    assert all(outcome.failure is None for _, outcome in outcomes)
    assert outcomes[-1][0] < 60
