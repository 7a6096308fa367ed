import asyncio
import random
import statistics

import pytest

from jevoss.backends.base import CallError
from tests.support.virtual import simulate


def lanes(count, seconds):
    """A server that works on `count` calls at once, and queues the rest."""
    free = asyncio.Semaphore(count)

    async def serve():
        async with free:
            await asyncio.sleep(seconds())

    return serve


def loads(outcomes):
    return [outcome.load for _, outcome in outcomes]


def test_it_grows_while_throughput_grows(monkeypatch):
    outcomes = simulate(monkeypatch, lanes(1000, lambda: 0.05), 2000)
    assert loads(outcomes)[:3] == [1, 1, 1]
    assert max(loads(outcomes)) == 128
    assert outcomes[-1][0] < 1.6


@pytest.mark.parametrize("seed", range(5))
def test_uneven_latency_does_not_hold_it_back(monkeypatch, seed):
    rng = random.Random(seed)
    outcomes = simulate(monkeypatch, lanes(1000, lambda: 0.3 * rng.lognormvariate(0, 0.5)), 2000)
    assert outcomes[-1][0] < 2000 * 0.3 / 25


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_serial_server_sees_a_short_queue_and_no_timeouts(monkeypatch, seed):
    rng = random.Random(seed)
    serve = lanes(1, lambda: 10 * (8 if rng.random() < 0.1 else rng.uniform(0.7, 1.3)))
    outcomes = simulate(monkeypatch, serve, 900)
    assert [(o.failure, o.attempts) for _, o in outcomes] == [(None, 1)] * 900
    assert statistics.median(loads(outcomes)) <= 2


@pytest.mark.parametrize("width", [1, 2, 4, 8, 32])
def test_it_settles_near_a_batching_servers_width(monkeypatch, width):
    outcomes = simulate(monkeypatch, lanes(width, lambda: 0.2), 3000)
    assert statistics.median(loads(outcomes)) == width
    assert outcomes[-1][0] < 1.1 * 3000 * 0.2 / width


def test_it_yields_to_a_server_that_turns_calls_away(monkeypatch):
    inside = refused = 0

    async def serve():
        nonlocal inside, refused
        if inside >= 6:
            refused += 1
            raise CallError("overloaded", "HTTP 503")
        inside += 1
        await asyncio.sleep(0.1)
        inside -= 1

    outcomes = simulate(monkeypatch, serve, 1000)
    assert all(outcome.failure is None for _, outcome in outcomes)
    assert 0 < refused < 50


def test_a_time_with_little_to_ask_does_not_hold_it_back(monkeypatch):
    waves = [size for size in (2, 2, 4, 8, 16, 32) for _ in range(25)]
    outcomes = simulate(monkeypatch, lanes(1000, lambda: 0.05), 100, *waves)
    assert outcomes[-1][0] < 1.1 * len(waves) * 0.05


def test_a_serial_server_is_found_out_even_with_little_to_ask(monkeypatch):
    outcomes = simulate(monkeypatch, lanes(1, lambda: 0.05), *[3] * 30, 300)
    assert statistics.median(loads(outcomes[-300:])) <= 2


def test_workers_pins_it(monkeypatch):
    assert set(loads(simulate(monkeypatch, lanes(1, lambda: 0.1), 100, workers=7))[:90]) == {7}


def test_calls_stalled_by_a_full_listen_queue_hold_it_back(monkeypatch):
    waiting, work = 0, lanes(1, lambda: 0.002)

    async def serve():
        nonlocal waiting
        resend = 1
        while waiting >= 6:  # The connection attempt is dropped, and the system tries again ever later.
            await asyncio.sleep(resend)
            resend *= 2
        waiting += 1
        await work()
        waiting -= 1

    outcomes = simulate(monkeypatch, serve, 3000)
    assert max(loads(outcomes)) <= 8
    assert outcomes[-1][0] < 3000 * 0.002 + 4
