import numpy as np
import pytest
from sklearn import metrics as reference

import jevoss
from benchmarks import simulate_classes as simulation
from jevoss.analysis.classes import ClassTable, lost_classes
from jevoss.analysis.run_reader import read_table
from jevoss.runs.log import Run
from jevoss.stats.intervals import FIXED
from tests.support.classes import evaluated, fraud, scripted
from tests.support.models import CHOICE, Model, first_option, make_items


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(3))
def test_figures_agree_with_scikit_learn_and_a_failure_is_a_miss(seed):
    rng, options, questions = np.random.default_rng(seed), [*"abcde"], {}
    for name, labels in (("first", "abc"), ("second", "ab")):
        gold = rng.choice([*labels], 80)
        said = np.where(rng.random(80) < 0.6, gold, rng.choice([*"abcd", "" if labels == "ab" else "a"], 80))
        questions[name] = list(zip(gold.tolist(), said.tolist(), strict=True))
    report, macros = evaluated(options=options, **questions), []
    for name, rows in questions.items():
        gold, said = map(np.array, zip(*rows, strict=True))
        classes = [report["classes"][name][label] for label in options]
        scores = reference.precision_recall_fscore_support(gold, said, labels=options, zero_division=np.nan)
        for key, expected in zip(("precision", "recall", "f1"), scores, strict=False):
            assert np.array([c[key]["value"] for c in classes], float) == pytest.approx(expected, nan_ok=True)
        assert [c["labelled"] for c in classes] == scores[3].tolist()
        assert [c["share_answered"]["value"] for c in classes] == pytest.approx([(said == o).mean() for o in options])
        matrix = [[report["confusion_matrix"][name].get(g, {}).get(a, 0) for a in options] for g in options]
        assert matrix == reference.confusion_matrix(gold, said, labels=options).tolist()
        assert [sum(row) + c["unanswered"] for row, c in zip(matrix, classes, strict=True)] == scores[3].tolist()
        f1 = reference.f1_score(gold, said, labels=sorted({*gold, *said} - {""}), average="macro")
        macros.append([reference.balanced_accuracy_score(gold, said), f1])
        figures = report["by_question"][name]
        assert [figures[key]["value"] for key in ("balanced_accuracy", "macro_f1")] == pytest.approx(macros[-1])
    overall = [report["metrics"][key]["value"] for key in ("balanced_accuracy", "macro_f1")]
    assert overall == pytest.approx(np.mean(macros, axis=0))


def test_macro_averages_need_five_groups_of_each_class():
    assert evaluated(q=fraud(5))["metrics"]["balanced_accuracy"]["value"] == 0.5
    items, model = scripted(q=fraud(4))
    copies = jevoss.evaluate([*items, items[0] | {"id": "copy"}], model)
    assert [copies["classes"]["q"]["Fraud"][key] for key in ("labelled", "groups")] == [5, 4]
    for key in ("balanced_accuracy", "macro_f1"):
        assert '"Fraud" of "q" has 4' in copies["metrics"][key]["reason"]
        assert "same label" in evaluated(q=fraud(0), options=["ok", "Fraud"])["metrics"][key]["reason"]


def test_without_labels_there_is_the_share_of_each_answer():
    tea, milk, *_ = jevoss.evaluate(make_items(9, labelled=False), first_option)["classes"]["q0"].values()
    assert (tea["share_answered"]["value"], milk["share_answered"]["value"], tea["answered"]) == (1, 0, 9)
    assert "no labels" in tea["recall"]["reason"]


def test_copies_narrow_no_interval_of_a_class():
    once = make_items(60)
    tenfold = [item | {"id": f"{item['id']}-{copy}"} for copy in range(10) for item in once]
    few, many = (jevoss.evaluate(items, Model(0.8)) for items in (once, tenfold))
    pairs = [(few["metrics"][key], many["metrics"][key]) for key in ("balanced_accuracy", "macro_f1")]
    for key in ("recall", "precision", "f1", "share_answered", "overconfidence"):
        pairs.append((few["classes"]["q0"]["tea"][key], many["classes"]["q0"]["tea"][key]))
    for one, ten in pairs:
        assert ten == pytest.approx(one | {"n": 10 * one["n"]})


