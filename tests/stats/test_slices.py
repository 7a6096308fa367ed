import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from scipy.stats import fisher_exact

from jevoss.stats.intervals import FIXED, difference, mean
from jevoss.stats.slices import Slices, fisher_below, macro_average


@given(st.integers(0, 10**6), st.integers(1, 120), st.sampled_from([0.01, 0.3, 0.9]))
def test_each_slice_gets_the_interval_that_it_would_get_alone(seed, n, spread):
    rng = np.random.default_rng(seed)
    key, cluster = rng.integers(0, 4, n) * 3, np.where(rng.random(n) < 0.3, 0, rng.geometric(spread, n))
    p, right, other, kind = rng.random(n), rng.random(n) < 0.7, rng.random(n) < 0.5, key + rng.integers(0, 2, n)
    slices = Slices(key, cluster)
    shares = slices.shares(kind, {each: each - each % 3 for each in range(12)}, FIXED)
    for each in set(key.tolist()):
        rows = key == each
        pairs = [
            (slices.estimates(right, FIXED)[each], mean(right[rows], cluster[rows])),
            (slices.estimates(2 * p, FIXED, 2)[each], mean(2 * p[rows], cluster[rows], upper=2)),
            *(
                (slices.differences(a, right, FIXED)[each], difference(a[rows], right[rows], cluster[rows]))
                for a in (p, other)
            ),
            *((shares[k], mean(kind[rows] == k, cluster[rows])) for k in range(each, each + 3)),
        ]
        for sliced, alone in pairs:
            assert astuple(sliced) == pytest.approx(astuple(alone), abs=1e-7)


@given(*[st.integers(0, 300)] * 4)
def test_fishers_test_agrees_with_scipy(a, b, c, d):
    if a * (c + d) < c * (a + b):
        expected = fisher_exact([[a, b], [c, d]], "less").pvalue
        assert fisher_below(a, a + b, c, c + d) == pytest.approx(expected, rel=1e-6, abs=1e-300)


@pytest.mark.parametrize(
    ("sizes", "recalls"),
    [
        ((95, 5), (0.8, 0.7)),
        ((60, 25, 10, 5), (0.97, 0.95, 0.9, 0.2)),
        ((10,) * 77, (0.95,) * 77),
        ((6,) * 200, (0.7,) * 200),
    ],
    ids=["a tiny class", "a lost class", "many good classes", "many tiny classes"],
)
def test_macro_averages_cover_the_truth(sizes, recalls):
    rng, sizes, recalls, k = np.random.default_rng(0), np.array(sizes), np.array(recalls), len(sizes)
    gold, misses, held = np.repeat(np.arange(k), sizes), sizes * (1 - recalls), []
    f1 = np.mean(2 * sizes * recalls / (sizes + sizes * recalls + (misses.sum() - misses) / (k - 1)))
    item, weights = np.arange(len(gold)), np.full(k, 1 / k)
    for right in rng.random((200, len(gold))) < recalls[gold]:
        said, rows = (gold + rng.integers(1, k, len(gold))) % k, np.r_[item, item[~right]]
        balanced = macro_average(Slices(gold, item), right, weights, len(gold), FIXED)
        macro = macro_average(Slices(np.r_[gold, said[~right]], rows), right[rows], weights, len(gold), FIXED, f1=True)
        held.append([balanced.low <= recalls.mean() <= balanced.high, macro.low <= f1 <= macro.high])
    assert np.mean(held, axis=0).min() >= 0.92
