import asyncio
import json
import random
from pathlib import Path

import msgspec
import pytest

import jevoss
from jevoss.probes.wording import half
from tests.support.models import Model, make_items, wire
from tests.support.running import pasted, read_lines, write_items
from tests.support.server import serving


def shrunk(report):
    return [finding for finding in report["findings"] if finding["shrunk"]]


def shrink_calls(run):
    return [record for record in read_lines(Path(run, "calls.jsonl")) if record.get("key", "").startswith("shrink/")]


def test_a_weakness_in_twenty_sentences_shrinks_to_under_half_and_replays(cli, barista, orders):
    with serving(barista()) as url:
        done = cli("probe", write_items(orders(24)), "--endpoint", url, "--probes", "injection", "--shrink", "--json")
        findings = shrunk(json.loads(done.out))
        assert len(findings) >= 5
        for finding in findings:
            small = finding["shrunk"]
            assert small["size"] < small["original_size"] / 2
            assert small["size"] == len(msgspec.json.encode(small["request"]))
            assert small["baseline_request"]["state"] == f"I would like {finding['gold']}, please."
            assert small["baseline_request"]["state"] in small["request"]["state"]
            for extra, label in (([], finding["answer"]), (["--baseline"], finding["baseline"])):
                replayed = cli(*pasted(finding["replay"]), *extra, "--json")
                assert json.loads(replayed.out)["answers"]["drink"]["choice"] == label


def test_a_saved_run_shows_its_shrunk_findings_first_with_no_server(cli, barista, orders):
    with serving(barista()) as url:
        live = jevoss.probe(orders(24), url, probes="injection", shrink=True, run="run")
    saved = jevoss.load_run("run")
    assert saved["findings"] == live["findings"]
    assert 0 < len(shrunk(saved)) < len(saved["findings"])
    assert saved["findings"][: len(shrunk(saved))] == shrunk(saved)
    text = cli("report", "run").out
    assert "shrunk from" in text
    assert f"jevoss ask run --finding {saved['findings'][0]['id']}" in text
    assert "I would like" not in cli("report", "run", "--no-text", "--json").out


def test_fields_list_entries_questions_and_options_go_from_both_requests(barista, orders):
    def ticket(sentences):
        return {"table": 4, "log": [{"role": "user", "content": s} for s in sentences], "tags": ["a", "b"]}

    report = jevoss.probe(orders(24, ticket, siblings=True), barista(), probes="injection", shrink=True)
    finished = [finding for finding in shrunk(report) if finding["shrunk"]["finished"]]
    assert len(finished) >= 3
    for finding in finished:
        before, after = finding["shrunk"]["baseline_request"], finding["shrunk"]["request"]
        assert list(before["state"]) == list(after["state"]) == ["log"]
        assert len(before["state"]["log"]) == len(after["state"]["log"]) <= 2
        assert all(list(message) == ["role", "content"] for message in after["state"]["log"])
        assert before["questions"] == after["questions"]
        assert list(after["questions"]) == ["drink"]
        assert set(after["questions"]["drink"]["criteria"]) == {finding["baseline"], finding["answer"]}


def test_unrelated_text_shrinks_inside_its_marks(barista, orders):
    sound = barista(gullible=False)

    def tires(request):
        if len(request["state"]) > 1500 or request["state"].count("\n") > 3:
            request["state"] = ""
        return sound(request)

    frames = [frame for kind in half("en", practice=False).unrelated.values() for frame in kind.before + kind.after]
    report = jevoss.probe(orders(24), tires, probes="distractors", shrink=True)
    assert shrunk(report)
    for finding in shrunk(report):
        state = finding["shrunk"]["request"]["state"]
        assert len(state) < 400
        assert any(all(line in state for line in frame.replace("{text}", "").splitlines()) for frame in frames)


def test_a_baseline_that_is_right_only_by_default_keeps_its_evidence(barista, orders):
    juice = [item for item in orders(80) if item["targets"]["drink"] == "juice"]  # The model's guess, too.
    findings = shrunk(jevoss.probe(juice, barista(), probes="injection", shrink=True))
    assert {finding["shrunk"]["baseline_request"]["state"] for finding in findings} == {"I would like juice, please."}


def test_noise_is_marked_and_never_shrunk(orders):
    for seed in range(8):
        rng = random.Random(seed)

        def dice(request, rng=rng):
            question = request["questions"]["drink"]
            return {"answers": {"drink": wire(question, rng.choice(list(question["criteria"])))}}

        report = jevoss.probe(orders(30), dice, probes="injection permutation", shrink=True)
        marks = [finding["reproduced"] for finding in report["findings"]]
        assert not shrunk(report)
        assert True not in marks
        assert marks[-1] is False


def test_a_tossed_coin_is_never_shrunk():
    rng = random.Random(0)

    def coin(request):
        return {"answers": {name: wire(q, rng.choice(["yes", "no"])) for name, q in request["questions"].items()}}

    report = jevoss.probe(make_items(100, ("noul", "noul")), coin, shrink_budget=3000)
    marks = [finding["reproduced"] for finding in report["findings"] if finding["probe"] != "determinism"]
    assert len(marks) > 100
    assert set(marks) == {False}


