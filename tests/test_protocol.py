import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevoss.errors import InputError
from jevoss.protocol import (
    Answer,
    Flag,
    MalformedReplyError,
    NoAnswer,
    Reply,
    Request,
    Usage,
    answer_from,
    check_request,
    labels,
    read_reply,
    read_usage,
    split_models,
    write_reply,
)

NOUL = {"type": "noul", "instructions": "Ripe?"}
SCORE = {"type": "score", "instructions": "Size?", "criteria": ["small", "medium", "large"]}


def choice(*options):
    return {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(options)}


def reply_to(question, answer, abstain=False):
    request = Request("text", {"q": question}, abstain=abstain)
    return read_reply(json.dumps({"answers": {"q": answer}}).encode(), request)


def read(question, answer, abstain=False):
    return reply_to(question, answer, abstain).answers["q"]


def reply_with(values):
    stated = {f"o{i}": value for i, value in enumerate(values)}
    return reply_to(choice(*stated), {"choice": "o0", "probabilities": stated})


@pytest.mark.parametrize("values", [[0.33] * 3, [0.02] * 48 + [0.01] * 12])
def test_rounded_probabilities_are_normalised_and_the_stated_one_is_kept(values):
    stated = {f"o{i}": value for i, value in enumerate(values)}
    answer = read(choice(*stated), {"choice": "o0", "probabilities": stated})
    assert sum(answer.probs) == pytest.approx(1)
    assert answer.stated == values[0] != answer.probs[0]


def test_a_sum_that_rounding_cannot_explain_is_refused():
    assert "add up to 1.2" in read(choice("a", "b"), {"choice": "a", "probabilities": {"a": 0.8, "b": 0.4}}).reason


@pytest.mark.parametrize("stated", [{"milk": 0.41, "tea": 0.40, "soup": 0.19}, {"milk": 0.5, "tea": 0.5}])
def test_the_servers_choice_is_the_answer(stated):
    answer = read(choice(*stated), {"choice": "tea", "probabilities": stated})
    assert (answer.label, answer.stated) == ("tea", stated["tea"])


def test_position_never_settles_a_tie():
    tied = {"probabilities": {"tea": 0.5, "milk": 0.5}}
    assert read(choice("tea", "milk"), tied).label == read(choice("milk", "tea"), tied).label


def test_confidence_is_not_a_probability():
    given = {"choice": "tea", "probabilities": {"tea": 0.7, "milk": 0.3}, "confidence": 0.4}
    assert read(choice("tea", "milk"), given).stated == 0.7


@pytest.mark.parametrize(("value", "label", "stated"), [(0.5, "yes", 0.5), (0.2, "no", 0.8), (1, "yes", 1.0)])
def test_a_noul_is_yes_from_one_half(value, label, stated):
    answer = read(NOUL, {"type": "noul", "noul": value})
    assert (answer.label, answer.stated) == (label, stated)


@pytest.mark.parametrize("value", [1.3, True, -0.1, "0.5", None])
def test_a_noul_that_is_no_probability_fails(value):
    assert isinstance(read(NOUL, {"type": "noul", "noul": value}), NoAnswer)


def test_a_scores_answer_is_its_likeliest_level_not_its_mean():
    answer = read(SCORE, {"score": 0.85, "probabilities": {"2": 0.4, "0": 0.55, "1": 0.05}})
    assert (answer.label, answer.probs) == ("0", (0.55, 0.05, 0.4))


def test_an_unanswered_question_fails_alone():
    reply = read_reply(b'{"answers": {"size": {"score": 2}}}', Request("text", {"size": SCORE, "ripe": NOUL}))
    assert reply.answers["size"] == Answer("2")
    assert isinstance(reply.answers["ripe"], NoAnswer)


def test_no_probability_is_invented():
    assert read(choice("a", "b"), {"choice": "a"}) == Answer("a", None, None)


def test_unknown_is_an_option_only_when_asked_for():
    given = {"choice": "unknown", "probabilities": {"a": 0.1, "b": 0.1, "unknown": 0.8}}
    assert read(choice("a", "b"), given, abstain=True).probs == (0.1, 0.1, 0.8)
    assert isinstance(read(choice("a", "b"), given), NoAnswer)


