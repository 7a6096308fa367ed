import json

import pytest
from msgspec.structs import replace
from openai import OpenAI as Sdk
from openai.types import Decision, DecisionCreateParams, ErrorObject
from typesafe_sdk._schemas.models import SystemOneResponse

from jevoss.errors import InputError
from jevoss.protocol import Answer, NoAnswer, Request, Usage
from jevoss.targets import resolve
from tests.support.vendors import ALL, CHOICE, KEY, STATE, Server, ask, attempts, backend_for, conforms
from tests.support.vendors import clean_environment as clean_environment

TRADE = {
    "name": "trade",
    "type": "choice",
    "choice": "lift_engineer",
    "confidence": 0.5,
    "probabilities": [{"value": value, "probability": 0.33} for value in ("electrician", "lift_engineer", "plumber")],
}
HASTE = {
    "name": "haste",
    "type": "score",
    "score": 0.85,
    "confidence": 0.1,
    "probabilities": [{"value": i, "label": "x", "probability": p} for i, p in ((2, 0.4), (0, 0.55), (1, 0.05))],
}
RISK = {"name": "risk", "type": "predicate", "probability": 0.77}


def decision(*answers):
    usage = {"input_tokens": 210, "output_tokens": 0, "total_tokens": 210}
    usage["input_tokens_details"] = {"cached_tokens": 100, "cache_write_tokens": 10}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return conforms({"model": "gpt-6-luna", "answers": list(answers), "usage": usage}, Decision)


def target(server):
    return resolve("openai-decisions", endpoint=server.url, api_key=KEY)


def sent(request):
    with Server(decision()) as server:
        ask(target(server), request)
    return conforms(server.seen[0].body, DecisionCreateParams)


def test_all_three_types_go_in_one_call_with_their_options_in_order():
    trade, haste, risk = sent(ALL)["questions"]
    assert trade["choices"] == [
        {"value": "plumber"},
        {"value": "lift_engineer", "description": '{"covers":["lifts"]}'},
        {"value": "electrician", "description": "Wiring and power"},
    ]
    assert [level["label"] for level in haste["levels"]] == ["This month", "This week", "Today"]
    assert (risk["type"], risk["instructions"]) == (
        "predicate",
        "Could someone get hurt?\nTrue means: Injury is plausible",
    )


def test_path_and_key_are_those_of_the_official_sdk():
    with Server(decision(TRADE)) as server:
        ask(target(server), CHOICE)
        with Sdk(api_key=KEY, base_url=f"{server.url}/v1") as sdk:
            sdk.decisions.create(**server.seen[0].body)
    ours, theirs = server.seen
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])


def test_an_array_state_is_not_mistaken_for_messages():
    state = [{"role": "system", "content": "Größe"}]
    assert json.loads(sent(replace(CHOICE, state=state))["input"]) == state


def test_a_question_without_instructions_gets_some_and_abstaining_adds_an_option():
    (question,) = sent(Request(STATE, {"q": {"type": "choice", "criteria": {"a": None}}}, abstain=True))["questions"]
    assert question["instructions"]
    assert [choice["value"] for choice in question["choices"]] == ["a", "unknown"]


def test_answers_keep_the_vendors_choice_and_numbers():
    with Server(decision(TRADE, HASTE, RISK)) as server:
        reply = ask(target(server), ALL)
    assert (reply.answers["trade"].label, reply.answers["trade"].stated) == ("lift_engineer", 0.33)
    assert reply.answers["haste"] == Answer("0", (0.55, 0.05, 0.4), 0.55)
    assert reply.answers["risk"] == Answer("yes", (0.23, 0.77), 0.77)
    assert reply.usage == Usage(210, 0, 100, 10)


def test_the_translated_reply_is_one_that_typesafes_sdk_reads_and_the_original_is_kept():
    original = decision(TRADE, HASTE, RISK)
    with Server(original) as server:
        (result,) = attempts(backend_for(target(server)), ALL)
    assert set(SystemOneResponse.model_validate_json(result.reply).answers) == set(ALL.questions)
    assert json.loads(result.raw) == original


@pytest.mark.parametrize(
    ("risk", "reason"), [({"name": "risk", "type": "refusal"}, "refused"), (RISK | {"probability": 1.3}, "1.3")]
)
def test_a_refusal_or_a_bad_number_fails_that_question_alone(risk, reason):
    with Server(decision(TRADE, HASTE, risk)) as server:
        answers = ask(target(server), ALL).answers
    assert reason in answers["risk"].reason
    assert isinstance(answers["trade"], Answer)


def test_unnamed_answers_are_matched_by_order_only_when_none_is_missing():
    unnamed = [answer | {"name": None} for answer in (TRADE, HASTE, RISK)]
    with Server(decision(*unnamed), decision(*unnamed[:2])) as server:
        assert ask(target(server), ALL).answers["risk"].label == "yes"
        assert all(isinstance(answer, NoAnswer) for answer in ask(target(server), ALL).answers.values())


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (Request(STATE, {"q": {"type": "choice", "criteria": {"a": None}}}), '"q" has 1'),
        (Request(STATE, {"q": {"type": "choice", "criteria": dict.fromkeys(map(str, range(256)))}}), "has 256"),
        (Request(STATE, {str(n): {"type": "noul", "instructions": "?"} for n in range(401)}), "401 questions"),
    ],
)
def test_what_the_dialect_cannot_carry_is_refused_before_sending(request_, complaint):
    with Server(decision()) as server, pytest.raises(InputError, match=complaint):
        ask(target(server), request_)
    assert not server.seen


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [(400, None, "rejected"), (401, "invalid_api_key", "denied"), (429, "insufficient_quota", "denied")],
)
def test_errors_are_sorted_by_cause(status, code, cause):
    body = {"error": conforms({"message": "No.", "type": "invalid_request_error", "code": code}, ErrorObject)}
    with Server((status, body)) as server:
        failure = ask(target(server), CHOICE)
    assert (failure.cause, failure.detail) == (cause, "No.")


def test_a_systemone_reply_is_not_this_dialect():
    with Server({"answers": {"trade": {"type": "choice", "choice": "plumber"}}}) as server:
        assert ask(target(server), CHOICE).cause == "rejected"
