from pathlib import Path

import pytest

import jevoss
from jevoss.commands.compare.decisions_reader import read_decisions
from tests.support.models import Model, make_items

LINE = {"item": "t-1", "field": "drink", "kind": "choice", "lang": "en", "values": ["tea", "milk"]}
LINE |= {"probs": [0.3, 0.7], "gold": "milk", "gold_dist": None, "tags": []}


def only_answer(jsonl, **changes):
    answers = read_decisions(Path(jsonl("d.jsonl", [LINE | changes])))[0].baseline
    return answers.label_text(0, answers.label[0]), answers.label_text(0, answers.gold[0])


def test_a_run_and_its_decisions_file_do_not_differ():
    report = jevoss.evaluate(make_items(30, ("choice", "noul", "score")), Model(0.7))
    report.save("d.jsonl")
    result = jevoss.compare(report, Path("d.jsonl"))
    figures = result["pairs"][0]["differences"]
    assert [figures[key]["value"] for key in ("accuracy", "brier", "ece", "mae")] == pytest.approx([0] * 4, abs=1e-8)
    assert (figures["accuracy"]["n"], result["warnings"], result["disagreements"]) == (90, [], [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("milk", "milk")),
        ({"gold": 0}, ("milk", "tea")),
        ({"gold": None}, ("milk", None)),
        ({"answer": "tea"}, ("tea", "milk")),
        ({"answer": None}, (None, "milk")),
        ({"answer": "tea", "probs": None}, ("tea", "milk")),
        ({"probs": [0.5, 0.5], "values": ["milk", "tea"]}, ("tea", "milk")),
        ({"probs": ["0.3", "0.7"]}, ("milk", "milk")),
        ({"values": [1, 2], "gold": 1}, ("2", "1")),
        ({"values": ["1", "0"], "gold": "1"}, ("0", "1")),
        ({"kind": "noul", "values": ["no", "yes"], "probs": [0.5, 0.5], "gold": False}, ("yes", "no")),
        ({"kind": "noul", "values": ["yes", "no"], "gold": 0}, ("no", "yes")),
        ({"kind": "score", "values": [0, 1], "gold": "0"}, ("1", "0")),
    ],
)
def test_a_line_gives_its_answer_and_gold(jsonl, changes, expected):
    assert only_answer(jsonl, **changes) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"item": "t-1"}, 'an earlier line already answers "drink"'),
        ({"gold": "Milk"}, 'Did you mean "milk"'),
        ({"gold": 2}, "not one of"),
        ({"probs": [1]}, "1 numbers for 2 values"),
        ({"probs": [0.2, 0.2]}, "adds up to 0.4"),
        ({"probs": [30, 70]}, "probs"),
        ({"gold_dist": [0, 0]}, "adds up to 0"),
        ({"values": ["tea", "tea"]}, "twice"),
        ({"kind": "noul"}, "of a noul"),
        ({"kind": "rank"}, "Invalid enum value 'rank'"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(jsonl, changes, cause):
    with pytest.raises(jevoss.InputError, match=rf"d\.jsonl, line 2: .*{cause}"):
        read_decisions(Path(jsonl("d.jsonl", [LINE, LINE | {"item": "t-2"} | changes])))


def test_ids_and_tags_are_read_as_in_any_other_file(jsonl):
    (item,) = read_decisions(Path(jsonl("d.jsonl", [LINE | {"item": 7.0, "tags": "vip,eu"}])))[0].decisions.items
    assert (item.id, item.tags) == ("7", ("vip", "eu"))


def test_items_or_a_json_report_in_place_of_decisions_are_explained(jsonl):
    with pytest.raises(jevoss.InputError, match="use --suite"):
        read_decisions(Path(jsonl("items.jsonl", make_items(1))))
    jevoss.evaluate(make_items(2), Model()).save("report.json")
    with pytest.raises(jevoss.InputError, match="run's folder"):
        read_decisions(Path("report.json"))
