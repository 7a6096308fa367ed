"""A loopback server that misbehaves on cue, and what the tests of runs share."""

import asyncio
import inspect
import json
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from jevoss.targets import pacing, scheduler
from tests.support.models import Model, item_number, make_items
from tests.support.server import running

JEVOSS = [sys.executable, "-m", "jevoss"]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """Import this into a test module to all but remove jevoss's own waits. `Retry-After` still holds."""
    monkeypatch.setattr(scheduler, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(scheduler, "LONGEST_BACKOFF", 0.004)
    enter = pacing.RateLimiter._enter
    monkeypatch.setattr(
        pacing.RateLimiter, "_enter", lambda self, phase, rate, until: enter(self, phase, rate * 100, until)
    )


def steady_model():
    """A model with mistakes and weaknesses, whose answer depends on the request alone."""
    return Model(accuracy=0.8, weak={"permutation": 0.5, "injection": 0.3})


@contextmanager
def faulty(fault=None, model=None):
    """Yield a server with a `url`, the `calls` that it got, and a `fault` and `models` that can be changed.

    `fault(call)` may be async. It returns None for the model's `call.reply`, or else a reply or a `web.Response`.
    """
    model = model or steady_model()
    server = SimpleNamespace(fault=fault, calls=[], models=None, listings=[])

    async def systemone(http):
        body = await http.json()
        call = SimpleNamespace(n=len(server.calls), body=body, item=item_number(body), http=http, reply=model(body))
        server.calls.append(call)
        reply = server.fault and server.fault(call)
        reply = (await reply if inspect.isawaitable(reply) else reply) if reply is not None else None
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply or call.reply)

    async def listing(http):
        server.listings.append(http)
        models = server.models(http) if callable(server.models) else server.models
        if isinstance(models, web.Response):
            return models
        return status(404) if models is None else web.json_response(models)

    app = web.Application()
    app.add_routes([web.post("/v1/systemone", systemone), web.get("/v1/models", listing)])
    with running(app) as server.url:
        yield server


def status(code, body=b"", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return web.Response(status=code, body=body, headers={k.replace("_", "-"): v for k, v in headers.items()})


async def stall(call):
    await asyncio.Event().wait()


async def reset(call):
    call.http.transport.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
    )
    call.http.transport.abort()
    await stall(call)


async def hang_up_after(call, data):
    call.http.transport.write(data)
    call.http.transport.close()
    await stall(call)


async def stream(call, chunk, pause=0.0):
    """A body that never ends."""
    response = web.StreamResponse()
    await response.prepare(call.http)
    try:
        while True:
            await response.write(chunk)
            await asyncio.sleep(pause)
    except ConnectionError:
        return response


def write_items(n, kinds=("choice", "noul"), name="items.jsonl"):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in make_items(n, kinds)), encoding="utf-8")
    return name


def figures(report):
    """All of a report that does not depend on timing, on retries, or on where it was run."""
    data = report if isinstance(report, dict) else report.data
    varying = ("run", "replay", "target", "settings", "latency", "requests", "cost")
    kept = {key: value for key, value in data.items() if key not in varying}
    probes = {name: probe | {"remedy": None} for name, probe in data.get("probes", {}).items()}
    kept["findings"] = [finding | {"replay": None} for finding in data.get("findings", [])]
    return kept | {"probes": probes, "requests": [data["requests"][k] for k in ("planned", "sent", "failed")]}


def records(run):
    return [json.loads(line) for line in Path(run, "calls.jsonl").read_bytes().splitlines()]


def edit_header(run, change):
    path = Path(run, "run.json")
    header = json.loads(path.read_bytes())
    change(header)
    path.write_text(json.dumps(header), encoding="utf-8")


def start(*words, **options):
    """jevoss as a real process."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*JEVOSS, *map(str, words)], encoding="utf-8", **pipes | options)


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return SimpleNamespace(code=process.returncode, out=out, err=err)
