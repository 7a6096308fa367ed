import asyncio

import pytest
from msgspec.structs import replace
from typesafe_sdk._schemas.models import HTTPValidationError, ModelMetadataList, SystemOneRequest, SystemOneResponse

from jevoss.protocol import Usage
from jevoss.targets import resolve
from tests.support.vendors import ALL, KEY, NOUL, Server, ask, backend_for, conforms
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
        (403, {"error": {"message": "Your input was flagged"}}, "rejected", "Your input was flagged"),
        (
            429,
            {"errors": [{"message": "used up your daily free allocation"}]},
            "denied",
            "used up your daily free allocation",
        ),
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
        failure = ask(resolve(server.url), NOUL)
    assert (failure.cause, failure.detail) == (cause, detail)
    assert failure.message.startswith(f"HTTP {status}")


def test_extra_fields_go_in_every_request():
    with Server(REPLY) as server:
        ask(replace(resolve(server.url), extra={"max_len": 4096}), NOUL)
    assert server.seen[0].body["max_len"] == 4096


def test_opening_reads_the_model_list_where_there_is_one():
    models = {"models": [{"name": "jev-latest", "description": "Jev", "release_date": "2026-10-14"}]}
    with Server(conforms(models, ModelMetadataList), (404, b""), b"not JSON") as server:
        assert [opened(resolve(server.url)) for _ in range(3)] == [models, None, None]
    assert server.seen[0].path == "/v1/models"
