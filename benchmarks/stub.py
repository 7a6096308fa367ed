"""The loopback HTTPS server that every tool is timed against. It runs in a process of its own."""

import asyncio
import json
import os
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager, nullcontext
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

import certifi
import msgspec
import uvloop
from aiohttp import web

from jevoss.protocol import labels
from tests.support.models import Model

_NEW_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
_AUTHORITY = "-subj /CN=benchmark -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign"
_SERVER = (
    "-subj /CN=stub -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
    "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
)
_TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def _by_keyword(request):
    """Chooses the option that the state names, as the real protocol would word it."""
    state, answers = str(request["state"]), {}
    for name, question in request["questions"].items():
        options = labels(question)
        chosen = next((option for option in options if option in state), options[0])
        top = 0.55 + hash(state) % 40 / 100
        probabilities = {o: top if o == chosen else (1 - top) / (len(options) - 1) for o in options}
        answers[name] = {"type": "choice", "choice": chosen, "confidence": top, "probabilities": probabilities}
    return {"model": "jev-1.14.0", "answers": answers, "usage": {"input_tokens": 100, "output_tokens": 10}}


class _Stub:
    def __init__(self, delay=0.0, serial=False, limit=None, burst=None, model=None):
        """`limit` is requests a second, from a bucket that holds `burst`. `model` is the keywords of a `Model`."""
        self.delay, self.limit, self.burst = delay, limit, burst or limit
        self.turn = asyncio.Lock() if serial else nullcontext()
        self.decide = _by_keyword if model is None else Model(**model)
        self.tokens, self.filled, self.accepted, self.refused = self.burst, time.monotonic(), [], 0

    async def __call__(self, request):
        if request.path == "/counts":
            counts, self.accepted, self.refused = {"accepted": self.accepted, "refused": self.refused}, [], 0
            return web.json_response(counts)
        if request.method != "POST":
            return web.json_response({"models": [{"name": "jev-latest", "description": "", "release_date": ""}]})
        body, now = await request.read(), time.monotonic()
        if self.limit:
            self.tokens, self.filled = min(self.burst, self.tokens + (now - self.filled) * self.limit), now
            if self.tokens < 1:
                self.refused += 1
                return web.json_response({"detail": "rate limit"}, status=429, headers={"Retry-After": "1"})
            self.tokens -= 1
        self.accepted.append(now)
        if self.delay:
            async with self.turn:
                await asyncio.sleep(self.delay)
        reply = msgspec.json.encode(self.decide(msgspec.json.decode(body)))
        return web.Response(body=reply, content_type="application/json")


def _serve(listener, certificates, settings):
    context = None
    if certificates:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / "server.pem", certificates / "server.key")

    async def forever():
        server = web.Server(_Stub(**settings))
        await asyncio.get_running_loop().create_server(server, sock=listener, backlog=1024, ssl=context)
        await asyncio.Event().wait()

    uvloop.run(forever())


@contextmanager
def _certificates():
    """Yield a folder with a server's certificate, whose authority every program started meanwhile trusts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for options in (_AUTHORITY, _SERVER):
            subprocess.run(f"{_NEW_CERTIFICATE} {options}".split(), cwd=folder, check=True, capture_output=True)
        # With the public authorities too, because loading those is a part of every tool's start-up.
        bundle = folder / "bundle.pem"
        bundle.write_bytes(Path(certifi.where()).read_bytes() + (folder / "ca.pem").read_bytes())
        with patch.dict(os.environ, dict.fromkeys(_TRUST_VARIABLES, str(bundle))):
            yield folder


@contextmanager
def stub(scheme="https", **settings):
    """Yield the base URL of a running `_Stub`."""
    with _certificates() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener, folder if scheme == "https" else None, settings)
        process = get_context("spawn").Process(target=_serve, args=arguments, daemon=True)
        process.start()
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        try:
            counts(url)
            yield url
        finally:
            process.terminate()
            process.join()


def counts(url):
    """The times of the requests accepted since the last look, and the number refused."""
    with urlopen(f"{url}/counts", context=ssl.create_default_context()) as response:
        return json.load(response)
