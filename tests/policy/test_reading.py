import json
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

import jevoss
from tests.support.policies import QUESTIONS, TUNED, Leaning, content, items, reading_content, write_policy

TEAM, URGENT = (("policy", "questions", name) for name in QUESTIONS)
CALIBRATION = {"floor": 0.001, "scales": [1, 1], "bias": [0, 0], "hidden": {"yes": [0.1, 0]}}


def reply(number=0, name="leaning-1"):
    return Leaning(name)({"state": f"#{number}#", "questions": QUESTIONS | {"team": TUNED}})


def changed(path, value):
    data = content()
    data["policy"]["questions"]["urgent"]["rule"]["calibration"] = json.loads(json.dumps(CALIBRATION))
    reduce(getitem, path[:-1], data)[path[-1]] = value
    return data


def test_an_application_sends_the_questions_and_gets_decisions():
    policy = jevoss.load_policy(write_policy())
    policy.questions["team"]["criteria"].clear()
    assert policy.questions == QUESTIONS | {"team": TUNED}
    assert reply()["answers"]["team"]["choice"] == "Fees"
    assert [(d.answer, d.action) for d in policy.decide(reply()).values()] == [("Fraud", "act"), ("yes", "act")]
    assert policy.decide(json.dumps(reply())) == policy.decide(reply())


def test_a_missing_answer_and_one_without_probabilities_are_reviewed():
    policy, lacking, bare = jevoss.load_policy(content()), reply(), reply()
    del lacking["answers"]["urgent"], bare["answers"]["team"]["probabilities"]
    assert [(d.answer, d.action) for d in policy.decide(lacking).values()] == [("Fees", "review"), (None, "review")]
    assert policy.decide(bare)["team"] == jevoss.Decision("Fees", None, "review", "no probabilities")


def test_decide_warns_of_another_model_and_refuses_what_is_no_raw_reply():
    policy = jevoss.load_policy(content())
    with pytest.warns(UserWarning, match='came from "new"'):
        policy.decide(reply(name="new"))
    for wrong in (reply()["answers"], None, object(), "text"):
        with pytest.raises(jevoss.InputError, match="whole reply"):
            policy.decide(wrong)
    with pytest.raises(jevoss.InputError, match="already been applied"):
        policy.decide(jevoss.ask(items(1)[0], Leaning(), policy=content()))


def test_loading_and_deciding_import_nothing_heavy():
    code = (
        f"import sys, jevoss; jevoss.load_policy({write_policy()!r}).decide({reply()!r}); "
        "print([name for name in ('numpy', 'aiohttp', 'scipy', 'rich', 'typer', 'asyncio') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_text_model_needs_the_state_and_a_turn_against_a_sure_model_is_reviewed():
    policy = jevoss.load_policy(reading_content(sure=0.9))
    assert policy.request("x") == {"state": "x", "questions": policy.questions}
    with pytest.raises(jevoss.InputError, match=r"decide\(reply, state\)"):
        policy.decide(reply())
    cases = [(0, "Hello"), (0, {"notes": ("A BURGLAR!", 3)}), (1, "Hello"), (1, "A burglar!")]
    decisions = [policy.decide(reply(number), state)["urgent"] for number, state in cases]
    assert [(d.answer, d.reason) for d in decisions] == [("no", None), ("yes", None), ("no", None), ("yes", "disputed")]
    assert [d.action for d in decisions] == ["act", "act", "act", "review"]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("policy", "features"), None, "a weight for each"),
        (("policy", "features", "terms"), ["a"], "a number for each"),
        ((*URGENT, "text_model"), None, 'no "text_model"'),
        ((*URGENT, "text_model", "weights"), "AHwAfAB8AHw=", "not finite"),
        ((*URGENT, "text_model", "bias"), [0, 0, 0], "damaged"),
    ],
)
def test_a_damaged_text_model_is_refused(path, value, message):
    data = reading_content()
    reduce(getitem, path[:-1], data)[path[-1]] = value
    with pytest.raises(jevoss.InputError, match=message):
        jevoss.load_policy(data)


