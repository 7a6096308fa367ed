"""Rechecked labels reach the later runs of their own data, and no other labels."""

import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import jevoss
from jevoss.runs.log import Run
from jevoss.runs.rechecked_labels import FILE, Change, remember
from tests.support.running import write_items

HOW = {"question": "Is it so?", "text": "body", "label": "urgent"}


def yes(request):
    return {"answers": {name: {"type": "noul", "noul": 0.9} for name in request["questions"]}}


def write(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def recheck(run, *ids):
    write("sheet.csv", [("id", "label"), *((each, "no") for each in ids)])
    jevoss.label(run, from_="sheet.csv")


def corrected(report):
    return [item.id for item in Run(report["run"]).items if any(gold.earlier for gold in item.gold.values())]


def warned(report):
    return " ".join(map(str, report.result.warnings))


@pytest.fixture(autouse=True)
def data():
    Path("data").mkdir()
    rows = [(f"r{n}", f"about {n}", f"case {n}", *["yes" if n % 4 < 3 else "no"] * 2) for n in range(20)]
    write("data/cases.csv", [("id", "subject", "body", "urgent", "spam"), *rows])
    jevoss.evaluate("data/cases.csv", yes, run="base", **HOW)


def test_they_are_found_from_another_folder_and_added_to_there(monkeypatch):
    recheck("base", "r0")
    monkeypatch.chdir("data")
    report = jevoss.evaluate("cases.csv", yes, run="inner", **HOW)
    assert corrected(report) == ["r0"] and f"{'..' / FILE} corrects" in warned(report)
    recheck("inner", "r1")
    monkeypatch.chdir("..")
    assert sorted(corrected(jevoss.evaluate("data/cases.csv", yes, **HOW))) == ["r0", "r1"]


def test_another_label_column_is_left_alone():
    recheck("base", "r0")
    assert corrected(jevoss.evaluate("data/cases.csv", yes, **HOW | {"label": "spam"})) == []


def test_a_new_wording_keeps_them_and_other_text_columns_are_warned_of():
    recheck("base", "r0")
    FILE.write_text(FILE.read_text("utf-8"), "utf-8-sig")
    assert corrected(jevoss.evaluate("data/cases.csv", yes, **HOW | {"question": "Really?"})) == ["r0"]
    assert "none of them fits" in warned(jevoss.evaluate("data/cases.csv", yes, **HOW | {"text": ["subject", "body"]}))


def test_other_questions_about_the_same_passage_are_left_alone():
    asked = [{"q": {"type": "noul", "instructions": f"Is claim {n} true?"}} for n in range(3)]
    items = [
        {"id": f"i{n}", "state": "A passage.", "questions": q, "targets": {"q": "yes"}} for n, q in enumerate(asked)
    ]
    jevoss.evaluate(path := write_items(items, "claims.jsonl"), yes, run="claims")
    recheck("claims", "i1")
    assert corrected(jevoss.evaluate(path, yes)) == ["i1"]


def test_a_run_that_grows_takes_them_for_its_first_items_too():
    jevoss.evaluate("data/cases.csv", yes, run="small", limit=8, **HOW)
    first = next(item.id for item in Run("small").items if item.gold["answer"].label == "yes")
    recheck("base", first)
    report = jevoss.resume("small", yes, limit=20)
    assert corrected(report) == [first] and "data changed" not in warned(report)


def test_a_recheck_that_could_not_be_saved_can_be_tried_again():
    FILE.mkdir()
    with pytest.raises(jevoss.InputError, match=FILE.name):
        recheck("base", "r0")
    FILE.rmdir()
    recheck("base", "r0")
    assert corrected(jevoss.evaluate("data/cases.csv", yes, **HOW)) == ["r0"]


def test_rechecks_at_the_same_time_lose_nothing_and_leave_no_lock():
    run = Run("base")
    changes = [[Change(item, "answer", "no")] for item in run.items if item.gold["answer"].label == "yes"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: remember(run.header.source, run.items, each), changes))
    assert len(corrected(jevoss.evaluate("data/cases.csv", yes, **HOW))) == len(changes) == 15
    assert not list(Path().glob(".*lock"))
