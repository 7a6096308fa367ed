import pytest
from aiohttp import web
from msgspec.structs import replace

import jevoss
from jevoss.backends.base import CallError
from jevoss.protocol import Usage
from jevoss.targets import resolve
from tests.support.models import Model, make_items
from tests.support.server import serving
from tests.support.vendors import CHOICE, NOUL, Server, attempts, backend_for
from tests.support.vendors import clean_environment as clean_environment

INVALID = (400, {"detail": {"error_type": "api_usage_error", "message": "Invalid request."}})
REPLY = {"answers": {"risk": {"noul": 0.8}}, "reasoning_mode": "on"}
A, B, C = (replace(NOUL, state=state, language="en") for state in "abc")


def fields_sent(replies, *requests, **options):
    """The optional fields of each attempt, the causes of the failures, and the notes."""
    with Server(*replies) as server:
        backend = backend_for(resolve(server.url, **options))
        results = attempts(backend, *requests)
    sent = [" ".join(sorted(set(seen.body) - {"model", "state", "questions"})) for seen in server.seen]
    return sent, [result.cause for result in results if isinstance(result, CallError)], backend.notes


def test_an_unexplained_refusal_is_tried_without_the_fields_and_two_successes_drop_them():
    sent, causes, notes = fields_sent([INVALID, REPLY, INVALID, REPLY], A, A, B, B, C, reasoning="on")
    assert sent == ["language reasoning", "", "language reasoning", "", ""]
    assert causes == ["adjusted", "adjusted"]
    assert len(notes) == 1 and "reasoning" in notes[0]


def test_a_named_field_is_dropped_alone_after_one_success():
    named = (422, {"detail": [{"loc": ["body", "language"], "msg": "Extra inputs are not permitted"}]})
    sent, _, notes = fields_sent([named, REPLY], A, A, B, replace(C, language="de"), reasoning="on")
    assert (sent, notes) == (["language reasoning", "reasoning", "reasoning", "language reasoning"], [])


@pytest.mark.parametrize("refusal", [INVALID, (422, {"detail": "state: 'my reasoning' holds a reserved marker"})])
def test_a_request_that_is_bad_in_itself_drops_nothing(refusal):
    bad = replace(A, language=None)
    sent, causes, notes = fields_sent([refusal, refusal, REPLY], bad, bad, B, reasoning="on")
    assert (sent, causes, notes) == (["reasoning", "", "language reasoning"], ["adjusted", "rejected"], [])


def test_one_passing_refusal_does_not_drop_a_field_for_good():
    sent, _, _ = fields_sent([INVALID, REPLY], A, A, B, C, reasoning="on")
    assert sent == ["language reasoning", "", "language reasoning", "language reasoning"]


@pytest.mark.parametrize(
    ("replies", "requests"),
    [
        ([REPLY, INVALID], [A, B]),
        ([(400, {"detail": {"error_type": "max_tokens_exceeded"}})], [A]),
        ([(404, b"")], [A]),
    ],
    ids=["fields known to work", "too long", "wrong address"],
)
def test_a_refusal_with_another_cause_is_not_tried_again(replies, requests):
    assert fields_sent(replies, *requests)[1] == ["rejected"]


def test_calls_that_are_refused_together_are_all_answered():
    model = Model()

    def decide(request):
        return web.json_response(INVALID[1], status=400) if "language" in request else model(request)

    with serving(decide) as url:
        items = [item | {"lang": "en"} for item in make_items(40)]
        report = jevoss.evaluate(items, url, workers=32, mode="sampled", samples=4)
    assert (report["requests"]["failed"], len(model.requests), report["warnings"]) == (0, 160, [])


def test_a_call_whose_abstain_was_ignored_is_billed_and_made_again_with_a_real_option():
    reply = {"answers": {"trade": {"probabilities": {"plumber": 1}}}, "usage": {"input_tokens": 9}}
    with Server(reply) as server:
        first, _ = attempts(backend_for(resolve(server.url)), *[replace(CHOICE, abstain=True)] * 2)
    assert (first.cause, first.usage) == ("adjusted", Usage(9))
    again = server.seen[1].body
    assert "abstain" not in again and list(again["questions"]["trade"]["criteria"])[-1] == "unknown"
