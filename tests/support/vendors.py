"""For tests of targets and backends: a clean environment, a scripted loopback server, and the SDKs as referees."""

import asyncio
import json
import os
import re
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import pytest

from jevoss.backends import BACKENDS
from jevoss.backends.base import CallError
from jevoss.protocol import Request, read_reply

KEY = "dummy-key-0123456789"
STATE = "The lift in block C stopped between floors twice today."
QUESTIONS = {
    "trade": {
        "type": "choice",
        "instructions": "Who should be sent?",
        "criteria": {"plumber": None, "lift_engineer": {"covers": ["lifts"]}, "electrician": "Wiring and power"},
    },
    "haste": {"type": "score", "instructions": "How soon?", "criteria": ["This month", "This week", "Today"]},
    "risk": {"type": "noul", "instructions": "Could someone get hurt?", "criteria": {"true": "Injury is plausible"}},
}
ALL = Request(STATE, QUESTIONS)
CHOICE, SCORE, NOUL = (Request(STATE, {name: question}) for name, question in QUESTIONS.items())
_VENDOR_VARIABLE = re.compile(r"(TYPESAFE|OPENAI|OPENROUTER|ANTHROPIC|CLAUDE|CLOUDFLARE|AI_GATEWAY|KEV|JEVALT|LAYA)_")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No vendor's variables, no proxy and no jevoss.toml."""
    for name in list(os.environ):
        if _VENDOR_VARIABLE.match(name) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


class Seen(NamedTuple):
    path: str
    headers: dict
    body: object


class Server:
    """Gives its replies in turn, and the last one from then on. A reply is a body, or (status, body[, headers])."""

    def __init__(self, *replies):
        self.replies = [reply if isinstance(reply, tuple) else (200, reply) for reply in replies]
        self.seen = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        Thread(target=self._http.serve_forever, args=(0.002,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server.script
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        status, body, *extra = script.replies[min(len(script.seen), len(script.replies) - 1)]
        script.seen.append(Seen(self.path, headers, json.loads(sent or "null")))
        if status is None:
            return  # Hangs up without a word.
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **dict(*extra)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def backend_for(target):
    return BACKENDS.get(target.backend)(target)


def attempts(backend, *requests, opened=False):
    """What one attempt at each request gives: a `Sent` or a `CallError`."""

    async def run():
        results = []
        try:
            if opened:
                await backend.open()
            for request in requests:
                backend.check(request)
                try:
                    results.append(await backend.send(request))
                except CallError as error:
                    results.append(error)
        finally:
            await backend.close()
        return results

    return asyncio.run(run())


def ask(target, request, opened=False):
    """The checked reply to one request, or the `CallError`."""
    (sent,) = attempts(backend_for(target), request, opened=opened)
    return sent if isinstance(sent, CallError) else read_reply(sent.reply, request)


def conforms(value, sdk_type):
    """`value`, once an SDK's type has accepted all of it: nothing missing, converted, or unknown to the type."""
    checked = _known(_validator(sdk_type).validate_json(json.dumps(value), strict=True))
    assert checked == value
    return value


@cache
def _validator(sdk_type):
    from pydantic import TypeAdapter
    from pydantic_core import SchemaValidator

    adapter = TypeAdapter(sdk_type)
    adapter.rebuild()
    return SchemaValidator(_with_lists(adapter.core_schema))


def _with_lists(schema):
    # Pydantic checks an Iterable only as it is read, and takes a string for one.
    if isinstance(schema, dict):
        changed = {key: _with_lists(value) for key, value in schema.items()}
        return changed | {"type": "list"} if schema.get("type") == "generator" else changed
    return type(schema)(map(_with_lists, schema)) if type(schema) in (list, tuple) else schema


def _known(value):
    # The SDKs' models keep unknown fields on the side.
    if hasattr(value, "model_fields_set"):
        if hasattr(value, "root"):
            return _known(value.root)
        fields = type(value).model_fields
        return {fields[n].alias or n: _known(getattr(value, n)) for n in value.model_fields_set if n in fields}
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return [_known(item) for item in value] if isinstance(value, list) else value
