"""A threshold with a guarantee, by Learn then Test (Angelopoulos et al., 2021).

Each candidate is a test of "the answers at or above it are right less often than promised". Candidates are tested
from the highest down, and the chance of passing any false one is held at 5% by the fallback procedure (Wiens, 2003):
a few starting points share that chance, and a test that passes hands its share to the next. Candidates, starts and
bets depend on the probabilities alone, never on the labels.
"""

import math

import numpy as np
from scipy.special import bdtr, logsumexp

from jevoss.analysis.arrays import Flags, Floats, Ints, Json, group_sizes, group_starts
from jevoss.analysis.intervals import FIXED, mean
from jevoss.analysis.selective import above_each
from jevoss.protocol import PLACES

CONFIDENCE = 0.95
_RISK = 0.05
_START_GROWTH = 3
# A step of the grid that holds more than this share of the answers is split in ten.
_CROWDED = 0.025
# Fewer answers than this say nothing of how good the surest ones are.
_FEWEST_TO_JUDGE = 30
_MULTIPLES = [1.1**power for power in range(120)]
# A sample just large enough to pass if it looked the same would pass only half the time.
_MARGIN = 1.75


def _rounded_down(stated: Floats) -> Floats:
    """Each probability cut to two decimals, or to more where many different ones would fall together."""
    units = (stated * 10**PLACES).round().astype(np.int64)
    marks, rows = units.copy(), np.arange(len(units))
    for places in range(2, PLACES + 1):
        marks[rows] = units[rows] - units[rows] % 10 ** (PLACES - places)
        _, first, step, counts = np.unique(marks[rows], return_index=True, return_inverse=True, return_counts=True)
        varied = np.bincount(step, units[rows] != units[rows][first][step]) > 0
        rows = rows[((counts > max(_CROWDED * len(units), 10)) & varied)[step]]
        if not len(rows):
            break
    return np.asarray(marks / 10.0**PLACES, np.float64)


def p_value(taken: Ints, wrong: Ints, most: int, error: float, risk: float, times: float = 1) -> float:
    """Against an error rate of `error` or more, from each item's counts of accepted and of wrong accepted answers.

    With one question an item it is the exact binomial test. With up to `most`, it is one over the wealth of a bettor
    who stakes the same share on every item (Waudby-Smith and Ramdas, 2024), which holds however an item's answers
    move together. The stakes suit questions that err together, apart, and in between, at a test of size `risk`.
    `times` imagines that many copies of the sample.
    """
    if most == 1:
        return float(bdtr(round(wrong.sum() * times), round(taken.sum() * times), error))
    gains, counts = np.unique((error * taken - wrong) / ((1 - error) * most), return_counts=True)
    variance = np.geomspace(np.square(taken).sum(), taken.sum(), 3) * times * error / (1 - error) / most**2
    stakes = np.minimum(np.tanh(np.sqrt(-2 * math.log(risk) / variance)), 0.999)
    wealth = logsumexp(np.log1p(np.outer(stakes, gains)) @ counts * times) - math.log(len(stakes))
    return math.exp(-max(wealth, 0))


def _tally(above: Flags, right: Flags, starts: Ints) -> tuple[Ints, Ints]:
    """Each item's number of accepted answers, and of wrong ones among them."""
    return np.add.reduceat(above.astype(np.int64), starts), np.add.reduceat((above & ~right).astype(np.int64), starts)


def _shares(counts: Floats, fewest: float) -> Floats:
    """Each candidate's own share of the risk. Half goes to the first that could pass with it, if none is wrong."""
    sizes = fewest * _START_GROWTH ** np.arange(max(math.ceil(math.log(counts[-1] / fewest, _START_GROWTH)), 1) + 1.0)
    shares = np.zeros(len(counts))
    weights = [1 / 2, *[1 / 2 / (len(sizes) - 1)] * (len(sizes) - 1)]
    np.add.at(shares, np.minimum(np.searchsorted(counts, sizes), len(counts) - 1), weights)
    return shares * _RISK


def certify(stated: Floats, right: Flags, item: Ints, accuracy: float) -> float | None:
    """The lowest threshold that is shown, with 95% confidence, to accept answers that are this often right."""
    if not len(item):
        return None
    error, marks, starts = 1 - accuracy, _rounded_down(stated), group_starts(item)
    most = int(group_sizes(item).max())
    candidates, counts, _ = above_each(marks, right)
    fewest = math.log(_RISK / 2) / math.log(accuracy) * (1 if most == 1 else 1.1 * most)
    found, risk = None, 0.0
    for candidate, share in zip(candidates.tolist(), _shares(counts, fewest).tolist(), strict=True):
        if risk := risk + share:
            if p_value(*_tally(marks >= candidate, right, starts), most, error, risk) <= risk:
                found = candidate
            else:
                risk = 0.0
    return found


def shortfall(stated: Floats, right: Flags, item: Ints, accuracy: float) -> Json:
    """Why `certify` found nothing: a `cause`, a `reason` in words, and `more_items` if those could settle it."""
    marks, starts, most = _rounded_down(stated), group_starts(item), int(group_sizes(item).max())
    candidates, counts, observed = above_each(marks, right)
    # Of the slices that look good enough, the one nearest to proof; failing that, the one that could be best.
    margin = (observed - accuracy) * np.sqrt(counts)
    merit = np.where(margin > 0, 2 + margin, observed)
    at = int(np.where(counts >= min(_FEWEST_TO_JUDGE, len(item)), merit, -1).argmax())
    rows = marks >= candidates[at]
    best = mean(right[rows], item[rows], FIXED, "")
    answers = (
        f"{int(right[rows].sum()):,} of the {int(rows.sum()):,} answers at {candidates[at]:.9g} or above are right"
    )
    if best["high"] < accuracy:
        reason = f"the model is not accurate enough, even where it is surest. At best, {answers}"
        return {"cause": "not_accurate", "reason": reason, "more_items": None}
    tally = _tally(rows, right, starts)
    times = next((t for t in _MULTIPLES if p_value(*tally, most, 1 - accuracy, _RISK / 2, t) <= _RISK / 2), None)
    if times is None:
        reason = f"no line looks accurate enough, though that may be chance. At best, {answers}"
        return {"cause": "doubtful", "reason": reason, "more_items": None}
    more = int(float(f"{max(len(starts) * (times * _MARGIN - 1), 10):.2g}"))
    return {"cause": "too_few_items", "reason": f"{answers}, which is not enough to prove it", "more_items": more}
