"""Real answers of Jev, replayed over HTTP, give the figures that their recorders published."""

import json

import pytest
import yaml

import jevoss
from tests.support.server import serving


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_500_answers_on_boolq(shared_data):
    recorded = {row["item_id"]: row for row in lines(shared_data / "recorded/haiku-decides/jev_boolq.jsonl")}
    questions = {"q": {"type": "noul", "instructions": "Is it so?"}}
    items = [
        {"state": name, "questions": questions, "targets": {"q": {"label": r["gold"]}}} for name, r in recorded.items()
    ]
    with serving(
        lambda request: {"answers": {"q": {"type": "noul", "noul": recorded[request["state"]]["noul"]}}}
    ) as url:
        metrics = jevoss.evaluate(items, url)["metrics"]
    assert [metrics[key]["value"] for key in ("accuracy", "brier", "ece")] == pytest.approx([0.910, 0.1422712, 0.0208])


def wire_form(question):
    criteria = question.get("options") or [
        question["level_descriptions"][level] for level in question.get("levels", [])
    ]
    return {"type": question["type"], "instructions": question["instructions"], "criteria": criteria or None}


@pytest.mark.parametrize(
    ("pack", "file", "expected"),
    [
        ("demo-relevance", "predictions", {None: 15 / 16, "relevant": 0.875, "support": 1}),
        *(
            ("demo-triage", f"predictions{kind}", {None: 28 / 30, "urgency": 0.8, "queue": 1, "refund_request": 1})
            for kind in ("", "-run2", "-shuffled")
        ),
    ],
)
def test_answers_recorded_by_jevassert(shared_data, pack, file, expected):
    folder = shared_data / "recorded/jevassert" / pack
    specs = yaml.safe_load((folder / "pack.yaml").read_bytes())["questions"]
    replies = {row["case_id"]: row for row in lines(folder / f"{file}.jsonl")}
    items = [
        {
            "state": case["id"],
            "questions": {name: wire_form(spec) for name, spec in specs.items()},
            "targets": {
                name: {"label": specs[name]["levels"].index(gold) if "levels" in specs[name] else gold}
                for name, gold in case["expect"].items()
            },
        }
        for case in lines(folder / "cases.jsonl")
    ]
    with serving(lambda request: replies[request["state"]]) as url:
        report = jevoss.evaluate(items, url)
    accuracies = {None: report["metrics"]["accuracy"]} | report["accuracy_by"]["question"]
    assert {name: figure["value"] for name, figure in accuracies.items()} == pytest.approx(expected)
