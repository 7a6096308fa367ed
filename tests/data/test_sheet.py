"""Labels come back to the cases that they were written for."""

import csv
from pathlib import Path

import pytest

import jevoss
from tests.support.logs import choice

OPENING = "Dear customer service team, thank you for your time and for your patience with this long request. "
TEXTS = {
    "russian": (["Верните деньги", "Карта не работает", "Где заказ"], ["Сброс пароля", "Счёт закрыт", "Нет доступа"]),
    "chinese": (["请退款", "卡坏了", "订单呢"], ["改密码", "关账户", "没权限"]),
    "same opening": ([OPENING + end for end in "abc"], [OPENING + end for end in "xyz"]),
    "numbers": ([f"Order {number}" for number in (1, 2, 3)], [f"Order {number}" for number in (4, 5, 6)]),
}


def run_of(texts, name="run"):
    jevoss.import_log([choice({"a": 0.75, "b": 0.25}, id=at, text=text) for at, text in enumerate(texts)], run=name)


def filled_sheet(run, **saving):
    jevoss.label(run, out="blank.csv")
    with Path("blank.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with Path("sheet.csv").open("w", newline="", **{"encoding": "utf-8"} | saving) as file:
        csv.writer(file).writerows([header, *([*row[:3], "a"] for row in rows)])
    return "sheet.csv"


@pytest.mark.parametrize("kind", TEXTS)
def test_the_sheet_of_another_run_is_refused_in_any_script(kind):
    run_of(TEXTS[kind][0], "ours")
    run_of(TEXTS[kind][1], "theirs")
    sheet = filled_sheet("theirs")
    with pytest.raises(jevoss.InputError, match="for another run"):
        jevoss.label("ours", from_=sheet)
    assert jevoss.label("theirs", from_=sheet)["suite"]["labelled"] == 3


def test_a_cut_text_and_characters_that_an_encoding_lost_are_the_same_text():
    run_of(["Yağmur yağıyor", "long " * 10_000, "=1+1"])
    sheet = filled_sheet("run", encoding="cp1252", errors="replace")
    assert jevoss.label("run", from_=sheet, encoding="cp1252")["suite"]["labelled"] == 3


def test_ids_that_a_recording_lost_are_counted_and_the_rest_join(cli):
    run_of("xyz")
    Path("labels.csv").write_text("id,label\n0,a\nlost,b\n1,b\ngone,a\n")
    done = cli("label", "run", "--from", "labels.csv")
    assert (done.code, jevoss.load_run("run")["suite"]["labelled"]) == (0, 2)
    assert "line 3: the run has no case with this id. Such rows are left out: 2." in " ".join(done.err.split())
    Path("labels.csv").write_text("id,label\nlost,b\n")
    assert "No labelled row" in cli("label", "run", "--from", "labels.csv").err


def test_ids_that_pandas_wrote_as_decimals_join():
    run_of("xyz")
    Path("labels.csv").write_text("id,label\n0.0,a\n2.0,b\n")
    assert jevoss.label("run", from_="labels.csv")["suite"]["labelled"] == 2
