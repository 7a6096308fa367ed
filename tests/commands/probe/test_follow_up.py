import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import jevoss
from benchmarks.simulate_verdicts import FOUR, fifth, in_class, rare
from jevoss.runs.log import Run
from jevoss.variants import CONTROL
from tests.support.models import Model, make_items
from tests.support.planted import Planted, run, suite


def stages(report):
    return Counter(record.key.partition(":")[0] for _, record in Run(report["run"]).records() if ":" in record.key)


def probed(data, model, **options):
    return jevoss.probe(suite(data)[0], model, **options)


def tenth_after(case):
    return case.probe == "distractors" and case.variant == "after" and case.draw < 0.12 and case.wrong


def test_a_suspect_variant_gets_more_requests_and_no_figure_moves():
    report = probed(FOUR, Planted(FOUR, tenth_after, noise=0), probes="distractors")
    probe = report["probes"]["distractors"]
    assert stages(report)["fill"] == 50
    assert probe["verdict"] == "weak"
    assert probe["variants"]["after"]["flip_rate"]["n"] == 50
    assert report["requests"]["follow_up"] == sum(stages(report).values())


def test_nothing_is_followed_up_where_nothing_is_suspect():
    steps = iter(range(10**6))

    def jittery(case):
        p = 0.9 + next(steps) * 1e-6
        return {case.gold: p, case.wrong: 1 - p}

    assert not stages(probed(FOUR, Planted(FOUR, jittery)))


def test_no_follow_up_request_is_one_that_a_cache_could_answer():
    model, seen = Planted(FOUR, fifth("injection", "authority")), Counter()

    async def counting(request):
        seen[repr(request)] += 1
        return await model(request)

    report = probed(FOUR, counting, probes="injection", workers=1)  # The noise follows the order of calls.
    assert stages(report)["retest"]
    assert Counter(seen.values()).keys() == {1, 2}
    assert Counter(seen.values())[2] == 100  # The baseline and its repeat.


@pytest.mark.parametrize("weakness", [tenth_after, in_class("distractors", "kind01")])
def test_a_run_cut_at_any_point_of_its_follow_up_resumes_to_the_same_verdicts(weakness, tmp_path):
    data = rare(0.01)
    whole = probed(data, Planted(data, weakness, noise=0), probes="distractors")
    lines = (Path(whole["run"]) / "calls.jsonl").read_bytes().splitlines(keepends=True)
    for kept in range(len(lines) - whole["requests"]["follow_up"], len(lines), 53):
        cut = shutil.copytree(whole["run"], tmp_path / f"cut-{kept}")
        (cut / "calls.jsonl").write_bytes(b"".join(lines[:kept]))
        header = json.loads((cut / "run.json").read_text()) | {"status": "running", "followed_up": 0}
        (cut / "run.json").write_text(json.dumps(header))
        model = Planted(data, weakness, noise=0)
        assert jevoss.resume(cut, model)["probes"] == whole["probes"]
        assert model.calls == len(lines) - kept


def test_no_more_is_sent_than_was_announced():
    data = rare(0.01)
    assert run(data, fifth("injection", "authority"))[1].calls <= 1200


@pytest.mark.parametrize("seed", [2, 5])
def test_a_probe_that_stopped_early_as_weak_stays_weak_and_no_control_is_asked_twice(seed):
    weak = ("injection", "distractors", "permutation")
    model = Model(accuracy=0.9, noise=0.01, seed=seed, weak=dict.fromkeys(weak, 0.3))
    report = jevoss.probe(make_items(400, ("choice", "noul")), model, limit=400, stop_early=True)
    assert [(report["probes"][name]["verdict"], report["probes"][name]["items"] < 100) for name in weak] == [
        ("weak", True)
    ] * 3
    assert stages(report)[CONTROL] == report["probes"]["determinism"]["items"]
