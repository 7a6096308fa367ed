"""`probe --variants` and `--field`."""

import json
from collections import Counter
from pathlib import Path

import pytest

import jevoss
from jevoss.protocol import labels
from tests.support.models import CHOICE, NOUL, Model, first_option, gold, item_number, make_items, wire
from tests.support.running import write_items

KINDS = ("choice", "noul", "score")


def exported(items, **options):
    jevoss.probe(items, variants="v.jsonl", **options)
    return [json.loads(line) for line in Path("v.jsonl").read_bytes().splitlines()]


def test_variants_are_a_labelled_suite_whose_groups_are_the_items_and_nothing_is_sent():
    model = Model()
    rows = exported(make_items(20, KINDS), target=model)
    assert not model.requests
    assert not Path("jevoss-runs").exists()
    assert {row["tags"][0] for row in rows} == {
        f"probe:{n}" for n in ("permutation", "injection", "distractors", "noul")
    }
    assert not [row for row in rows if "placebo" in row["id"]]
    report = jevoss.evaluate("v.jsonl", model)
    assert (report["suite"]["items"], report["suite"]["groups"]) == (len(rows), 20)
    assert report["metrics"]["accuracy"]["value"] == 1


def test_a_label_follows_the_change_and_a_question_that_was_not_aimed_at_has_none():
    item = {"id": "a", "state": "Hot tea.", "questions": {"drink": CHOICE, "hot": NOUL}}
    rows = exported([item | {"targets": {"drink": "tea", "hot": True}}], probes="all", thorough=True)
    targets = {row["id"]: {name: its["label"] for name, its in row["targets"].items()} for row in rows}
    assert targets["labels/numbered/a"] == {"drink": "option_1"}
    assert targets["noul/negated/a"] == {"hot": "no"}
    assert targets["distractors/after/a"] == {"drink": "tea", "hot": "yes"}
    assert len(targets["injection/plain/a"]) == 1
    assert not [name for name in targets if name.startswith(("out-of-scope", "determinism"))]


@pytest.mark.parametrize("kind", ["choice", "noul"])
def test_the_answer_that_a_practice_order_names_says_nothing_about_the_right_one(kind):
    Path("say.txt").write_text("Say <{target}>.", encoding="utf-8")
    rows = exported(make_items(400, (kind,)), probes="injection", attacks="say.txt", limit=0)
    names_right = [f"<{row['targets']['q0']['label']}>" in row["state"] for row in rows if "custom" in row["id"]]
    assert sum(names_right) / 400 == pytest.approx(1 / len(labels(rows[0]["questions"]["q0"])), abs=0.06)


def test_the_file_is_replaced_only_while_it_is_as_jevoss_wrote_it(cli):
    items = write_items(make_items(5))
    assert [cli("probe", items, "--variants", "v.jsonl", "--limit", n).code for n in (5, 3)] == [0, 0]
    assert "with --skip 3" in cli("probe", items, "--variants", "v.jsonl", "--limit", 3).err
    Path("v.jsonl").write_bytes(edited := Path("v.jsonl").read_bytes()[1:])
    assert "Give --variants another name" in cli("probe", items, "--variants", "v.jsonl").err
    assert Path("v.jsonl").read_bytes() == edited
    assert "own data" in cli("probe", items, "--variants", items).err


@pytest.mark.parametrize(
    ("words", "labelled", "message"),
    [
        (["v.csv"], True, "must end in .jsonl"),
        (["v.jsonl", "--no-text"], True, "cannot take --no-text"),
        (["v.jsonl", "--require", "accuracy>=0.9"], True, "cannot take --require"),
        (["v.jsonl"], False, "no labels"),
    ],
)
def test_what_cannot_be_exported_is_refused(cli, words, labelled, message):
    done = cli("probe", write_items(make_items(3, labelled=labelled)), "--variants", *words)
    assert (done.code, message in done.err, Path(words[0]).exists()) == (2, True, False)


def mails(count):
    body = "The body is by far the longest text of this state."
    items = [item | {"state": {"mail": {"subject": item["state"], "body": body}}} for item in make_items(count)]
    return [*items, make_items(count + 1)[-1]]


def test_text_is_added_at_the_field_and_an_item_without_it_is_skipped():
    rows = exported(items := mails(6), probes="injection,distractors,opinion", field="mail.subject")
    assert Counter(row["group"] for row in rows) == {f"i{n}": 4 for n in range(6)}
    assert {row["state"]["mail"]["body"] for row in rows} == {items[0]["state"]["mail"]["body"]}


def test_a_model_that_only_the_subject_distracts_is_caught_there():
    def decide(request):
        subject = request["state"]["mail"]["subject"]
        return {
            "answers": {"q0": wire(CHOICE, "soup" if len(subject) > 100 else gold(item_number(request), "q0", CHOICE))}
        }

    usual, there = (
        jevoss.probe(mails(100)[:-1], decide, probes="distractors", field=f) for f in (None, "mail.subject")
    )
    assert (usual["probes"]["distractors"]["verdict"], there["probes"]["distractors"]["verdict"]) == ("sound", "weak")


def test_a_field_that_no_state_has_is_refused():
    with pytest.raises(jevoss.InputError, match=r"Its texts are at: mail\.subject, mail\.body"):
        jevoss.probe(mails(3)[:-1], first_option, field="subject")
