from datetime import UTC, datetime

import pytest

import jevoss
from jevoss.logs.times import read_time
from tests.support.logs import choice

MOMENT = datetime(2026, 3, 4, 15, 6, 7, tzinfo=UTC).timestamp()
SPELLINGS = [
    *("2026-03-04T15:06:07Z", "2026-03-04 15:06:07", "2026-03-04T17:06:07+02:00", "2026-03-04T15:06:07.000000001Z"),
    *("2026-03-04 15:06:07,000", "2026-03-04 15:06:07 UTC", "2026-03-04 10:06:07 -0500", "2026/3/4 15:06:07"),
    *("04.03.2026 15:06:07", "4 March 2026 15:06:07", "Mar 4th, 2026, 3:06:07 PM", "04/Mar/2026:15:06:07 +0000"),
    *("Wed, 04 Mar 2026 15:06:07 GMT", "04-Mar-26 15:06:07", "20260304T150607Z", 20260304150607, MOMENT),
    *(int(MOMENT) * 10**digits for digits in (0, 3, 6, 9)),
    *(str(int(MOMENT) * 10**digits) for digits in (0, 3, 6, 9)),
]


@pytest.mark.parametrize("written", SPELLINGS)
def test_one_moment_as_people_write_it(written):
    assert read_time(written) == pytest.approx(MOMENT, abs=1e-5)


@pytest.mark.parametrize("written", [0.23, 1500, True, -1, "soon", "15:06", "2026-13-45", "2026-03-04 15:06 EST", {}])
def test_a_duration_or_an_unknown_zone_is_no_time(written):
    with pytest.raises(ValueError):
        read_time(written)


def span_of(*times, **options):
    log = jevoss.import_log([choice({"a": 1}, ts=time) for time in times], **options)["log"]
    return log["start"][:10], log["end"][:10]


def test_any_day_after_the_twelfth_shows_the_order_for_the_whole_log():
    assert span_of("01/02/2026 10:00", "13/02/2026 10:00") == ("2026-02-01", "2026-02-13")
    assert span_of("01/02/2026 10:00", "2/13/26 1:00 PM") == ("2026-01-02", "2026-02-13")


@pytest.mark.parametrize(
    ("times", "message"),
    [(["01/02/2026"], "may have the day or the month first"), (["13/01/2026", "01/13/2026"], "has the day first in")],
)
def test_an_order_that_nothing_shows_is_not_guessed(times, message):
    with pytest.raises(jevoss.InputError, match=message):
        span_of(*times)


def test_a_call_with_an_unreadable_time_is_kept_and_named():
    log = jevoss.import_log([choice({"a": 1}, ts=time) for time in (MOMENT, "soon")])["log"]
    assert (log["calls"], log["ignored_parts"]) == (2, [{"cause": "the time cannot be read", "count": 1, "lines": [1]}])
    with pytest.raises(jevoss.InputError, match="No time in the log can be read"):
        span_of("soon", time="ts")


def test_a_date_and_a_clock_time_in_two_columns():
    assert jevoss.import_log([choice({"a": 1}, Date="2026-03-04", Time="15:06")])["log"]["end"].startswith(
        "2026-03-04T15"
    )
