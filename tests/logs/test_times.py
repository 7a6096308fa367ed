from datetime import UTC, datetime

import pytest

import jevoss
from jevoss.runs.log import Run
from tests.support.logs import choice

MOMENT = datetime(2026, 3, 4, 15, 6, 7, tzinfo=UTC).timestamp()
SPELLINGS = [
    *("2026-03-04T15:06:07Z", "2026-03-04 15:06:07", "2026-03-04T17:06:07+02:00", "2026-03-04T15:06:07.000000001Z"),
    *("2026-03-04 15:06:07,000", "2026-03-04 15:06:07 UTC", "2026-03-04 15:06:07 GMT", "2026-03-04 10:06:07 -0500"),
    *("20260304T150607Z", MOMENT, "2026/03/04 15:06:07", "2026/3/4 9:06:07 -0600", "2026-03-04 15:06:07 +0000 UTC"),
    *("Wed, 04 Mar 2026 16:06:07 +0100", "Wed, 04 Mar 2026 15:06:07 GMT", "04/Mar/2026:17:06:07 +0200"),
    *("4 March 2026 15:06:07", "Wednesday, March 4, 2026, 3:06:07 PM", "04.03.2026 15:06:07"),
    *(int(MOMENT) * 10**digits for digits in (0, 3, 6, 9)),
    *(str(int(MOMENT) * 10**digits) for digits in (0, 3, 6, 9)),
]
UNCERTAIN = [0.23, 1500, True, -1, "soon", "15:06", "2026-13-45", "26/03/02", "01/02/2026", "2026-04-26 19:00:00 BST"]
UNCERTAIN += ["March 2026", "4 Mar 26", "04-03-2026 15:06", "3/4/2026 3:06 PM", "4 Mar 2026 15:06 GMT+1", " "]


def times_of(written, **options):
    report = jevoss.import_log([choice({"a": 1}, ts=time) for time in written], **options)
    return [record.time for _, record in Run(report["run"]).records()], report["log"]


def test_one_moment_as_programs_write_it():
    assert times_of(SPELLINGS)[0] == pytest.approx([MOMENT] * len(SPELLINGS), abs=1e-5)


def test_a_date_alone_and_12_am_are_midnight():
    assert times_of(["5 March 2026", "2026/03/05 12:00 AM"])[0] == [datetime(2026, 3, 5, tzinfo=UTC).timestamp()] * 2


def test_a_time_that_is_not_certain_is_counted_and_its_call_is_kept():
    times, log = times_of([MOMENT, *UNCERTAIN])
    (problem,) = log["ignored_parts"]
    assert (times, problem["count"]) == ([MOMENT, *[None] * len(UNCERTAIN)], len(UNCERTAIN))
    assert "--time-format" in problem["cause"]


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("26/03/04 15:06:07", "%y/%m/%d %H:%M:%S"),
        ("3/4/2026 3:06:07 PM", "%m/%d/%Y %I:%M:%S %p"),
        (20260304150607, "%Y%m%d%H%M%S"),
    ],
)
def test_any_other_time_is_read_in_the_format_given(written, form):
    assert times_of([written, MOMENT], time_format=form)[0] == [MOMENT, MOMENT]


@pytest.mark.parametrize("options", [{"time": "ts"}, {"time_format": "%Y"}, {"time_format": "%d %d"}])
def test_named_times_of_which_none_can_be_read_are_refused(options):
    with pytest.raises(jevoss.InputError, match=r'(?s)No time in the log can be read.*--time-format.*ts: "26/03/02"'):
        times_of(["26/03/02"], **options)


def test_the_start_of_a_call_comes_before_the_time_of_its_ingestion():
    report = jevoss.import_log([choice({"a": 1}, createdAt="2026-03-05T00:00Z", startTime="2026-03-04T15:06:07Z")])
    assert report["log"]["start"] == "2026-03-04T15:06:07+00:00"
