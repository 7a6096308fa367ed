import json
import math
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevoss
from jevoss.errors import InputError
from jevoss.report.gates import apply_gate, parse_gates
from jevoss.results.base import to_json
from jevoss.results.estimate import Estimate, missing
from jevoss.results.messages import Reason
from jevoss.stats.intervals import difference
from tests.support import policies
from tests.support.classes import evaluated, fraud, scripted
from tests.support.logs import choice, plain_calls, without
from tests.support.models import Model, make_items


def result(text, figure=None, **interval):
    return to_json(apply_gate(*parse_gates([text]), figure or Estimate(**interval, n=100)))


@pytest.mark.parametrize(
    ("text", "passed", "more_items"),
    [
        ("accuracy>=0.85", True, False),
        ("accuracy > 0.85", False, True),
        ("accuracy>=88%", False, True),
        ("accuracy>=0.92", False, False),
        ("accuracy<=0.94", True, False),
        ("accuracy<=0.93", False, True),
    ],
)
def test_the_unfavourable_end_decides(text, passed, more_items):
    gate = result(text, value=0.9, low=0.85, high=0.94)
    assert (gate["passed"], gate["items_factor"] is not None) == (passed, more_items)


def test_what_could_not_be_measured_fails():
    gate = result("accuracy>=0", missing(Reason.NO_LABELS))
    assert not gate["passed"]
    assert "no labels" in gate["reason"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("acuracy>=0.9", 'Did you mean "accuracy"'),
        ("accuracy", "in quotes"),
        ("accuracy>=90", "fractions"),
        ("accuracy>=nan", "a number"),
        ("injection.hijak_rate<=0.1", "injection.hijack_rate"),
        ("injection.nonesuch.hijack_rate<=0.1", "does not have"),
        ("permutation.hijack_rate<=0.1", "does not have"),
        ("injection.any_flip_rate<=0.1", "cannot be gated"),
        ("diff.accuracy>=0", "compare"),
        ("diff.recall[tea]>=0", "compare"),
        ("recall>=0.9", r"recall\[LABEL\]"),
        ("recal[tea]>=0.9", 'Did you mean "recall"'),
        ("recall[tee]>=0.9", 'Did you mean "tea"'),
        ("recall[]>=0.9", 'Choose from: "tea", "milk"'),
        ("recall[q0]>=0.9", r"accuracy\[q0\]"),
        ("accuracy[tea]>=0.9", r"recall\[tea\]"),
        ("injection.hijack_rate[tee]<=0.1", 'Did you mean "tea"'),
        ("injection.authority.hijack_rate[tea]<=0.1", "takes no class"),
        ("cost.total[tea]<=1", "takes no class"),
    ],
)
def test_a_bad_gate_is_refused_before_any_request(text, cause):
    model = Model()
    with pytest.raises(InputError, match=cause):
        jevoss.probe(make_items(8), model, require=text)
    assert model.requests == []


def test_gates_reach_variants_and_latency():
    gates = ["injection.authority.hijack_rate<=0.2", "distractors.flip_rate<=0.2", "latency.p50<=60", "cost.total<=1"]
    report = jevoss.probe(make_items(60), Model(weak={"distractors": 0.5}), require=gates)
    assert [gate["passed"] for gate in report["gates"]] == [True, False, True, False]


@given(st.text("acy.<>=%-+01e []", max_size=14) | st.text(max_size=14))
def test_any_text_is_a_gate_or_is_refused(text):
    try:
        (gate,) = parse_gates([text])
    except InputError as error:
        assert "gate" in str(error)
    else:
        assert gate.sign in text


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3).map(sorted), st.integers(0, 100))
def test_opposite_gates_never_both_pass(figure, bound):
    figure = dict(zip(("low", "value", "high"), figure, strict=True))
    assert not all(result(f"accuracy{sign}{bound}%", **figure)["passed"] for sign in (">=", "<"))


def test_a_narrow_miss_is_not_rounded_onto_the_bound():
    assert result("accuracy>=0.9", value=0.8996, low=0.88, high=0.92)["reason"] == "it is 0.8996"
    assert "could be 0.89997;" in result("accuracy>=0.9", value=0.92, low=0.89997, high=0.94)["reason"]


