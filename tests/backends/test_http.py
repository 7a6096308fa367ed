import gzip
import json
import time
from base64 import b64encode
from email.utils import formatdate
from pathlib import Path

import pytest

import jevoss
from jevoss.backends import http
from jevoss.errors import InputError
from jevoss.protocol import Request
from jevoss.targets import resolve
from tests.support.vendors import KEY, NOUL, Server, ask, attempts, backend_for
from tests.support.vendors import clean_environment as clean_environment

REPLY = {"answers": {"risk": {"type": "noul", "noul": 0.8}}}


@pytest.fixture
def exchanges(monkeypatch):
    """What would have gone to the network."""
    seen = []

    async def exchange(self, method, url, headers, body):
        seen.append((str(url), headers.get("Authorization")))
        return http.Response(500, {}, b"")

    monkeypatch.setattr(http.Transport, "exchange", exchange)
    return seen


@pytest.mark.parametrize(
    ("preset", "url", "key"),
    [
        (None, "http://127.0.0.1:8000/v1/systemone", None),
        ("kev", "http://127.0.0.1:8008/v1/systemone", None),
        ("jev", "https://api.typesafe.ai/v1/systemone", "Bearer dummy-TYPESAFE"),
        ("haiku", "https://api.anthropic.com/v1/messages", "Bearer dummy-ANTHROPIC"),
        ("openai-decisions", "https://api.openai.com/v1/decisions", "Bearer dummy-OPENAI"),
    ],
)
def test_each_default_address_gets_its_own_vendors_key_and_no_other(exchanges, monkeypatch, preset, url, key):
    for vendor in ("TYPESAFE", "ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{vendor}_API_KEY", f"dummy-{vendor}")
    ask(resolve(preset), NOUL)
    assert exchanges == [(url, key)]


@pytest.mark.parametrize(("preset", "variable"), [("jev", "TYPESAFE_API_KEY"), ("opus", "ANTHROPIC_API_KEY")])
def test_a_missing_key_is_named_before_any_data_is_sent(exchanges, preset, variable):
    with pytest.raises(InputError, match=f"Set {variable}"):
        ask(resolve(preset), NOUL, opened=True)
    assert not exchanges


def test_a_host_that_the_client_cannot_read_is_refused(exchanges):
    with pytest.raises(InputError, match="no valid host"):
        ask(resolve("http://127.0.0.256"), NOUL, opened=True)
    assert not exchanges


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "2"}, 2),
        ({"retry-after": "0"}, 0),
        ({"Retry-After": "2", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "2", "Retry-After-Ms": "soon"}, 2),
        ({"Retry-After": "-5"}, None),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "bientôt"}, None),
        ({"Retry-After": "2", "Retry-After-Ms": "é", "X-Note": "é"}, 2),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "inf"}, None),
        ({"Retry-After": "Thu, 01 Jan 2015 00:00:00 GMT"}, None),
        ({}, None),
    ],
)
def test_a_usable_wait_is_passed_on(headers, wait):
    with Server((429, b"", headers)) as server:
        assert ask(resolve(server.url), NOUL).wait == wait


def test_a_wait_can_be_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    assert http.retry_after({"retry-after": formatdate(1_800_000_030, usegmt=True)}) == 30


def test_a_redirect_is_not_followed():
    with Server(REPLY) as elsewhere, Server((307, b"", {"Location": f"{elsewhere.url}/v1/systemone"})) as server:
        assert "redirect" in ask(resolve(server.url, api_key=KEY), NOUL).message
    assert not elsewhere.seen


def test_an_echoed_key_reaches_neither_an_error_nor_a_saved_reply():
    echo = f"Bad header: Bearer {KEY}"
    with Server((401, {"error": echo}), (500, echo.encode()), REPLY | {"debug": echo}) as server:
        *failures, sent = attempts(backend_for(resolve(server.url, api_key=KEY)), NOUL, NOUL, NOUL)
    assert [failure.detail for failure in failures] == ["Bad header: Bearer [hidden]"] * 2
    assert json.loads(sent.reply)["debug"] == "Bad header: Bearer [hidden]"


def test_a_login_in_the_address_becomes_a_header_and_is_hidden_when_echoed():
    token = b64encode(b"ann:p@ss/word").decode()
    with Server((401, {"error": f"p@ss/word, or {token}, is wrong"})) as server:
        failure = ask(resolve(server.url.replace("//", "//ann:p%40ss%2Fword@")), NOUL)
    assert server.seen[0].headers["authorization"] == f"Basic {token}"
    assert failure.detail == "[hidden], or [hidden], is wrong"


