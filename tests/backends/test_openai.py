import json
import math

import pytest
from msgspec.structs import replace
from openai import OpenAI as Sdk
from openai.types import ErrorObject
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

from jevoss.errors import InputError
from jevoss.protocol import Answer, NoAnswer, Request, Usage
from jevoss.targets import resolve
from tests.support.vendors import CHOICE, KEY, NOUL, SCORE, STATE, Server, ask, attempts, backend_for, conforms
from tests.support.vendors import clean_environment as clean_environment

# What llama.cpp and vLLM take beyond OpenAI's schema.
OPEN_SERVER_FIELDS = {"top_k", "min_p", "chat_template_kwargs"}


def completion(content='{"answer": "plumber"}', finish="stop", refusal=None, top=None):
    choice = {"index": 0, "finish_reason": finish}
    choice["message"] = {"role": "assistant", "content": content, "refusal": refusal}
    if top:
        listed = [{"token": token, "logprob": math.log(chance)} for token, chance in top.items()]
        choice["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    usage = {"prompt_tokens": 120, "completion_tokens": 8, "total_tokens": 128}
    usage["prompt_tokens_details"] = {"cached_tokens": 64}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m-1", "choices": [choice], "usage": usage}
    return conforms(body, ChatCompletion)


def error(text, code=None):
    return {"error": conforms({"message": text, "type": "invalid_request_error", "code": code}, ErrorObject)}


def target(server, model="m", **options):
    return resolve(backend="openai", endpoint=server.url, model=model, api_key=KEY, **options)


def sent(request=CHOICE, **options):
    with Server(completion()) as server:
        ask(target(server, **options), request)
    return server.seen[0].body


def by_logprobs(request, top):
    with Server(completion(next(iter(top)), "length", top=top)) as server:
        (answer,) = ask(target(server, mode="logprobs"), request).answers.values()
    return answer


@pytest.mark.parametrize("mode", ["single", "sampled", "logprobs"])
@pytest.mark.parametrize("request_", [CHOICE, SCORE, NOUL])
def test_requests_fit_the_sdks_types(mode, request_):
    assert "max_completion_tokens" in conforms(
        sent(request_, mode=mode, model="gpt-6-luna"), CompletionCreateParamsNonStreaming
    )
    standard = {key: value for key, value in sent(request_, mode=mode).items() if key not in OPEN_SERVER_FIELDS}
    assert "max_tokens" in conforms(standard, CompletionCreateParamsNonStreaming)


def test_the_base_url_variable_leads_where_it_leads_the_sdk(monkeypatch):
    with Server(completion()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/team/openai")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        reply = ask(resolve(backend="openai", model="gpt-6-luna"), CHOICE)
        with Sdk(base_url=f"{server.url}/team/openai", api_key=KEY) as sdk:
            sdk.chat.completions.create(**server.seen[0].body)
    ours, theirs = server.seen
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])
    assert (reply.answers, reply.model, reply.usage) == ({"trade": Answer("plumber")}, "m-1", Usage(120, 8, 64))


def test_without_a_model_the_server_uses_its_own():
    assert "model" not in sent(model=None)


def test_one_answer_is_greedy_and_votes_are_untrimmed_samples():
    assert sent()["temperature"] == sent(mode="shuffled")["temperature"] == 0
    sampled = sent(mode="sampled")
    assert [sampled[key] for key in ("temperature", "top_p", "top_k", "min_p")] == [1, 1, -1, 0]
    assert "seed" not in sampled


def test_reasoning_gets_room_to_think():
    plain, thinking = sent(), sent(reasoning="on")
    assert (plain["reasoning_effort"], plain["chat_template_kwargs"]) == ("none", {"enable_thinking": False})
    assert thinking["chat_template_kwargs"] == {"enable_thinking": True}
    assert thinking["max_tokens"] > plain["max_tokens"]


def test_a_strict_server_is_learnt_within_three_refusals():
    complaints = [
        "Unknown parameter: 'top_k'.",
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "Unsupported value: 'temperature' does not support 1 with this model.",
    ]
    with Server(*[(400, error(text)) for text in complaints], completion()) as server:
        backend = backend_for(target(server, mode="sampled"))
        *refused, _ = attempts(backend, *[CHOICE] * 4)
    assert [failure.cause for failure in refused] == ["adjusted"] * 3
    last = conforms(server.seen[-1].body, CompletionCreateParamsNonStreaming)
    assert set(last) == {"model", "messages", "response_format", "reasoning_effort", "max_completion_tokens"}
    assert len(backend.notes) == 1 and "temperature" in backend.notes[0]


