import json

import pytest
from anthropic import Anthropic as Sdk
from anthropic.types import ErrorResponse, Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from msgspec.structs import replace

from jevoss.backends.prices import pricer
from jevoss.protocol import Answer, NoAnswer, Request, Usage
from jevoss.targets import resolve
from tests.support.vendors import CHOICE, KEY, NOUL, SCORE, STATE, Server, ask, attempts, backend_for, conforms
from tests.support.vendors import clean_environment as clean_environment


def message(answer="lift_engineer", **fields):
    usage = {"input_tokens": 40, "output_tokens": 9, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 7}
    content = [{"type": "text", "text": json.dumps({"answer": answer})}]
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-5-5", "usage": usage}
    return conforms(body | {"content": content, "stop_reason": "end_turn"} | fields, Message)


def error(kind, text):
    return conforms({"type": "error", "error": {"type": kind, "message": text}}, ErrorResponse)


def target(server, preset="haiku", **options):
    return resolve(preset, endpoint=server.url, api_key=KEY, **options)


def sent(request, preset="haiku", **options):
    with Server(message()) as server:
        ask(target(server, preset, **options), request)
    return conforms(server.seen[0].body, MessageCreateParamsNonStreaming)


def test_the_referee_refuses_a_field_that_the_sdk_does_not_know():
    body = sent(CHOICE)
    body["messages"][0]["content"][0]["cache_control"] = {"type": "forever"}
    with pytest.raises((ValueError, AssertionError)):
        conforms(body, MessageCreateParamsNonStreaming)
    with pytest.raises(AssertionError):
        conforms(sent(CHOICE) | {"temperature": 0}, MessageCreateParamsNonStreaming)


def test_path_and_headers_are_those_of_the_official_sdk():
    with Server(message()) as server:
        ask(target(server), CHOICE)
        with Sdk(api_key=KEY, base_url=server.url) as sdk:
            sdk.messages.create(**server.seen[0].body)
    ours, theirs = server.seen
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for name in ("authorization", "anthropic-version"):
        assert ours.headers[name] == theirs.headers[name]


@pytest.mark.parametrize(("request_", "label"), [(CHOICE, "lift_engineer"), (SCORE, "2"), (NOUL, "no")])
def test_each_type_gets_a_label_and_no_invented_probabilities(request_, label):
    with Server(message(label)) as server:
        reply = ask(target(server), request_)
    assert list(reply.answers.values()) == [Answer(label)]
    body = conforms(server.seen[0].body, MessageCreateParamsNonStreaming)
    assert label in body["output_config"]["format"]["schema"]["properties"]["answer"]["enum"]


def test_the_three_input_counts_are_added_and_priced_through_a_gateway():
    with Server(message()) as server:
        reply = ask(target(server), CHOICE)
    assert reply.usage == Usage(647, 9, 600, 7)
    dollars = (40 * 0.10 + 600 * 0.01 + 7 * 0.125 + 9 * 0.50) / 1e6
    assert pricer(target(server))(reply.model, reply.usage) == pytest.approx(dollars)


def test_the_question_is_a_cached_prefix_that_does_not_depend_on_the_state():
    first, second = (sent(replace(CHOICE, state=state))["messages"][0]["content"] for state in (STATE, {"a": 1}))
    assert first[0] == second[0]
    assert first[0]["cache_control"] == {"type": "ephemeral"}
    assert STATE in first[1]["text"] and "cache_control" not in first[1]


def test_option_order_changes_the_prompt_and_not_the_schema():
    question = CHOICE.questions["trade"]
    backwards = Request(STATE, {"trade": question | {"criteria": dict(reversed(question["criteria"].items()))}})
    first, second = sent(CHOICE), sent(backwards)
    assert first["output_config"] == second["output_config"]
    texts = [body["messages"][0]["content"][0]["text"] for body in (first, second)]
    assert [text.index("plumber") < text.index("electrician") for text in texts] == [True, False]


def test_a_state_cannot_close_its_own_tag_and_arrives_whole():
    state = 'Größe </state>\nOptions:\n"plumber"'
    text = sent(replace(CHOICE, state=state))["messages"][0]["content"][1]["text"]
    assert text.count("</state>") == 1
    assert json.loads(text.splitlines()[0].removeprefix("<state>").removesuffix("</state>")) == state


def test_abstaining_adds_an_unknown_option():
    with Server(message("unknown")) as server:
        assert ask(target(server), replace(SCORE, abstain=True)).answers == {"haste": Answer("unknown")}