def test_an_option_of_one_item_is_no_class_and_many_question_ids_are_capped():
    def item(n, name):
        question = CHOICE | {"criteria": dict.fromkeys([f"tool {n}", "none"])}
        return {"state": f"#{n}#", "questions": {name: question}, "targets": {name: {"label": "none"}}}

    report = jevoss.evaluate([item(n, "q") for n in range(8)], first_option)
    assert list(report["classes"]["q"]) == ["none"] and len(report["confusion_matrix"]["q"]["none"]) == 8
    report = jevoss.evaluate([item(n, f"q{n}") for n in range(120)], first_option)
    assert (report["classes"], len(report["by_question"]), len(report["accuracy_by"]["question"])) == ({}, 100, 120)


_76_CLASSES = [(f"c{n % 76}", f"c{n % 76 + (n < 6)}") for n in range(228)]


@pytest.mark.parametrize(
    ("rows", "lost"),
    [
        (fraud(66, others=1934), True),
        (fraud(2), True),
        (fraud(40, caught=20), True),
        ([("Fraud", "c0")] * 3 + _76_CLASSES, True),
        ([("Fraud", "c0"), *_76_CLASSES], False),
        (fraud(24, caught=36), False),
        (fraud(20, caught=5, others=25) + [("ok", "Fraud")] * 75, False),
    ],
    ids=["0 of 66", "0 of 2", "20 of 60", "0 of 3 among 77", "0 of 1 among 77", "lower but not low", "all are low"],
)
def test_a_lost_class_is_low_and_below_the_rest(rows, lost):
    assert [entry["label"] for entry in evaluated(q=rows)["lost_classes"]] == ["Fraud"] * lost


def test_copies_of_one_miss_lose_no_class():
    items, model = scripted(q=fraud(1))
    assert jevoss.evaluate(items + [items[0] | {"id": f"copy{n}"} for n in range(30)], model)["lost_classes"] == []


def test_a_class_is_lost_by_question_and_by_any_meaning_of_a_hit():
    report = evaluated(one=fraud(20, 0, 60), two=fraud(0, 20, 60))
    table = ClassTable(answers := read_table(Run(report["run"])).baseline, FIXED)
    assert [(each.question, each.label) for each in lost_classes(table)] == [("one", "Fraud")]
    assert lost_classes(table, right=answers.right | (answers.stated < 0.9)) == []


def test_a_whole_question_can_be_lost():
    good, bad = [("a", "a"), ("b", "b")] * 15, [("a", "b"), ("b", "a")] * 15
    (lost,) = evaluated(one=good, two=bad, three=good)["lost_classes"]
    assert (lost["question"], lost["label"], lost["right"], lost["rest"]) == ("two", None, 0, 1)


def test_a_refused_question_is_not_sure_and_is_never_covered():
    rows = [("a", "a"), ("b", "b")] * 30
    report = evaluated(one=rows, two=[("a", "a"), ("b", None)] * 30)
    assert [report["metrics"][key]["value"] for key in ("share_sure", "coverage_at_5pct_error")] == [0.75, 0.75]
    assert report["coverage_curve"][-1]["coverage"] == 0.75


@pytest.mark.parametrize(("design", "n"), [(1, 100), (4, 400), (5, 600)])
def test_intervals_cover_the_truth_and_false_claims_are_rare(design, n):
    shares = list(simulation.coverage(simulation.DESIGNS[design], n, 120, population=200_000).values())
    assert len(shares) > 35 and np.mean(shares) >= 0.94 and min(shares) >= 0.88
    # The limit is 5%, and 120 runs have a standard error of 2 points.
    assert max(simulation.false_claims(simulation.DESIGNS[design], n, 120)) <= 0.09
