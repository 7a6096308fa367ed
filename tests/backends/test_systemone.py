import asyncio

import pytest
from msgspec.structs import replace
from typesafe_sdk._schemas.models import HTTPValidationError, ModelMetadataList, SystemOneRequest, SystemOneResponse

from jevoss.protocol import Usage
from jevoss.targets import resolve
from tests.support.vendors import ALL, KEY, NOUL, Server, ask, attempts, backend_for, conforms
from tests.support.vendors import clean_environment as clean_environment

LEVELS = {"0": "This month", "1": "This week", "2": "Today"}
REPLY = {
    "model": "jev-1.14.0",
    "usage": {"input_tokens": 402, "output_tokens": 71},
    "answers": {
        "trade": {
            "type": "choice",
            "choice": "lift_engineer",
            "confidence": 0.64,
            "probabilities": {"lift_engineer": 0.76, "plumber": 0.0, "electrician": 0.24},
        },
        "haste": {
            "type": "score",
            "score": 1.8,
            "confidence": 0.7,
            "probabilities": {"0": 0.0, "1": 0.2, "2": 0.8},
            "legend": LEVELS,
        },
        "risk": {"type": "noul", "noul": 0.83},
    },
}


def invalid(field, text):
    detail = {"loc": ["body", field], "msg": text, "type": "value_error", "input": {"state": "private language"}}
    return conforms({"detail": [detail]}, HTTPValidationError)


def opened(target):
    async def run():
        backend = backend_for(target)
        try:
            return await backend.open()
        finally:
            await backend.close()

    return asyncio.run(run())


def test_a_request_and_its_reply_fit_the_sdks_schema_and_keep_option_order():
    with Server(conforms(REPLY, SystemOneResponse)) as server:
        reply = ask(resolve(server.url, api_key=KEY), ALL)
    (seen,) = server.seen
    assert (seen.path, seen.headers["authorization"]) == ("/v1/systemone", f"Bearer {KEY}")
    criteria = conforms(seen.body, SystemOneRequest)["questions"]["trade"]["criteria"]
    assert list(criteria) == ["plumber", "lift_engineer", "electrician"]
    assert [answer.label for answer in reply.answers.values()] == ["lift_engineer", "2", "yes"]
    assert (reply.model, reply.usage) == ("jev-1.14.0", Usage(402, 71))


@pytest.mark.parametrize(
    ("status", "body", "cause", "detail"),
    [
        (400, {"detail": {"error_type": "max_tokens_exceeded"}}, "rejected", "max_tokens_exceeded"),
        (400, {"detail": {"error_type": "api_usage_error", "message": "Unknown model"}}, "rejected", "Unknown model"),
        (400, {"detail": "Too many options"}, "rejected", "Too many options"),
        (401, {"detail": {"error_type": "authentication_error", "message": "Bad key"}}, "denied", "Bad key"),
        (402, {"detail": {"error_type": "billing_error"}}, "denied", "billing_error"),
        (403, {"detail": "Not authenticated"}, "denied", "Not authenticated"),
        (403, b"\n<!DOCTYPE html><title>Blocked</title>", "rejected", "an HTML page"),
        (408, b"", "broken", ""),
        (413, {"detail": "Too large"}, "rejected", "Too large"),
        (415, b"Unsupported encoding", "rejected", "Unsupported encoding"),
        (422, invalid("state", "Field required"), "rejected", "body.state: Field required"),
        (429, {"message": "Slow down", "error_type": "rate_limit"}, "limited", "Slow down"),
        (500, {"success": False, "errors": [{"code": 1, "message": "Oops"}]}, "broken", "Oops"),
        (501, {"error": {"message": "Not a decision model"}}, "rejected", "Not a decision model"),
        (503, {"error": "Busy"}, "overloaded", "Busy"),
        (529, b"", "overloaded", ""),
    ],
)
def test_each_known_error_has_its_cause_and_message(status, body, cause, detail):
    with Server((status, body)) as server:
        failure = ask(resolve(server.url), ALL)
    assert (failure.cause, failure.detail) == (cause, detail)
    assert failure.message.startswith(f"HTTP {status}")


def test_a_refused_optional_field_is_dropped_once_and_noted():
    request = replace(NOUL, language="de", abstain=True)
    with Server((422, invalid("abstain", "Extra inputs are not permitted")), REPLY) as server:
        backend = backend_for(resolve(server.url, reasoning="off"))
        first, *_ = attempts(backend, request, request, request)
    assert first.cause == "adjusted"
    assert [set(seen.body) - {"model", "state", "questions"} for seen in server.seen] == [
        {"language", "abstain", "reasoning"},
        {"language", "reasoning"},
        {"language", "reasoning"},
    ]
    assert backend.notes == ['The server refused the "abstain" field, so requests went without it.']


def test_one_refused_language_does_not_silence_the_others():
    french, german = (replace(NOUL, language=code) for code in ("fr", "de"))
    with Server((422, invalid("language", "Should be en, tr or de")), REPLY) as server:
        attempts(backend_for(resolve(server.url)), french, french, german)
    assert [seen.body.get("language") for seen in server.seen] == ["fr", None, "de"]


def test_a_complaint_about_something_else_drops_nothing():
    with Server((422, invalid("state", "Too long"))) as server:
        assert ask(resolve(server.url), replace(NOUL, language="de")).cause == "rejected"


def test_a_vague_complaint_about_unknown_fields_drops_them_all_and_then_stands():
    request = replace(NOUL, language="de", abstain=True)
    with Server((400, {"error": "unknown field in request"})) as server:
        failures = attempts(backend_for(resolve(server.url)), request, request)
    assert [failure.cause for failure in failures] == ["adjusted", "rejected"]


def test_extra_fields_go_in_every_request():
    with Server(REPLY) as server:
        ask(replace(resolve(server.url), extra={"max_len": 4096}), NOUL)
    assert server.seen[0].body["max_len"] == 4096


def test_opening_reads_the_model_list_where_there_is_one():
    models = {"models": [{"name": "jev-latest", "description": "Jev", "release_date": "2026-10-14"}]}
    with Server(conforms(models, ModelMetadataList), (404, b""), b"not JSON") as server:
        assert [opened(resolve(server.url)) for _ in range(3)] == [models, None, None]
    assert server.seen[0].path == "/v1/models"
