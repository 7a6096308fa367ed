"""The search for slices with more errors, on runs whose slices are known."""

import numpy as np
import pytest
from msgspec import UNSET

from jevoss.commands.evaluate import error_slices as module
from jevoss.commands.evaluate.error_slices import error_slices
from jevoss.results.run_parts import ColumnValue, Range
from tests.support.sliced import SLICES, answers_with, draw_columns, members


def drawn(n, seed=0):
    """The columns, and a uniform number for each item."""
    rng = np.random.default_rng(seed)
    return draw_columns(rng, np.arange(n)), rng.random(n)


def slices_of(columns, wrong, **design):
    return error_slices(answers_with(columns, wrong, **design), 0).slices


@pytest.mark.parametrize("name", ["value", "pair", "length", "length band", "amount"])
def test_a_planted_slice_is_found_once_and_measured_on_held_out_items(name):
    columns, luck = drawn(3000)
    planted = SLICES[name](columns)
    answers = answers_with(columns, wrong := luck < np.where(planted, 0.45, 0.15))
    (only,) = error_slices(answers, 0).slices
    inside, held_out = members(only, columns), answers.split(5, 0) >= 3
    assert (inside & planted).sum() > 0.7 * (inside | planted).sum()
    assert len(only.columns) + bool(only.length) == 1 + (name == "pair")
    assert only.error_rate.n == (inside & held_out).sum()
    assert only.error_rate.value == pytest.approx(wrong[inside & held_out].mean(), abs=0.002)
    assert only.error_rate_elsewhere.value == pytest.approx(wrong[~inside & held_out].mean())
    assert only.share.value == pytest.approx(inside[held_out].mean())


def test_slices_are_seldom_invented():
    runs = (drawn(400, seed) for seed in range(60))
    assert sum(bool(slices_of(columns, luck < 0.15)) for columns, luck in runs) <= 4


def test_a_slice_that_only_the_searched_items_show_is_not_reported():
    columns, luck = drawn(1000)
    searched = answers_with(columns, luck < 0.15).split(5, 0) < 3
    assert slices_of(columns, (luck < 0.15) | (SLICES["value"](columns) & searched)) == []


def test_a_slice_that_only_just_passes_is_marked_down():
    columns, luck = drawn(1000)
    inside, held_out = SLICES["value"](columns), answers_with(columns, luck < 0.15).split(5, 0) >= 3
    wrong = np.where(inside, ~held_out | (np.cumsum(inside & held_out) % 3 == 0), luck < 0.15)
    rate, seen = slices_of(columns, wrong)[0].error_rate, wrong[inside & held_out].mean()
    assert 0.15 < rate.value < seen - 0.01


def test_columns_that_say_the_same_give_one_slice_and_separate_causes_give_one_each():
    columns, luck = drawn(4000)
    columns["currency"] = np.char.add("coin ", columns["region"])
    wrong = luck < np.select([columns["region"] == "r3", columns["agent"] == "a7"], [0.7, 0.5], 0.1)
    described = [each.columns for each in slices_of(columns, wrong)]
    assert described == [[ColumnValue("region", "r3")], [ColumnValue("agent", "a7")]]


def test_a_harder_question_is_no_slice_and_hides_none():
    columns, luck = drawn(4000)
    hard = np.random.default_rng(1).random(4000) < np.where(SLICES["value"](columns), 0.9, 0.1)
    chance, question = np.where(hard, 0.5, 0.05), np.where(hard, "hard", "easy")
    assert slices_of(columns, luck < chance)[0].columns == [ColumnValue("region", "r3")]
    assert slices_of(columns, luck < chance, question=question) == []
    (only,) = slices_of(columns, luck < chance + 0.35 * SLICES["value"](columns), question=question)
    assert 0.3 < only.error_rate_elsewhere.low < 0.9 * 0.5 + 0.1 * 0.05 < only.error_rate_elsewhere.high


def test_a_question_id_for_each_item_hides_no_slice():
    columns, luck = drawn(1000)
    wrong = luck < np.where(SLICES["value"](columns), 0.7, 0.1)
    assert slices_of(columns, wrong, question=np.arange(1000).astype(str)) == slices_of(columns, wrong) != []


def test_one_customer_is_no_slice_and_hides_none():
    columns, luck = drawn(2000)
    customer = np.where(columns["agent"] == "a7", -1, np.arange(2000))
    wrong = (customer < 0) | (luck < np.where(SLICES["value"](columns), 0.5, 0.1))
    assert slices_of(columns, wrong)[0].columns == [ColumnValue("agent", "a7")]
    for seed in range(4):
        slices = error_slices(answers_with(columns, wrong, customer), seed).slices
        assert [each.columns for each in slices] == [[ColumnValue("region", "r3")]]


def test_errors_that_were_picked_more_often_for_labels_are_no_slice():
    columns, luck = drawn(8000)
    favoured = (luck < 0.15) & SLICES["value"](columns)
    picked = favoured | (np.arange(8000) % 4 == 0)
    columns, wrong = {name: values[picked] for name, values in columns.items()}, luck[picked] < 0.15
    weighted = slices_of(columns, wrong, weight=np.where(favoured, 1, 4)[picked])
    assert slices_of(columns, wrong)[0].columns == [ColumnValue("region", "r3")]
    assert not any(ColumnValue("region", "r3") in each.columns for each in weighted)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["n/a", "", "-7", "1.5", "2", "2.5", "9000", "9500"], Range(9000, None)),
        (["0"] * 30 + ["0.25", "0.5"], Range(0.2, None)),
        (["1,200", "1", "2", "3", "4", "5", "5", "5"], "5"),
    ],
)
def test_numbers_get_ranges_unless_some_cannot_be_read(values, expected):
    cells = np.resize(values, 3200)
    columns = {"amount": cells, "length": np.full(3200, 9)}
    (only,) = slices_of(columns, np.isin(cells, values[-2:]))
    assert only.columns == [ColumnValue("amount", expected)]


def test_a_large_run_is_sampled_and_a_small_gap_is_no_slice(monkeypatch):
    monkeypatch.setattr(module, "_MOST_ROWS", 20_000)
    columns, luck = drawn(25_000)
    columns = {"id": np.arange(25_000), "device": columns["device"], "length": np.full(25_000, 9)}
    assert slices_of(columns, luck < np.where(columns["device"] == "d0", 0.44, 0.4)) == []
    (only,) = slices_of(columns, luck < np.where(columns["device"] == "d0", 0.6, 0.4))
    assert 7500 < only.share.n < 8500


@pytest.mark.parametrize("n", [1, 2, 7, 50])
def test_there_is_no_result_without_columns_or_errors(n):
    columns, _ = drawn(n)
    assert error_slices(answers_with({"length": columns["length"]}, np.ones(n, bool)), 0) is UNSET
    assert error_slices(answers_with(columns, np.zeros(n, bool)), 0) is UNSET
    result = error_slices(answers_with(columns, np.arange(n) % 3 == 0), 0)
    assert (result.slices, result.detectable_error_rate) == ([], None)
