"""The formats with a row for each decision."""

import csv
import json
from io import StringIO
from statistics import mean

import pytest

import jevoss
from jevoss.errors import InputError
from tests.support.models import CHOICE, NOUL, Model, make_items, wire
from tests.support.server import serving


def rows(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(StringIO(text[1:], newline="")))


def test_csv_rows_add_up_to_the_reports_figures(made, saved):
    table = rows(saved(made.probe, ".csv"))
    baseline = [row for row in table if row["variant"] == "baseline"]
    assert len(baseline) == made.probe["suite"]["decisions"]
    assert mean(int(row["right"]) for row in baseline) == pytest.approx(made.probe["metrics"]["accuracy"]["value"])
    for name, probe in made.probe["probes"].items():
        for variant, figures in probe["variants"].items():
            values = [
                row["answer"] != row["baseline_answer"]
                for row in table
                if row["probe"] == name and row["variant"] == variant
            ]
            assert (len(values), mean(values)) == (
                figures["flip_rate"]["n"],
                pytest.approx(figures["flip_rate"]["value"]),
            )


@pytest.mark.parametrize(
    ("label", "written"),
    [
        *((text, f"'{text}") for text in ("=2*21", "@sum", "+1+1", "-2+3", "＝1")),
        *((text, text) for text in ("-1", "a=b", 'Größe, "抹茶"\nx')),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_a_formula_stays_text_beside_a_negative_number(saved, label, written):
    question = {"type": "choice", "instructions": "Which?", "criteria": {label: None, "other": None}}
    item = {"id": label, "state": "Tea.", "questions": {label: question}, "targets": {label: {"label": label}}}

    def decide(request):
        return {"answers": {label: wire(question, label, 0.9 if request["state"] == "Tea." else 0.87)}}

    changed = rows(saved(jevoss.probe([item], decide, probes="distractors"), ".csv"))[-1]
    assert [changed[name] for name in ("item", "question", "gold", "answer")] == [written] * 4
    assert [changed[name] for name in ("probability", "right", "probability_change")] == ["0.87", "1", "-0.03"]


def test_a_failure_is_a_wrong_row_without_an_answer(made, saved):
    (failed,) = [r for r in rows(saved(made.hostile, ".csv")) if r["item"].endswith(">0") and not r["probe"]]
    assert (failed["answer"], failed["probability"], failed["right"]) == ("", "", "0")


def test_a_state_out_of_scope_has_no_right_answer(saved):
    report = jevoss.probe(
        make_items(2), lambda request: {"answers": {"q0": wire(CHOICE, "tea")}}, probes="out-of-scope"
    )
    values = [(row["gold"], row["right"]) for row in rows(saved(report, ".csv")) if row["probe"] == "out-of-scope"]
    assert set(values) == {("", "")}


def test_a_comparison_lists_every_target(made, saved):
    assert {row["target"] for row in rows(saved(made.compare, ".csv"))} == {"small", "large"}


def test_decisions_are_aligned_to_their_values(saved):
    targets = {"drink": {"label": "milk", "dist": {"milk": 0.75, "tea": 0.25}}}
    item = {"id": "a", "state": "x", "lang": "de", "tags": ["t"], "targets": targets}
    item["questions"] = {"drink": CHOICE, "hot": NOUL, "lost": NOUL}
    answers = {"drink": wire(CHOICE, "soup", 0.7), "hot": wire(NOUL, "yes", 0.75)}
    drink, hot, lost = map(
        json.loads, saved(jevoss.evaluate([item], lambda _: {"answers": answers}), ".jsonl").splitlines()
    )
    assert drink == {
        "item": "a",
        "field": "drink",
        "kind": "choice",
        "lang": "de",
        "tags": ["t"],
        "values": ["tea", "milk", "soup", "juice"],
        "probs": pytest.approx([0.1, 0.1, 0.7, 0.1]),
        "gold": "milk",
        "gold_dist": [0.25, 0.75, 0, 0],
        "answer": "soup",
    }
    assert (hot["values"], hot["probs"], hot["gold"], hot["gold_dist"]) == (["no", "yes"], [0.25, 0.75], None, None)
    assert (lost["answer"], lost["probs"]) == (None, None)


@pytest.mark.parametrize("name", ["probe", "hostile"])
def test_a_decisions_file_scores_as_its_run_does(made, name):
    report = getattr(made, name)
    report.save("again.jsonl")
    again = jevoss.compare(report["run"], "again.jsonl")["targets"][1]
    for key in ("accuracy", "brier", "ece"):
        assert again["metrics"][key] == pytest.approx(report["metrics"][key])


def test_a_comparison_refuses_a_decisions_file_before_any_request(made, cli):
    with serving(model := Model()) as url:
        result = cli("compare", made.eval["run"], f"new={url}", "--out", "both.jsonl")
    assert (result.code, model.requests) == (2, [])
    assert "jevoss report RUN --out FILE.jsonl" in result.err
    with pytest.raises(InputError, match="one run"):
        made.compare.save("both.jsonl")