@pytest.mark.parametrize(
    ("extra", "field", "expected"),
    [
        ({"usage": {"truncated": True}}, "truncated", True),
        ({"truncated": True}, "truncated", True),
        ({"usage": {"state_tokens_dropped": 0, "truncated_questions": []}}, "truncated", False),
        ({"usage": {"cost": 0.25}}, "cost", 0.25),
        ({"provider_metadata": {"gateway": {"cost": "0.5"}}}, "cost", 0.5),
        ({"usage": {"input_tokens": 0, "x_unknown": ["input_tokens"]}}, "input_tokens", None),
    ],
)
@pytest.mark.parametrize("envelope", ["%s", '{"result": %s}', '{"result": {"state": "Completed", "result": %s}}'])
def test_each_dialects_extras_are_read(extra, field, expected, envelope):
    body = envelope % json.dumps({"answers": {"q": {"noul": 0.1}}} | extra)
    reply = read_reply(body.encode(), Request("", {"q": NOUL}))
    assert getattr(reply if field == "truncated" else reply.usage, field) == expected


@pytest.mark.parametrize("body", [b"", b"<html>", b'{"answers": ', b"[]", b'{"answers": []}', b"\xff", b"[" * 100_000])
def test_what_is_no_reply_is_malformed(body):
    with pytest.raises(MalformedReplyError):
        read_reply(body, Request("", {"q": NOUL}))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"State": "x", "questions": {"q": NOUL}}, 'Did you mean "State"'),
        ({"state": 3, "questions": {"q": NOUL}}, "must be text"),
        ({"state": [float("nan")], "questions": {"q": NOUL}}, "NaN"),
        ({"state": json.loads("[" * 70 + "]" * 70), "questions": {"q": NOUL}}, "64 levels"),
        ({"state": "x", "questions": {"q": NOUL | {"type": "Noul"}}}, 'Did you mean "noul"'),
        ({"state": "x", "questions": {"q": NOUL | {"type": " noul "}}}, 'type " noul "'),
        ({"state": "x", "questions": {"q": NOUL | {"instruction": "?"}}}, 'Did you mean "instructions"'),
        ({"state": "x", "questions": {"q": SCORE | {"criteria": {"0": "low"}}}}, "lowest first"),
        ({"state": "x", "questions": {"q": choice(*map(str, range(1001)))}}, "limit is 1,000"),
    ],
)
def test_a_bad_request_names_its_cause(body, cause):
    with pytest.raises(InputError, match=cause):
        check_request(body)


WORDS = st.sampled_from(
    "type choice score noul refusal probabilities criteria instructions state questions a b 0 1 2 usage cost".split()  # noqa: SIM905
)
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.floats(0, 1)
    | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
QUESTIONS = st.sampled_from([NOUL, SCORE, choice("a", "b")])


@given(QUESTIONS, st.dictionaries(WORDS, ANYTHING), st.dictionaries(WORDS, ANYTHING))
def test_any_answer_is_a_distribution_or_a_failure(question, given, others):
    body = json.dumps(others | {"answers": {"q": given}}).encode()
    answer = read_reply(body, Request("", {"q": question})).answers["q"]
    if isinstance(answer, Answer):
        assert answer.label in labels(question)
        assert answer.probs is None or sum(answer.probs) == pytest.approx(1)
    else:
        assert answer.reason


@given(ANYTHING, ANYTHING)
def test_any_request_is_usable_or_refused(state, question):
    try:
        request = check_request({"state": state, "questions": {"q": question}})
    except InputError as error:
        assert str(error)
    else:
        assert labels(request.questions["q"])


@given(QUESTIONS, st.lists(st.floats(0.001, 1), min_size=3, max_size=3))
def test_a_written_reply_reads_back(question, weights):
    request, options = Request("", {"q": question}), labels(question)
    answer = answer_from(question, options, weights[: len(options)])
    again = read_reply(write_reply(Reply({"q": answer}), request), request).answers["q"]
    assert again.label == answer.label
    assert again.probs == pytest.approx(answer.probs, abs=1e-8)


@pytest.mark.parametrize(
    ("body", "steady", "message"),
    [
        (b'{"model": "m", "usage": {"input_tokens": 7}, "output": {}}', True, "its keys are model, usage, output"),
        (b'{"result": {"model": "m", "usage": {"input_tokens": 7}, "answers": []}}', True, "usage, answers"),
        (b'{"model": "m", "usage": {"input_tokens": 7}, "error": {"message": "upstream failed"}}', False, "error"),
        (b'{"model": "m", "usage": {"input_tokens": 7}, "answers": {"q": {"no', False, "not valid JSON"),
    ],
)
def test_a_malformed_reply_says_what_was_billed_and_whether_a_retry_could_help(body, steady, message):
    with pytest.raises(MalformedReplyError, match=message) as raised:
        read_reply(body, Request("", {"q": NOUL}))
    assert (raised.value.cause == "rejected", raised.value.model, raised.value.usage.input_tokens) == (steady, "m", 7)


@pytest.mark.parametrize(
    "values",
    [[0.01] + [0] * 199, [0.62] + [0] * 76, [0.4] + [0] * 999, [0.8001] + [0.0001] * 76, [0.02] * 76, [0, 0]],
    ids=lambda values: f"{sum(values):.2f} over {len(values)}",
)
def test_a_total_that_rounding_cannot_plausibly_explain_fails(values):
    assert "add up to" in reply_with(values).answers["q"].reason