@pytest.mark.parametrize("each_way", [0, 10])
def test_the_items_said_to_be_missing_prove_that_nothing_was_lost(each_way):
    def gate(times):
        item = np.arange(100 * times)
        return result("diff.accuracy>=-0.01", difference(item % 100 < each_way, item % 100 >= 100 - each_way, item))

    times = math.ceil(gate(1)["items_factor"])
    assert gate(times)["passed"]
    assert not gate(times // 2)["passed"]


@pytest.mark.parametrize("label", ["Fraud", "two words", "a:b", "x]>=1", "[a] <b>", "-1", "it's", "İade", "W" * 400])
def test_a_gate_that_passes_beside_a_lost_class_names_one_that_catches_it(cli, label):
    run = evaluated(team=[(label, "ok")] * 6 + [("ok", "ok")] * 194)["run"]
    done = cli("report", run, "--json", "--require", "accuracy>=0.8")
    reason = json.loads(done.out)["gates"][0]["reason"]
    assert done.code == 0 and f'But "{label[:30]}' in reason and "is lost, with 0 of 6 right" in reason
    done = cli("report", run, "--json", *shlex.split(reason.partition("add ")[2]))
    assert done.code == 1 and json.loads(done.out)["gates"][0]["figure"]["n"] == 6


def test_gates_take_classes_and_questions():
    report = evaluated(team=fraud(8, 2, 90), other=fraud(0, 50, 50), third=[("A", "A"), ("a", "A")] * 50)
    expected = {
        "recall[team:Fraud]": 0.2,
        "recall[ OTHER:fraud ]": 1,
        "precision[team:ok]": 90 / 98,
        "f1[team:Fraud]": 1 / 3,
        "share_answered[A]": 1,
        "overconfidence[A]": 0.3,
        "recall[a]": 0,
        "accuracy[team]": 0.92,
        "balanced_accuracy[Team]": 0.6,
        "ece[other]": 0.2,
    }
    gates = report.gated([f"{key}>=0" for key in expected])["gates"]
    assert {gate["key"]: gate["figure"]["value"] for gate in gates} == pytest.approx(expected)
    assert [gate["key"] for gate in gates if "lost" in gate["reason"]] == ["accuracy[team]", "balanced_accuracy[Team]"]
    assert "'recall[team:Fraud]>=0.5'" in gates[-2]["reason"]
    with pytest.raises(InputError, match='"team:Fraud", "other:Fraud"'):
        report.gated("recall[Fraud]>=0.9")


def test_a_lost_question_is_named_and_a_class_without_cases_fails():
    good, bad = [("a", "a"), ("b", "b")] * 15, [("a", "b"), ("b", "a")] * 15
    report = evaluated(one=good, two=bad, options=[*"abc"])
    passed, unmeasured = report.gated(["accuracy>=0.3", "recall[one:c]>=0"])["gates"]
    assert not report.gated(shlex.split(passed["reason"].partition("add ")[2])[1]).passed
    assert not unmeasured["passed"] and "no item has this label" in unmeasured["reason"]


@pytest.mark.parametrize("key", ["recall[Fraud]", "f1[Fraud]", "accuracy"])
@pytest.mark.parametrize(("missed", "caught", "copies"), [(0, 4, 1), (1, 19, 1), (0, 5, 4)])
def test_the_items_said_to_be_missing_prove_a_gate_on_a_small_class(key, missed, caught, copies):
    def gate(times):
        items, model = scripted(q=fraud(missed, caught, 2) * times)
        copied = [item | {"id": f"{item['id']}-{n}"} for item in items for n in range(copies)]
        return jevoss.evaluate(copied, model, require=f"{key}>=0.9")["gates"][0]

    first = gate(1)
    assert ("new groups" in first["reason"]) == (copies > 1)
    assert gate(math.ceil(first["items_factor"]))["passed"] and not gate(int(first["items_factor"] / 1.5))["passed"]


def test_a_probe_gate_that_passes_beside_a_weak_class_names_one_that_catches_it():
    items, steady = scripted(Fraud=fraud(0, 15, 385), options=["Fraud", "ok", "unused"])
    _, swayed = scripted(Fraud=fraud(15, 0, 385), options=["Fraud", "ok", "unused"])

    async def model(request):
        return await (swayed if len(request["state"]) > 200 else steady)(request)

    report = jevoss.probe(items, model, probes="distractors", limit=400)
    for text in ("distractors.flip_rate<=0.1", "distractors.shift<=0.1", "distractors.flip_rate[ok]<=0.1"):
        (gate,) = report.gated(text)["gates"]
        assert gate["passed"] and 'But distractors is weak in "Fraud:Fraud"' in gate["reason"]
        assert report.gated(shlex.split(gate["reason"].partition("add ")[2])[1])["gates"][0]["reason"] == "it is 1"
    whole, unused = report.gated(["distractors.flip_rate[Fraud:]<=1", "distractors.flip_rate[unused]<=1"])["gates"]
    assert whole["figure"]["value"] == 15 / 400 and not unused["passed"] and "had no item" in unused["reason"]
    with pytest.raises(InputError, match='"Fraud:Fraud", "Fraud:"'):
        report.gated("distractors.flip_rate[Fraud]<=0.1")


def test_in_a_comparison_a_class_gate_is_about_the_last_target_or_the_change():
    runs = [f"{name}={evaluated(q=fraud(missed, 10 - missed, 290))['run']}" for name, missed in (("a", 0), ("b", 10))]
    expected = {"recall[Fraud]": 0, "diff.recall[fraud]": -1, "diff.f1[q:Fraud]": -1, "diff.precision[ok]": -1 / 30}
    expected |= {"diff.changed": 1 / 30, "diff.accuracy": -1 / 30}
    gates = jevoss.compare(*runs, require=[f"{key}>=-0.1" for key in expected])["gates"]
    assert {gate["key"]: gate["figure"]["value"] for gate in gates} == pytest.approx(expected)
    assert [gate["passed"] for gate in gates] == [True, False, False, True, True, True]
    assert '"Fraud" is lost' in gates[-1]["reason"]


@pytest.mark.parametrize("text", ["diff.recall[tee]>=0", "diff.accuracy[q0]>=0", "changed<=0.1"])
def test_a_comparison_refuses_a_bad_gate_before_any_request(text):
    model = Model()
    with pytest.raises(InputError, match="gate"):
        jevoss.compare(model, Model(name="other"), suite=make_items(8), require=text)
    assert model.requests == []


def logged_with_time_outs(rng, recall, timed_out, labelled=1.0, calls=1000):
    """A fifth of the calls are about an account. A share of those time out, and so have no label."""
    log = []
    for number in range(calls):
        label = "Account" if rng.random() < 0.2 else "Other"
        if label == "Account" and rng.random() < timed_out:
            log.append({"id": number, "error": "timeout"})
            continue
        answer = label if label == "Other" or rng.random() < recall / (1 - timed_out) else "Other"
        call = choice({option: 0.9 if option == answer else 0.1 for option in ("Account", "Other")}, id=number)
        log.append(call | {"labels": {"q": label}} if rng.random() < labelled else call)
    return jevoss.import_log(log)


@pytest.mark.parametrize("labelled", [1, 0.5])
def test_a_gate_on_a_class_allows_for_failed_calls_that_may_all_be_of_it(labelled):
    rng = np.random.default_rng(0)

    def passes(recall, timed_out, runs):
        reports = (logged_with_time_outs(rng, recall, timed_out, labelled) for _ in range(runs))
        return np.mean([report.gated("recall[Account]>=0.85").passed for report in reports])

    assert passes(0.82, 0.16, runs=20) <= 0.05
    assert passes(0.97, 0.01, runs=5) == 1


def test_a_log_with_many_time_outs_passes_no_gate_on_latency():
    calls = [call | {"latency_ms": 50} for call in plain_calls(40)]
    failed = [call | {"error": "timeout"} for call in without(calls[:10], "response")]
    assert jevoss.import_log(calls, require="latency.p95<=1").passed
    assert not jevoss.import_log([*failed, *calls[10:]], require="latency.p95<=1").passed


@pytest.mark.parametrize("change", ["none", "model", "mode"])
def test_no_gate_on_a_policy_carries_over_to_another_model_or_mode(change):
    policy = policies.content() | ({"target": {"mode": "stated"}} if change == "mode" else {})
    model = policies.Leaning("leaning-2" if change == "model" else "leaning-1")
    report = jevoss.evaluate(policies.items(30), model, policy=policy, require=["policy.automated>=0", "accuracy>=0"])
    on_policy, on_answers = report["gates"]
    assert (on_policy["passed"], on_answers["passed"]) == (change == "none", True)
    assert ("another model or mode" in on_policy["reason"]) == (change != "none") == bool(report["doubts"])