def test_a_file_whose_keys_were_sorted_decides_and_asks_the_same():
    fit = jevoss.calibrate(items(60), Leaning(), costs={"review": 1, "mistake": 3}).data
    before, after = jevoss.load_policy(fit), jevoss.load_policy(write_policy(fit, sort_keys=True))
    assert list(after.questions["team"]["criteria"]) == ["Fraud", "Fees", "Cards"]
    assert after.decide(reply()) == before.decide(reply())


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("policy", "format"), 3, "format 3.*Upgrade jevoss"),
        (("policy", "format"), "1", "format '1'"),
        (("policy", "questions"), {}, "at least one question"),
        (("policy", "models"), "one", "damaged.*policy.models"),
        (("policy",), {"automated": {}}, "not a policy"),
        (("fitted_on",), {"items": "many"}, "fitted_on.items"),
        ((*TEAM, "corection"), {}, '"team".*corection'),
        ((*TEAM, "original"), None, '"team" must be an object'),
        ((*TEAM, "tuned", "criteria"), {"Fraud": None}, '"tuned" does not have.*the options'),
        ((*TEAM, "tuned", "type"), "chose", 'question "team" has type'),
        ((*TEAM, "correction", "bias"), [0, 0], '"team": "bias".* must have 3 entries'),
        ((*TEAM, "correction", "weights", 1), [0] * 4, 'rows of "weights" must have 5 entries'),
        ((*TEAM, "correction", "weights", 1, 0), 1e308, r"<= 1e.100.*weights\[1\]\[0\]"),
        ((*TEAM, "correction", "scale"), float("nan"), "line .*NaN"),
        ((*TEAM, "correction", "inputs"), [], "length >= 1.*inputs"),
        ((*TEAM, "correction", "inputs", 0, "form"), "mean", 'first of "inputs"'),
        ((*TEAM, "correction", "inputs", 1, "question"), "gone", 'input "gone" is not a question'),
        ((*TEAM, "correction", "inputs", 1, "labels"), ["yes", "no"], 'input "urgent".*with those labels'),
        ((*TEAM, "correction", "inputs", 0, "floor"), 0, "> 0.*floor"),
        ((*TEAM, "rule", "threshold"), 80, '"team".*rule.threshold'),
        ((*TEAM, "rule", "cutoffs"), {"Loans": {"probability": 0, "doubt": 0}}, "rule names.*Loans"),
        ((*TEAM, "rule", "costs", "wrong"), {"Fees": {"Loans": 1}}, "rule names.*Loans"),
        ((*TEAM, "rule", "costs", "wrong"), {"Fees": {"Fees": 1}}, "a right answer has a cost"),
        ((*URGENT, "rule", "calibration", "scales"), [1], '"urgent".*"calibration" must have 2 entries'),
        ((*URGENT, "rule", "calibration", "hidden", "no"), [1, 0], "adds up to more than 1"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place_and_the_cause(path, value, message):
    with pytest.raises(jevoss.InputError, match=f"^policy.json.*{message}"):
        jevoss.load_policy(write_policy(changed(path, value)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000, "nested"),
        (" " * 16_000_001, "too large"),
        ("[]", "JSON object"),
        ('{"Version": "2012-10-17", "Statement": []}', "not a policy"),
        ('{"temperatures": {"default": 2}}', "--calibration"),
    ],
    ids=["deep", "huge", "array", "foreign", "calibration"],
)
def test_other_files_are_refused(text, message):
    Path("policy.json").write_text(text, encoding="utf-8")
    with pytest.raises(jevoss.InputError, match=f"policy.json.*{message}"):
        jevoss.load_policy("policy.json")


def places(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (*path, key)
        yield from places(node[key], (*path, key))


@pytest.mark.parametrize(
    "value", [None, True, -1, 0, 1e-320, 1e99, float("inf"), "", "Fees", [], [[]], {}, {"Fees": 1}]
)
def test_whatever_loads_can_decide(value):
    for path in places(changed(("complete",), True)):
        with suppress(jevoss.InputError), warnings.catch_warnings(action="ignore"):
            decisions = jevoss.load_policy(changed(path, value)).decide(reply())
            assert all(0 <= each.probability <= 1 for each in decisions.values() if each.answer), path