@pytest.mark.parametrize(("top", "others"), [(0.8, 76), (0.6, 199), (0.99, 2), (0.96, 9)])
def test_mass_lost_by_rounding_goes_to_the_less_likely_options(top, others):
    reply = reply_with([top] + [0] * others)
    assert reply.answers["q"].probs == pytest.approx([top] + [(1 - top) / others] * others)
    assert (Flag.LOST_MASS in reply.flags) == (top < 0.95)


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=77), st.integers(1, 12), st.sampled_from([2, 3, 4]))
def test_a_rounded_distribution_keeps_its_order_and_its_top_stays_within_rounding(weights, power, decimals):
    total = sum(weight**power for weight in weights)
    values = sorted((round(weight**power / total, decimals) for weight in weights), reverse=True)
    probs = reply_with(values).answers["q"].probs
    assert list(probs) == sorted(probs, reverse=True) and sum(probs) == pytest.approx(1)
    assert probs[0] <= values[0] + 0.005


@pytest.mark.parametrize(("values", "flagged"), [([0.1, 0.9], True), ([0.4, 0.41, 0.19], False), ([0.5, 0.5], False)])
def test_a_choice_that_is_clearly_not_the_likeliest_decides_and_is_flagged(values, flagged):
    reply = reply_with(values)
    assert (reply.answers["q"].label, Flag.UNLIKELY_CHOICE in reply.flags) == ("o0", flagged)


@pytest.mark.parametrize(
    ("probs", "mean", "level"),
    [
        ([0, 0.4, 0.4, 0.2], 1.8, "2"),
        ([0, 0.4, 0.4, 0.2], None, "2"),
        ([0.2, 0.4, 0.4, 0], None, "1"),
        ([0, 0.5, 0.5, 0], 1.5, "1"),
        ([0, 0.5, 0.5, 0], 1.51, "2"),
    ],
)
def test_tied_levels_go_to_the_one_nearer_the_mean_also_when_written_again(probs, mean, level):
    question = SCORE | {"criteria": list("abcd")}
    reply = reply_to(question, {"score": mean, "probabilities": dict(enumerate(probs))})
    request = Request("", {"q": question})
    assert reply.answers["q"].label == read_reply(write_reply(reply, request), request).answers["q"].label == level


def test_tied_votes_for_levels_go_to_the_one_nearer_the_mean():
    assert answer_from(SCORE | {"criteria": list("abcd")}, list("0123"), [0, 2, 2, 1]).label == "2"


@pytest.mark.parametrize("value", [b'"cut \\ud83c"', b'"\xff"', b"NaN", b"-Infinity"])
def test_what_json_forbids_does_not_matter_in_an_unused_field(value):
    body = b'{"answers": {"q": {"noul": 0.9}}, "echo": %s}' % value
    assert read_reply(body, Request("", {"q": NOUL})).answers["q"].label == "yes"


def test_a_reply_without_unknown_is_flagged_when_abstaining_was_asked_for():
    assert reply_to(choice("a", "b"), {"probabilities": {"a": 1}}, abstain=True).flags == {Flag.ABSTAIN_IGNORED}
    assert not reply_to(choice("a", "unknown"), {"probabilities": {"a": 1}}, abstain=True).flags


def test_an_empty_table_of_probabilities_is_a_bare_label():
    assert read(choice("a", "b"), {"choice": "a", "confidence": 0, "probabilities": {}}) == Answer("a")


def test_flags_and_model_names_survive_writing_and_each_flag_has_a_sentence():
    reply, request = (
        Reply({"q": Answer("no")}, "command-r+", flags=frozenset(Flag), other_models=("big",)),
        Request("", {"q": NOUL}),
    )
    assert read_reply(write_reply(reply, request), request) == reply
    assert all("3 of 1,000" in flag.warning(3, 1000) and "some" in flag.warning() for flag in Flag)


@pytest.mark.parametrize("names", [["command-r+"], ["command-r+", "big"], ["big", "command-r+"], ["a", "@cf/b", "c"]])
def test_the_joined_names_of_an_old_run_are_split(names):
    assert split_models("+".join(names)) == names


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 7, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}},
        {"input_tokens": 3, "output_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": None},
        {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}, "input_tokens": 0},
        {"prompt_tokens": 7, "completion_tokens": 2, "cache_read_input_tokens": 4, "input_tokens_details": None},
    ],
)
def test_every_dialects_usage_includes_the_cached_tokens_once(usage):
    assert read_usage({"usage": usage}) == Usage(7, 2, 4)
