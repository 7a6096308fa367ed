import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import jevoss
from jevoss.errors import InputError
from jevoss.policy.calibration import (
    apply_calibration,
    conformal_set,
    load_calibration,
    parse_calibration,
    temper,
)
from jevoss.policy.mismatches import fingerprint, mismatches
from jevoss.protocol import FLOOR, Answer, NoAnswer, Reply, Request, answer_from, labels, read_reply, write_reply
from tests.support.models import Model, make_items

JEVALT = {
    "temperatures": {"choice:en": 1.4, "choice": 1.3, "noul": 1.1, "default": 1.2},
    "conformal": {"choice:en": {"0.8": 0.55, "0.9": 0.81}, "default": {"0.9": 0.85}},
    "auto_threshold": {"choice": 0.6},
}
DRINK = {"type": "choice", "instructions": "Which?", "criteria": {"milk": None, "tea": "hot", "soup": None}}
HEAT = {"type": "score", "criteria": ["cold", "warm", "hot"]}
HOT = {"type": "noul", "instructions": "Hot?"}


def calibrated(calibration, question, answer, language=None):
    request = Request("", {"q": question}, language)
    return apply_calibration(parse_calibration(calibration), request, Reply({"q": answer})).answers["q"]


def test_a_file_without_our_keys_loads_even_with_a_byte_order_mark(tmp_path):
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps(JEVALT), encoding="utf-8-sig")
    assert load_calibration(path) == JEVALT
    assert mismatches(parse_calibration(JEVALT), ["any"], [("q", DRINK)]) == []


