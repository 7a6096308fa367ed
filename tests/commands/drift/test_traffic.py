"""Traffic that could get a wrong alarm, or a reassurance that it does not deserve."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.simulate_drift import MANY, MANY_MOVED
from jevoss.commands.drift.periods import cut
from jevoss.commands.drift.result import DriftWarning
from jevoss.errors import InputError
from tests.support.traffic import (
    DAY,
    FOUR,
    MONDAY,
    WEEK,
    Customers,
    between,
    code_of,
    joined,
    moved,
    over,
    selected,
    window,
)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def kinds(changes):
    return {change.what for change in changes}


def codes(messages):
    return {message.code for message in messages}


def repeated(calls, key=7):
    """One request, sent again and again."""
    same = np.full(len(calls), key)
    return replace(calls, state=same, request=same, length=same * 1.0, confidence=same / key, acted=same > 0)


def health_check(rng, n, week):
    return repeated(window(rng, n, (0, 0, 0, 1), week, failures=0))


def test_a_health_check_does_not_dilute_a_change(rng):
    before = joined([window(rng, 2000), health_check(rng, 20_000, 0)])
    result = between(before, joined([window(rng, 2000, moved(FOUR, 0.3), 1), health_check(rng, 20_000, 1)]))
    assert (result.changes[0].label, result.changes[0].without_large_groups) == ("c0", True)
    assert DriftWarning.LARGE_GROUPS in codes(result.warnings)


def test_a_flood_from_one_group_in_one_week_is_shown_but_is_no_drift(rng):
    result = over([*(window(rng, 1000, week=week) for week in range(12)), health_check(rng, 500, 7)])
    assert result.verdict == "no change shown"
    assert {(c.label, c.span.period) for c in result.unconfirmed_changes} >= {("c3", "2026-04-20")}


def test_the_failure_of_the_largest_customer_is_shown(rng):
    def with_customer(week, failures):
        calls = window(rng, 3000, week=week, failures=failures)
        return joined([window(rng, 2000, week=week), replace(calls, customer=np.full(3000, 5))])

    assert "failures" in kinds(between(with_customer(0, 0), with_customer(1, 1)).unconfirmed_changes)


def test_a_change_in_a_few_of_many_equal_customers_is_shown(rng):
    def thirty(week, changed):
        shares = [moved(FOUR, 0.9) if who < changed else FOUR for who in range(30)]
        calls = joined([window(rng, 300, each, week) for each in shares])
        return replace(calls, customer=np.repeat(np.arange(1, 31), 300))

    result = between(thirty(0, 0), thirty(1, 5))
    assert (result.verdict, result.unconfirmed_changes[0].label) == ("no change shown", "c0")


def test_three_customers_are_too_few_but_a_switch_of_model_is_a_fact(rng):
    three = Customers(rng, 3, skew=0)
    before = window(rng, 3000, customers=three)
    same = between(before, window(rng, 3000, week=1, customers=three))
    assert (same.verdict, same.enough_data, same.detectable.share) == ("no change shown", False, None)
    switched = between(before, window(rng, 3000, week=1, customers=three, model="jev-2"))
    assert [(change.what, change.label) for change in switched.changes] == [("model", "jev-2")]


def test_a_common_text_does_not_chain_all_customers_into_one_group(rng):
    customers = Customers(rng, 1500, skew=0.3)
    windows = [window(rng, 3000, shares, week, customers) for week, shares in enumerate([FOUR, moved(FOUR, 0.45)])]
    for calls in windows:
        calls.state[::2] = rng.integers(1, 10, 1500)
    result = between(*windows)
    assert result.windows[0].groups > 1000
    assert "answers" in kinds(result.changes)


def test_duplicate_states_count_once(rng):
    def bursts(week):
        return selected(window(rng, 40, week=week), np.repeat(np.arange(40), 50))

    result = between(bursts(0), bursts(1))
    assert (result.verdict, result.enough_data, result.windows[0].groups) == ("no change shown", False, 40)


def test_confidence_that_spreads_around_the_same_mean_is_drift(rng):
    before, after = (window(rng, 1000, week=week, failures=0) for week in range(2))
    before = replace(before, confidence=np.full(1000, 0.9), acted=np.ones(1000, bool))
    after = replace(after, confidence=rng.choice([0.81, 0.99], 1000), acted=np.ones(1000, bool))
    assert kinds(between(before, after).changes) == {"confidence spread"}


def test_one_answer_that_gains_the_confidence_of_another_is_drift(rng):
    def sure_of(answer, week):
        calls = window(rng, 1000, (0.5, 0.5), week, failures=0)
        return replace(calls, confidence=np.where(calls.answer == answer, 0.9, 0.6), acted=calls.answer == answer)

    (change,) = between(sure_of(0, 0), sure_of(1, 1)).changes
    assert (change.what, change.label, change.before, change.after) == ("acted answers", "c1", 0, 1)


def test_replies_that_lose_their_probabilities_are_drift_and_labels_alone_are_not(rng):
    def bare(week):
        return replace(window(rng, 500, week=week), confidence=np.full(500, np.nan), acted=np.zeros(500, bool))

    assert kinds(between(window(rng, 500), bare(1)).changes) == {"no probability", "acted"}
    result = between(bare(0), bare(1))
    assert result.verdict == "no change shown"
    assert not kinds(result.measures) & {"confidence", "acted"}


def test_logs_in_which_every_call_failed_do_not_reassure(rng):
    result = between(window(rng, 500, failures=1), window(rng, 500, week=1, failures=1))
    assert not result.enough_data
    assert DriftWarning.MANY_FAILURES in codes(result.warnings)
    assert kinds(between(window(rng, 500), window(rng, 500, week=1, failures=1)).changes) == {"failures"}


def test_a_steady_mix_of_models_is_no_drift_and_a_rare_new_one_is_named(rng):
    def mix(week, **sizes):
        return joined([window(rng, n, week=week, model=model) for model, n in sizes.items()])

    steady = between(mix(0, a=700, b=300), mix(1, b=310, a=690))
    assert (steady.verdict, steady.warnings) == ("no change shown", [])
    canary = between(mix(0, a=1000), mix(1, a=990, c=10))
    assert (canary.verdict, codes(canary.warnings)) == ("no change shown", {DriftWarning.NEW_MODEL})


def resending(calls, week, **changes):
    return replace(calls, time=calls.time + week * WEEK, **changes)


def test_the_same_requests_with_shuffled_answers_point_to_the_model(rng):
    calls = window(rng, 300, failures=0)
    shuffled = resending(calls, 1, answer=rng.permutation(calls.answer))
    result = between(joined([calls, calls]), shuffled)
    assert (kinds(result.changes), result.cause.points_to) == ({"same requests"}, "model")
    # Without repeats in the first log, a noisy model would look the same.
    assert codes(between(calls, shuffled).warnings) == {DriftWarning.OTHER_ANSWERS}
    weekly = over([calls, resending(calls, 1), resending(shuffled, 1), resending(shuffled, 2)])
    assert [(change.what, change.span.period) for change in weekly.changes] == [("same requests", "2026-03-16")]


def test_a_noisy_model_is_no_drift(rng):
    calls = window(rng, 300, failures=0)
    noisy = [resending(calls, week, answer=rng.permutation(calls.answer)) for week in (0, 0, 1, 1)]
    result = between(joined(noisy[:2]), joined(noisy[2:]))
    assert (result.verdict, result.warnings) == ("no change shown", [])


def test_a_change_in_the_answers_alone_has_no_known_cause(rng):
    result = between(window(rng, 4000, MANY), window(rng, 4000, MANY_MOVED, 1))
    mix = next(change for change in result.changes if change.what == "mix")
    assert (result.cause.points_to, result.cause.settled) == ("unknown", False)
    assert [int(name[1:]) % 2 for name in mix.rose + mix.fell] == [0, 0, 0, 1, 1, 1]


def test_longer_states_point_to_the_traffic(rng):
    result = between(window(rng, 1000), window(rng, 1000, week=1, length=5.4))
    (change,) = result.changes
    assert (change.what, result.cause.points_to) == ("length", "traffic")
    assert change.estimate.low < np.expm1(0.4) < change.estimate.high
    assert change.after / change.before - 1 == pytest.approx(change.estimate.value)


def test_wording_that_varies_by_item_is_no_drift_but_gets_a_warning(rng):
    def templated(week):
        wordings = [code_of("Is it", (week, at)) for at in range(500)]
        return replace(window(rng, 500, week=week), wording=np.array(wordings))

    same = between(templated(0), templated(1))
    assert (same.verdict, codes(same.warnings)) == ("no change shown", {DriftWarning.VARYING_WORDING})


def test_logs_in_the_wrong_order_or_overlapping_get_a_warning(rng):
    old, new = window(rng, 300), window(rng, 300, week=1)
    assert codes(between(new, old).warnings) == {DriftWarning.WRONG_ORDER}
    assert codes(between(old, joined([old, new])).warnings) == {DriftWarning.OVERLAP}


def days(rng, numbers, weekend=0.6, weekday=0.2):
    windows = [(day, window(rng, 400, moved(FOUR, weekend if day % 7 > 4 else weekday))) for day in numbers]
    return [replace(calls, time=MONDAY + day * DAY + (calls.time - MONDAY) / 7) for day, calls in windows]


def test_partial_weeks_are_set_against_the_same_days_of_the_others(rng):
    result = over(days(rng, range(5, 30)))
    assert result.verdict == "no change shown"
    assert [week.partial for week in result.windows] == [True, False, False, False, True]
    (change, *_) = over([*days(rng, range(5, 28)), *days(rng, [28, 29], weekday=0.33)]).changes
    assert (change.label, change.span.period, change.before) == ("c0", "2026-03-30", pytest.approx(0.2, abs=0.03))


def test_two_partial_weeks_with_no_day_in_common_get_a_warning(rng):
    assert DriftWarning.UNMATCHED_PARTS in codes(over(days(rng, range(4, 9))).warnings)
    assert over(days(rng, range(2, 12))).verdict == "no change shown"


def test_a_last_period_that_nothing_matches_is_still_compared(rng):
    burst = window(rng, 500, moved(FOUR, 0.5))
    result = over([*days(rng, range(14), weekend=0.2), replace(burst, time=np.full(500, MONDAY + 2 * WEEK))])
    assert (result.changes[0].label, result.changes[0].span.period) == ("c0", "2026-03-16")
    assert DriftWarning.UNMATCHED_PARTS in codes(result.warnings)


def test_slow_drift_is_measured_between_the_ends(rng):
    result = over([window(rng, 10_000, moved(FOUR, 0.2 + 0.009 * week), week) for week in range(6)])
    assert result.changes[0].label == "c0"
    assert result.changes[0].span.baseline_until < "2026-03-16"


def test_a_tiny_last_period_an_empty_one_and_calls_without_a_time(rng):
    untimed = replace(window(rng, 50), time=np.full(50, np.nan))
    result = over([window(rng, 1000), window(rng, 1000, week=1), untimed, window(rng, 2, (1, 0, 0, 0), 3)])
    assert (result.verdict, result.enough_data, result.detectable.latest) == ("no change shown", True, None)
    assert codes(result.warnings) == {DriftWarning.NO_TIME, DriftWarning.EMPTY_PERIODS}
    assert [week.calls for week in result.windows] == [1000, 1000, 2]


@pytest.mark.parametrize(
    ("every", "names"),
    [
        ("hour", ["2026-03-01T23:00", "2026-03-02T00:00"]),
        ("day", ["2026-03-01", "2026-03-02"]),
        ("week", ["2026-02-23", "2026-03-02"]),
    ],
)
def test_periods_are_in_utc_and_weeks_begin_on_monday(every, names):
    assert cut(np.array([MONDAY - 0.5, MONDAY]), every, "log").names == names


def test_too_many_periods_or_too_few_are_refused():
    times = MONDAY + np.arange(0, 20 * DAY, 3600.0)
    with pytest.raises(InputError, match=r"480 hours, and the limit is 200\. Use a longer"):
        cut(times, "hour", "log")
    with pytest.raises(InputError, match=r"one month.*Use a shorter"):
        cut(times, "month", "log")
    assert [len(cut(times, every, "log").names) for every in ("day", "week")] == [20, 3]
