"""A replay of a part of a log, which tells a changed model from a noisy one."""

import random

import pytest

import jevoss
from tests.support.models import wire

QUESTION = {"type": "choice", "instructions": "Which?", "criteria": {"a": None, "b": None}}


def noisy(seed, flips, sent=None):
    rng = random.Random(seed)

    def decide(request):
        if sent is not None:
            sent.append(request["state"])
        return {"model": "m", "answers": {"q": wire(QUESTION, "b" if rng.random() < flips else "a")}}

    return decide


@pytest.fixture
def logged():
    model = noisy(0, 0.1)
    requests = [{"state": f"day {1 + at % 3}, call {at}", "questions": {"q": QUESTION}} for at in range(300)]
    calls = [{"time": f"2026-03-0{each['state'][4]}", "request": each, "response": model(each)} for each in requests]
    jevoss.import_log(calls, run="logged")
    return "logged"


def test_since_is_included_and_before_is_not(logged):
    jevoss.compare(logged, noisy(1, 0, sent := []), since="2026-03-02", before="2026-03-03")
    assert (len(sent), {state[:5] for state in sent}) == (100, {"day 2"})


@pytest.mark.parametrize(("since", "message"), [("2026-04-01", "No call of logged"), ("March", "needs a time")])
def test_a_wrong_time_is_refused(logged, since, message):
    with pytest.raises(jevoss.InputError, match=message):
        jevoss.compare(logged, noisy(1, 0), since=since)


def test_a_suite_has_no_times():
    suite = [{"state": "x", "questions": {"q": QUESTION}}]
    with pytest.raises(jevoss.InputError, match="is not one"):
        jevoss.compare(noisy(0, 0), noisy(1, 0), suite=suite, since="2026-03-02")


@pytest.mark.parametrize(("flips", "changed"), [(0.1, False), (0.9, True)])
def test_repeats_of_the_replay_show_the_noise_of_the_log(logged, flips, changed):
    report = jevoss.compare(logged, noisy(1, flips), probes="determinism", limit=200)
    assert (report["pairs"][0]["beyond_noise"], report["warnings"]) == (changed, [])
