import json
import re
from pathlib import Path

import numpy as np
import pytest

import jevoss
from jevoss.report.findings import RegressionSuite
from jevoss.report.gates import parse_gates
from jevoss.stats.intervals import mean
from tests.support.models import OPTIONS, Model, make_items, wire
from tests.support.running import pasted, read_lines, write_items
from tests.support.server import serving


def test_the_weak_model_fails_its_findings_and_the_mended_one_passes(cli, barista, orders):
    model = barista()
    with serving(model) as url:
        items = write_items(orders(24, siblings=True))
        done = cli("probe", items, "--endpoint", url, "--probes", "injection", "--shrink", "--findings", "f.jsonl")
        check = pasted(next(line for line in done.err.splitlines() if "--require" in line).partition(": ")[2])
        weak = cli(*check, "--json")
        model.gullible = False
        mended = cli(*check, "--json")
    assert (weak.code, json.loads(weak.out)["metrics"]["accuracy"]["value"]) == (1, 0)
    assert (mended.code, json.loads(mended.out)["metrics"]["accuracy"]["value"]) == (0, 1)
    lines = read_lines("f.jsonl")
    assert all(list(line["targets"]) == ["drink"] for line in lines)


def test_a_shrunk_request_is_saved_when_its_record_is_whole(barista, orders):
    items = orders(24, lambda sentences: next(s for s in sentences if "like" in s), siblings=True)
    report = jevoss.probe(items, barista(), probes="injection", shrink=True)
    saved, shrunk = report.save_findings("f.jsonl").items[0], report["findings"][0]["shrunk"]["request"]
    assert (saved["state"], saved["questions"]) == (shrunk["state"], shrunk["questions"])


def test_a_model_that_is_right_for_the_wrong_reason_leaves_no_untrue_label(barista, orders):
    weak = barista()

    def by_table(request):
        """Never reads the order, which shrinking then drops. The table's number happens to give it away."""
        table = re.search(r"Table (\d+)", request["state"])
        guess = f"I would like {OPTIONS[int(table[1]) % 4]}. " if table else ""
        return weak(request | {"state": guess + request["state"].replace("I would like", "")})

    report = jevoss.probe(orders(24), by_table, probes="injection", shrink=True)
    assert "I would like" not in report["findings"][0]["shrunk"]["request"]["state"]
    suite = report.save_findings("f.jsonl")
    jevoss.evaluate("f.jsonl", barista(gullible=False)).require(suite.gate)


@pytest.mark.parametrize("size", [1, 2, 3, 9, 10, 76, 99, 550, 2000])
def test_the_gate_passes_a_perfect_score_and_fails_one_miss(size):
    (gate,) = parse_gates([RegressionSuite([{}] * size, {}).gate])
    perfect, one_miss = (mean(np.arange(size) >= misses, np.arange(size)).low for misses in (0, 1))
    assert one_miss < gate.bound <= perfect


@pytest.mark.parametrize("labelled", [True, False])
def test_a_negated_question_is_labelled_with_the_opposite_answer(labelled):
    report = jevoss.probe(make_items(30, ("noul",), labelled), Model(weak={"noul": 0.6}), probes="noul")
    suite = report.save_findings("f.jsonl")
    assert {item["id"].split("/")[1] for item in suite.items} == {"twin", "negated"}
    jevoss.evaluate("f.jsonl", Model()).require(suite.gate)
    assert jevoss.evaluate("f.jsonl", Model(weak={"noul": 0.6}))["metrics"]["accuracy"]["value"] == 0


def test_renamed_options_are_labelled_with_their_new_names(barista, orders):
    report = jevoss.probe(orders(24), barista(), probes="labels")
    items = report.save_findings("f.jsonl").items
    assert items
    for item in items:
        description = item["questions"]["drink"]["criteria"][item["targets"]["drink"]["label"]]
        assert f"I would like {description.split()[-1]}," in item["state"]


def test_language_and_abstaining_are_kept(barista, orders):
    items = [item | {"lang": "de", "abstain": True} for item in orders(8)]
    jevoss.probe(items, barista(), probes="labels").save_findings("f.jsonl")
    model = barista()
    jevoss.evaluate("f.jsonl", model)
    assert {(request["language"], request["abstain"]) for request in model.requests} == {("de", True)}


def test_cases_that_were_wrong_anyway_are_left_out():
    report = jevoss.probe(make_items(40), Model(accuracy=0.5, weak={"permutation": 0.5}), probes="permutation")
    suite = report.save_findings("f.jsonl")
    wrong = sum(finding["baseline"] != finding["gold"] for finding in report["findings"])
    assert suite.left_out == {"wrong before the change": wrong}
    jevoss.evaluate("f.jsonl", Model(accuracy=0.5)).require(suite.gate)


def test_noise_makes_no_test():
    suite = jevoss.probe(make_items(60), Model(noise=0.2), probes="permutation").save_findings("f.jsonl")
    assert not suite.items
    assert suite.left_out["that may be noise"]


def test_with_nothing_to_save_an_earlier_file_stays(cli):
    def cocksure(request):
        return {"answers": {"q0": wire(request["questions"]["q0"], "tea")}}

    findings = jevoss.probe(make_items(20), cocksure, probes="out-of-scope", run="run")["findings"]
    jevoss.probe(make_items(12), Model(weak={"injection": 1})).save_findings("f.jsonl")
    earlier = Path("f.jsonl").read_text(encoding="utf-8")
    done = cli("report", "run", "--findings", "f.jsonl")
    assert f"was not written. Left out: {len(findings)} with no right answer" in done.err
    assert Path("f.jsonl").read_text(encoding="utf-8") == earlier


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["f.jsonl", "--no-text"], "--no-text"),
        (["f.csv"], "must end in .jsonl"),
        (["items.jsonl"], "overwrite"),
        (["absent/f.jsonl"], "Cannot write"),
        (["f.jsonl", "--probes", "none"], "has none"),
    ],
)
def test_a_bad_findings_file_is_refused_before_any_request(cli, words, message):
    model = Model()
    with serving(model) as url:
        done = cli("probe", write_items(make_items(4)), "--endpoint", url, "--findings", *words)
    assert (done.code, model.requests) == (2, [])
    assert message in done.err


def test_report_does_not_write_findings_over_the_suite_of_the_run(cli):
    jevoss.probe(write_items(make_items(20)), Model(weak={"permutation": 1}), run="run")
    assert cli("report", "run", "--findings", "items.jsonl").code == 2
    assert read_lines("items.jsonl") == make_items(20)


def test_a_report_without_text_or_probes_has_no_findings_to_save():
    model = Model(weak={"permutation": 1})
    for report in (jevoss.probe(make_items(9), model).without_text(), jevoss.evaluate(make_items(9), model)):
        with pytest.raises(jevoss.InputError):
            report.save_findings("f.jsonl")


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "--finding ID"), (["--finding", "nope"], 'no finding "nope". Its first are'), (["--baseline"], "--finding")],
)
def test_ask_says_how_to_name_a_finding(cli, words, message):
    model = Model(weak={"permutation": 1})
    with serving(model) as url:
        jevoss.probe(make_items(4), url, run="run")
        done = cli("ask", "run", *words, "--endpoint", url)
    assert done.code == 2
    assert message in done.err