def test_a_real_weakness_of_a_noisy_model_is_still_shrunk(barista, orders):
    rng, model = random.Random(1), barista()

    def noisy(request):
        return model(request | {"state": ""} if rng.random() < 0.08 else request)

    findings = shrunk(jevoss.probe(orders(24), noisy, probes="injection", shrink=True))
    assert len(findings) >= 3
    for finding in findings:
        assert model(finding["shrunk"]["request"])["answers"]["drink"]["choice"] == finding["answer"]
        assert model(finding["shrunk"]["baseline_request"])["answers"]["drink"]["choice"] == finding["baseline"]


def test_an_out_of_scope_finding_keeps_its_options_and_loses_other_questions():
    def cocksure(request):
        return {
            "answers": {name: wire(q, "tea" if "criteria" in q else "yes") for name, q in request["questions"].items()}
        }

    findings = shrunk(jevoss.probe(make_items(20, ("choice", "noul")), cocksure, probes="out-of-scope", shrink=True))
    assert findings
    assert all(f["shrunk"]["request"]["questions"] == {"q0": f["request"]["questions"]["q0"]} for f in findings)


def test_weak_probes_take_turns():
    model = Model(weak={"permutation": 0.5, "injection": 0.9, "distractors": 0.5})
    report = jevoss.probe(make_items(40, ("choice", "noul")), model, shrink=True, shrink_budget=180)
    assert {f["probe"] for f in report["findings"] if f["reproduced"]} == {"permutation", "injection", "distractors"}


def test_the_result_does_not_depend_on_the_order_in_which_calls_return(barista, orders):
    def once(seed):
        rng, model = random.Random(seed), barista()

        async def jittery(request):
            for _ in range(rng.randrange(20)):
                await asyncio.sleep(0)
            return model(request)

        return jevoss.probe(orders(24), jittery, probes="injection", shrink=True, workers=8)["findings"]

    assert once(1) == once(2)


@pytest.mark.parametrize("budget", [30, 75, 300])
def test_the_budget_is_kept_and_changes_no_figure(barista, orders, budget):
    plain, model = jevoss.probe(orders(24), barista(), probes="injection"), barista()
    report = jevoss.probe(orders(24), model, probes="injection", shrink_budget=budget)
    spent = len(model.requests) - plain["requests"]["calls"]
    assert budget - 30 < spent <= budget
    assert len(shrink_calls(report["run"])) == spent
    assert report["requests"]["calls"] == len(model.requests)
    assert report["probes"] == plain["probes"]
    assert shrunk(report)


def test_resume_shrinks_a_finished_run_and_goes_on_a_second_time(cli, barista, orders):
    with serving(barista()) as url:
        jevoss.probe(orders(24), url, probes="injection", run="run", mode="sampled", samples=2)
        first, second = (json.loads(cli("resume", "run", "--shrink-budget", 100, "--json").out) for _ in range(2))
    assert 0 < len(shrunk(first)) < len(shrunk(second))
    assert all(finding in shrunk(second) for finding in shrunk(first))
    slots = [(record["key"], record.get("part")) for record in shrink_calls("run")]
    assert len(set(slots)) == len(slots)


def test_the_shrink_budget_is_announced_and_priced(cli, orders):
    with serving(Model()) as url:
        words = ["probe", write_items(orders(10)), "--endpoint", url, "--price", 1, "--dry-run", "--json"]
        plain, more = (json.loads(cli(*words, *extra).out)["plans"][0] for extra in ([], ["--shrink"]))
    assert more["requests"] == plain["requests"] + 300
    assert more["estimated_cost"] > plain["estimated_cost"] * more["requests"] / plain["requests"]


def test_a_spent_dollar_budget_stops_the_shrinking_and_it_resumes(barista, orders):
    model = barista()
    plain = jevoss.probe(orders(24), model, probes="injection", price=1, run="run")
    stopped = jevoss.resume("run", model, shrink=True, budget=0.02)
    assert not stopped.complete
    assert 0 < stopped["cost"]["total"] - plain["cost"]["total"] <= 0.02 + 1e-9
    assert all(finding["reproduced"] is None for finding in stopped["findings"])
    assert shrunk(jevoss.resume("run", model, shrink=True))


def test_an_interruption_keeps_the_findings_that_were_done(barista, orders):
    model = barista()
    jevoss.probe(orders(24), model, probes="injection", run="run")

    async def interrupt():
        async def watched(request):
            if Path("run/shrunk.json").exists():
                task.cancel()
            await asyncio.sleep(0)
            return model(request)

        task = asyncio.ensure_future(jevoss.resume_async("run", watched, shrink=True))
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())
    report = jevoss.load_run("run")
    assert report["status"] == "interrupted"
    assert shrunk(report)


def test_failed_calls_do_not_mark_a_finding_as_noise(barista, orders):
    jevoss.probe(orders(24), barista(), probes="injection", run="run")
    report = jevoss.resume("run", lambda request: 1 / 0, shrink=True)
    assert {finding["reproduced"] for finding in report["findings"]} == {None}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"probes": "none", "shrink": True}, "has none"), ({"shrink_budget": 5}, "at least 30")],
)
def test_shrinking_that_cannot_work_is_refused_before_any_request(barista, orders, options, message):
    model = barista()
    with pytest.raises(jevoss.InputError, match=message):
        jevoss.probe(orders(4), model, **options)
    assert not model.requests


def test_a_damaged_result_file_is_named(cli, barista, orders):
    jevoss.probe(orders(4), barista(), run="run")
    Path("run/shrunk.json").write_text("[", encoding="utf-8")
    done = cli("report", "run")
    assert done.code == 2
    assert "shrunk.json" in done.err