def test_a_one_letter_key_does_not_garble_messages():
    with Server((400, {"error": "max_tokens_exceeded"})) as server:
        assert ask(resolve(server.url, api_key="x"), NOUL).detail == "max_tokens_exceeded"


def test_headers_arrive_once_and_one_that_equals_an_option_does_not_corrupt_the_answer():
    request = Request("s", {"q": {"type": "choice", "criteria": {"customer_support": None, "sales": None}}})
    with Server({"answers": {"q": {"type": "choice", "choice": "customer_support"}}}) as server:
        headers = '{ x-team = "customer_support", user-agent = "mine" }'
        Path("jevoss.toml").write_text(f'[targets.t]\nendpoint = "{server.url}"\nheaders = {headers}', encoding="utf-8")
        assert ask(resolve("t"), request).answers["q"].label == "customer_support"
    assert [server.seen[0].headers[name] for name in ("x-team", "user-agent")] == ["customer_support", "mine"]


def test_a_servers_message_is_short_and_can_always_be_encoded():
    with Server((400, b'{"error": "half \\ud83c ' + b"word " * 1000 + b'"}')) as server:
        detail = ask(resolve(server.url), NOUL).detail
    assert detail.encode().startswith(b"half \\ud83c word") and len(detail) <= 300


@pytest.mark.parametrize("compressed", [False, True])
def test_an_oversized_reply_is_refused(monkeypatch, compressed):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    body = b" " * 5000
    with Server((200, gzip.compress(body), {"Content-Encoding": "gzip"}) if compressed else body) as server:
        assert "larger than" in ask(resolve(server.url), NOUL).message


def test_a_dropped_connection_is_broken_and_a_stopped_server_is_unreachable():
    with Server((None, b"")) as server:
        assert ask(resolve(server.url), NOUL).cause == "broken"
    failure = ask(resolve(server.url), NOUL)
    assert (failure.cause, failure.message) == ("unreachable", f"nothing answers at {server.url}")


@pytest.mark.parametrize(
    ("backend", "usage"),
    [
        ("openai", {"prompt_tokens": 7, "completion_tokens": 2}),
        ("openai-decisions", {"input_tokens": 7, "output_tokens": 2}),
        ("anthropic", {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 2}),
    ],
)
def test_an_unusable_reply_is_billed_and_is_retried_only_if_it_could_change(backend, usage):
    other_shape = {"model": "m", "usage": usage, "text": "yes"}
    with Server(other_shape, json.dumps(other_shape).encode()[:-4], other_shape | {"error": "Down"}, b"<p>") as server:
        *billed, page = attempts(backend_for(resolve(server.url, backend=backend)), *[NOUL] * 4)
    assert [error.cause for error in (*billed, page)] == ["rejected", "broken", "broken", "broken"]
    assert "its keys are model, usage, text" in billed[0].message
    assert {(error.model, error.usage.input_tokens, error.usage.output_tokens) for error in billed} == {("m", 7, 2)}
    assert page.usage is None


@pytest.mark.parametrize("backend", ["openai", "anthropic"])
@pytest.mark.parametrize("reasoning", ["off", "on", "auto"])
def test_the_declared_output_limit_is_the_one_that_is_sent(backend, reasoning):
    with Server((500, b"")) as server:
        client = backend_for(resolve(server.url, backend=backend, reasoning=reasoning))
        attempts(client, NOUL)
    assert server.seen[0].body["max_tokens"] == client.output_limit(NOUL)


def test_a_refused_key_is_named_with_its_target(monkeypatch):
    monkeypatch.setenv("BIG_KEY", KEY)
    with Server(REPLY) as first, Server((401, b"")) as second:
        Path("jevoss.toml").write_text(
            f'[targets.big]\nendpoint = "{second.url}"\nkey_env = "BIG_KEY"', encoding="utf-8"
        )
        report = jevoss.evaluate([{"state": "s", "questions": NOUL.questions}], first.url, fallback="big", sure=1)
    assert "was refused for big (BIG_KEY)" in report["warnings"][0]


@pytest.mark.parametrize("value", [b'"cut \\ud83c"', b'"\xff\xfe"', b"NaN"])
@pytest.mark.parametrize("backend", ["systemone", "openai"])
def test_what_json_forbids_in_an_unused_field_costs_no_answer_and_no_retry(backend, value):
    body = json.dumps(REPLY | {"choices": [{"message": {"content": "yes"}}]}).encode()[:-1] + b', "echo": %s}' % value
    item = {"state": "s", "questions": NOUL.questions, "targets": {"risk": {"label": "yes"}}}
    with Server(body) as server:
        report = jevoss.evaluate([item], server.url, backend=backend, run="r")
    assert report["requests"]["retries"] == 0 and jevoss.load_run("r")["metrics"]["accuracy"]["value"] == 1