def test_a_file_of_jevoss_0_1_which_counts_its_items_is_applied(tmp_path):
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps({"temperatures": {"default": 2}, "fitted_on": 400}), encoding="utf-8")
    report = jevoss.evaluate(make_items(20, ("noul",)), Model(p=0.9), calibration=path)
    assert report["warnings"] == []
    assert report["reliability"][0]["probability"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[1]", "JSON object"),
        (b'{"temperatures": ', "not valid JSON"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"format": 2, "temperatures": []}', "Upgrade jevoss"),
        (b'{"format": "1", "temperatures": {}}', "format '1'"),
        (b'{"temperature": 1.2}', 'neither "temperatures"'),
        (b'{"format": 1, "metrics": {}}', "would change nothing"),
        (b'{"temperatures": 1.2}', "Expected `object`.*temperatures"),
        (b'{"temperatures": {"Choice": 1.2}}', "choice.noul.score.*temperatures"),
        (b'{"temperatures": {"noul": 0}}', ">= 1e-06.*temperatures"),
        (b'{"temperatures": {"noul": true}}', "got `bool`"),
        (b'{"temperatures": {"noul": "1.5"}}', "got `str`"),
        (b'{"conformal": {"default": 0.9}}', "Expected `object`.*conformal"),
        (b'{"conformal": {"default": {"90": 0.8}}}', "<= 1.*conformal"),
        (b'{"conformal": {"default": {"0.9": "high"}}}', "got `str`.*conformal"),
        (b'{"temperatures": {}, "fitted_on": {"models": "m"}}', "fitted_on"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "fit.json"
    path.write_bytes(content)
    with pytest.raises(InputError, match=rf"fit\.json.*{cause}"):
        load_calibration(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.json"):
        load_calibration(tmp_path / "absent.json")


@pytest.mark.parametrize("temperature", [0.01, 0.5, 1, 2.41, 50])
def test_tempering_equals_dividing_the_logits(temperature):
    logits = np.array([2.0, -1.5, 0.3, 0.0])
    assert temper(softmax(logits).tolist(), temperature) == pytest.approx(softmax(logits / temperature))


def test_a_rounded_certainty_can_be_softened():
    assert temper((1.0, 0.0), 2)[1] == pytest.approx(FLOOR**0.5 / (1 + FLOOR**0.5))


@pytest.mark.parametrize(
    ("question", "language", "temperature"),
    [(DRINK, "en", 1.4), (DRINK, "de", 1.3), (DRINK, None, 1.3), (HEAT, "en", 1.2)],
)
def test_the_most_specific_temperature_is_used(question, language, temperature):
    answer = answer_from(question, labels(question), [0.7, 0.2, 0.1])
    expected = softmax(np.log([0.7, 0.2, 0.1]) / temperature)
    assert calibrated(JEVALT, question, answer, language).stated == pytest.approx(expected[0])


def test_a_choice_that_is_not_the_likeliest_stays_the_choice():
    answer = calibrated(JEVALT, DRINK, Answer("tea", (0.41, 0.4, 0.19), 0.4))
    assert (answer.label, answer.stated) == ("tea", answer.probs[1])


def test_answers_without_probabilities_or_a_temperature_are_left_alone():
    assert calibrated(JEVALT, DRINK, Answer("tea")) == Answer("tea")
    assert calibrated(JEVALT, DRINK, NoAnswer("refused")) == NoAnswer("refused")
    sure = Answer("yes", (0.0, 1.0), 1.0)
    assert calibrated({"temperatures": {"choice": 3}}, HOT, sure) == sure


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from([DRINK, HEAT, HOT]), st.lists(st.floats(1e-6, 1), min_size=3, max_size=3), st.floats(0.01, 100))
@example(HOT, [0.500000001, 0.499999999, 0], 100)
@example(HEAT, [0.499999998, 0.500000002, 0], 100)
@example(HEAT, [0.333333331, 0.333333331, 0.333333338], 100)
def test_the_label_never_changes_even_after_a_trip_over_the_wire(question, weights, temperature):
    options, request = labels(question), Request("", {"q": question})
    before = answer_from(question, options, weights[: len(options)])
    after = calibrated({"temperatures": {"default": temperature}}, question, before)
    assert read_reply(write_reply(Reply({"q": after}), request), request).answers["q"].label == before.label
    assert sum(after.probs) == pytest.approx(1)


@pytest.mark.parametrize(
    ("kind", "language", "coverage", "expected"),
    [
        ("choice", "en", 0.5, (["b"], 0.8)),
        ("choice", "en", 0.85, (["b", "c", "a"], 0.9)),
        ("score", "en", 0.8, (["b", "c", "a"], 0.9)),
        ("choice", "en", 0.95, None),
        ("noul", "en", 0.8, None),
    ],
)
def test_a_set_uses_the_lowest_level_that_is_enough(kind, language, coverage, expected):
    # 1 - 0.81 is not exactly 0.19, and no option reaches 1 - 0.55.
    assert conformal_set(parse_calibration(JEVALT), kind, language, "abc", (0.19, 0.41, 0.4), coverage) == expected


def test_a_fingerprint_follows_the_wording_and_levels_but_not_option_order():
    assert fingerprint(DRINK) == fingerprint(DRINK | {"criteria": {"soup": None, "milk": None, "tea": "hot"}})
    assert fingerprint(DRINK) != fingerprint(DRINK | {"criteria": {"milk": None, "tea": "iced", "soup": None}})
    assert fingerprint(DRINK) != fingerprint(DRINK | {"instructions": "Which one?"})
    assert fingerprint(HEAT) != fingerprint(HEAT | {"criteria": HEAT["criteria"][::-1]})


def test_another_model_and_other_questions_are_each_said_once():
    fit = parse_calibration(JEVALT | {"fitted_on": {"models": ["m-1"], "questions": {"drink": [fingerprint(DRINK)]}}})
    assert mismatches(fit, ["m-1", "m-1+fallback"], [("drink", DRINK), ("renamed", DRINK)]) == []
    questions = [("drink", HOT), *((f"n{i}", HEAT) for i in range(9))]
    model, wordings = map(str, mismatches(fit, ["m-2", "m-2"], questions))
    assert 'fitted on "m-1", but the answers came from "m-2".' in model
    assert 'this wording of "drink", "n0", "n1", "n2", "n3" and 5 more' in wordings
