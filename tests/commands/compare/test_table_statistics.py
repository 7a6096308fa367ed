"""Averages and ranks, against a known truth."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulate_table import World, suites


def accuracy_rows(world, seed=0):
    return {row.model: row for row in world.table(seed).figures["accuracy"].rows}


def test_the_average_weighs_suites_equally_and_has_the_stratified_interval():
    row = accuracy_rows(World(suites(300, 1200), np.array([[0.4, 0.7]])))["m0"]
    rates, sizes = np.array([(cell.figure.value, cell.figure.n) for cell in row.cells]).T
    error = np.sqrt((rates * (1 - rates) / sizes).sum()) / 2
    average = row.average.figure
    assert average.value == pytest.approx(rates.mean())
    assert (average.low, average.high) == pytest.approx(stats.norm.interval(0.95, rates.mean(), error), abs=0.002)


def test_translations_of_one_suite_do_not_narrow_the_average():
    row = accuracy_rows(World(suites(*[100] * 4, prefix="item"), np.full((1, 4), 0.7), translated=True))["m0"]
    average, cell = row.average.figure, row.cells[0].figure
    assert average.high - average.low == pytest.approx(cell.high - cell.low, rel=0.1)


def test_equal_models_share_their_places():
    rows = accuracy_rows(World(suites(200, 200), np.repeat([[0.95], [0.7], [0.7], [0.3]], 2, axis=1)))
    ranks = {model: (row.average.rank.best, row.average.rank.worst) for model, row in rows.items()}
    assert ranks == {"m0": (1, 1), "m1": (2, 3), "m2": (2, 3), "m3": (4, 4)}


def test_a_win_on_one_suite_is_no_win_on_average():
    rows = accuracy_rows(World(suites(200, 200), np.array([[0.9, 0.5], [0.5, 0.9]])))
    assert [entry.beats for entry in (rows["m0"].average, *rows["m0"].cells)] == [[], ["m1"], []]
    assert [entry.beats for entry in (rows["m1"].average, *rows["m1"].cells)] == [[], [], ["m0"]]


def test_equal_models_are_seldom_ordered_anywhere_in_a_table():
    """Without the correction, most of these tables would have a false ordering."""
    shares = World(suites(40, 40, 40, copies=2), np.full((4, 3), 0.7)).simulate(40)
    assert shares["false ordering"] <= 0.05
    assert min(shares["accuracy"], shares["brier"]) >= 0.9


def test_the_difference_is_that_of_the_averages_and_covers_the_truth():
    world = World(suites(40, 200), np.array([[0.6, 0.8], [0.8, 0.8]]), shared=0.5)
    for key in ("accuracy", "balanced_accuracy", "brier"):
        table = world.table(0).figures[key]
        means = {row.model: row.average.figure.value for row in table.rows}
        assert table.differences[0].value == pytest.approx(means["m1"] - means["m0"], abs=1e-8)
    assert world.simulate(40)["difference"] >= 0.9