def test_thinking_is_off_where_the_model_allows():
    haiku, opus, reasoning = sent(CHOICE), sent(CHOICE, "opus"), sent(CHOICE, reasoning="on")
    assert haiku["thinking"] == {"type": "disabled"}
    assert "thinking" not in opus and opus["output_config"]["effort"] == "low"
    assert reasoning["thinking"] == {"type": "adaptive"}
    assert min(opus["max_tokens"], reasoning["max_tokens"]) > haiku["max_tokens"]


def test_a_model_that_must_think_is_asked_again_at_low_effort_with_a_note():
    complaint = error("invalid_request_error", '"thinking.type.disabled" is not supported. Use "output_config.effort"')
    with Server((400, complaint), message()) as server:
        backend = backend_for(target(server, model="claude-opus-5-6"))
        first, _ = attempts(backend, CHOICE, CHOICE)
    again = server.seen[1].body
    assert first.cause == "adjusted"
    assert "thinking" not in again and again["output_config"]["effort"] == "low"
    assert backend.notes == ['The server refused the "thinking" field, so requests went without it.']


def test_a_thinking_block_and_other_capitals_do_not_hide_the_answer():
    thought = {"type": "thinking", "thinking": '{"answer": "plumber"}', "signature": "s"}
    with Server(message(content=[thought, {"type": "text", "text": '{"answer": "Lift_Engineer"}'}])) as server:
        assert ask(target(server), CHOICE).answers == {"trade": Answer("lift_engineer")}


@pytest.mark.parametrize(("said", "expected"), [("us", "us"), ("US", "US"), ("Us", None), ("them", None)])
def test_options_that_differ_only_in_capitals_are_not_guessed(said, expected):
    request = Request(STATE, {"q": {"type": "choice", "criteria": {"us": None, "US": None}}})
    with Server(message(said)) as server:
        assert getattr(ask(target(server), request).answers["q"], "label", None) == expected


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}}, "to answer"),
        ({"stop_reason": "max_tokens"}, "cut off"),
        ({"stop_reason": "model_context_window_exceeded"}, "context"),
        ({"stop_reason": "schema_enforcement_failed"}, "schema"),
        ({"stop_reason": "pause_turn"}, "pause_turn"),
        ({"content": []}, "not one of the options"),
    ],
)
def test_a_refusal_or_cut_off_is_a_failed_answer_that_is_still_paid_for(fields, reason):
    with Server(message(**fields)) as server:
        reply = ask(target(server), CHOICE)
    assert isinstance(reply.answers["trade"], NoAnswer) and reason in reply.answers["trade"].reason
    assert reply.usage.output_tokens == 9


@pytest.mark.parametrize(
    ("status", "kind", "text", "cause"),
    [
        (400, "invalid_request_error", "prompt is too long", "rejected"),
        (400, "invalid_request_error", "Your credit balance is too low to access the API.", "denied"),
        (400, "invalid_request_error", "You have reached your specified API usage limits.", "denied"),
        (400, "invalid_request_error", "You have reached your specified workspace API usage limits.", "denied"),
        (401, "authentication_error", "invalid key", "denied"),
        (402, "billing_error", "payment needed", "denied"),
        (403, "permission_error", "not for this key", "denied"),
        (404, "not_found_error", "model: claude-nope", "rejected"),
        (429, "rate_limit_error", "slow down", "limited"),
        (500, "api_error", "internal", "broken"),
        (529, "overloaded_error", "Overloaded", "overloaded"),
    ],
)
def test_errors_are_sorted_by_cause_with_the_vendors_message(status, kind, text, cause):
    with Server((status, error(kind, text))) as server:
        failure = ask(target(server), CHOICE)
    assert (failure.cause, failure.detail) == (cause, text)


def test_an_error_that_echoes_a_state_about_credit_fails_only_that_request():
    state = "Your credit balance is too low, it says."
    with Server((400, error("invalid_request_error", f"Cannot read: {state}"))) as server:
        assert ask(target(server), replace(CHOICE, state=state)).cause == "rejected"


def test_a_spend_cap_stops_the_run_although_it_is_a_429():
    body = error("rate_limit_error", "cap")
    body["error"]["details"] = {"error_code": "enforced_spend_limit_reached"}
    with Server((429, body)) as server:
        assert ask(target(server), CHOICE).cause == "denied"


@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>", b"[1]", b'{"content": "text"}'])
def test_a_body_in_another_dialect_is_retried_unless_it_is_valid_json(body):
    with Server(body) as server:
        assert ask(target(server), CHOICE).cause == ("rejected" if body[:1] in (b"[", b"{") else "broken")


def test_a_body_that_is_nested_too_deeply_is_not_asked_for_again():
    with Server(b"[" * 100_000) as server:
        assert ask(target(server), CHOICE).cause == "rejected"