@pytest.mark.parametrize("text", ["2", ' "2" ', '{"answer": 2}', '```json\n{"answer": "2"}\n```'])
def test_a_server_that_ignores_the_schema_is_understood_when_it_is_clear(text):
    with Server(completion(text)) as server:
        assert ask(target(server), SCORE).answers == {"haste": Answer("2")}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"content": None, "refusal": "I cannot help."}, "refused"),
        ({"finish": "length"}, "cut off"),
        ({"finish": "content_filter"}, "filter"),
        ({"content": "Not a plumber, I think"}, "not one of the options"),
        ({"content": json.dumps({"answer": ["plumber"]})}, "not one of the options"),
        ({"content": None}, "not one of the options"),
    ],
)
def test_a_refusal_or_cut_off_is_a_failed_answer_that_is_still_paid_for(fields, reason):
    with Server(completion(**fields)) as server:
        reply = ask(target(server), CHOICE)
    assert reason in reply.answers["trade"].reason
    assert reply.usage.input_tokens == 120


def test_logprobs_sum_a_tokens_spellings_and_report_the_mass():
    answer = by_logprobs(CHOICE, {"The": 0.4, "B": 0.2, " B": 0.05, "b": 0.05, "A": 0.15, "C": 0.05})
    assert answer.label == "lift_engineer"
    assert answer.probs == pytest.approx((0.3, 0.6, 0.1))
    assert answer.label_mass == pytest.approx(0.5)


def test_logprobs_read_nouls_and_scores_by_their_own_words():
    assert by_logprobs(NOUL, {"Yes": 0.6, " no": 0.2}).probs == pytest.approx((0.25, 0.75))
    assert by_logprobs(SCORE, {"2": 0.5, "0": 0.3, "1": 0.2}).probs == pytest.approx((0.3, 0.2, 0.5))


def test_options_that_are_letters_keep_their_own_letter_in_any_order():
    request = Request(STATE, {"q": {"type": "choice", "criteria": {"C": "cat", "A": "ant", "B": "bee"}}})
    assert "C: cat\nA: ant" in sent(request, mode="logprobs")["messages"][1]["content"]
    assert by_logprobs(request, {"A": 0.7, "B": 0.2, "C": 0.1}).label == "A"


def test_an_unlisted_option_is_unlikely_but_not_impossible():
    probs = by_logprobs(CHOICE, {"A": 0.9, "B": 0.05, "so": 0.01}).probs
    assert 0 < probs[2] < 0.01


def test_a_refusal_that_starts_with_i_is_not_the_ninth_option():
    request = Request(STATE, {"q": {"type": "choice", "criteria": dict.fromkeys(f"o{n}" for n in range(12))}})
    assert isinstance(by_logprobs(request, {"I": 0.9, "Sorry": 0.1}), NoAnswer)


def test_a_server_without_logprobs_says_so():
    with Server(completion("A")) as server:
        assert "no token probabilities" in ask(target(server, mode="logprobs"), CHOICE).answers["trade"].reason


def test_more_options_than_listed_tokens_are_refused_before_sending():
    request = Request(STATE, {"q": {"type": "choice", "criteria": dict.fromkeys(f"o{n}" for n in range(20))}})
    assert by_logprobs(request, {"V": 0.9}).label == "o19"
    with Server(completion()) as server, pytest.raises(InputError, match='"q" has 21 options'):
        ask(target(server, mode="logprobs"), replace(request, abstain=True))
    assert not server.seen


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (400, "context_length_exceeded", "rejected"),
        (401, "invalid_api_key", "denied"),
        (429, "rate_limit_exceeded", "limited"),
        (429, "insufficient_quota", "denied"),
        (503, None, "overloaded"),
        (200, "upstream_failed", "broken"),
    ],
)
def test_errors_are_sorted_by_cause_with_the_servers_message(status, code, cause):
    with Server((status, error("It is too long.", code))) as server:
        failure = ask(target(server), CHOICE)
    assert (failure.cause, failure.detail) == (cause, "It is too long.")


def test_a_gateways_own_cost_is_kept_and_a_reply_without_choices_is_broken():
    priced = completion()
    priced["usage"]["cost"] = 0.002
    with Server(priced, priced | {"choices": []}) as server:
        assert ask(target(server), CHOICE).usage.cost == 0.002
        assert ask(target(server), CHOICE).cause == "broken"
