import json
import shlex
from pathlib import Path

import pytest

import jevoss
from tests.support.server import serving
from tests.support.tunable import Reader, colour_items


@pytest.fixture
def words():
    Path("items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in colour_items(40)))
    with serving(Reader()) as url:
        yield ["items.jsonl", "--endpoint", url]


def test_it_says_what_it_quotes_writes_the_policy_and_repeats(cli, words):
    Path("costs.toml").write_text("review = 1\nmistake = 4\n")
    result = cli(
        "tune", *words, "--probes", "permutation", "--costs", "costs.toml", "--run", "run", "--out", "page.html"
    )
    assert (result.code, "Improved:" in result.out) == (0, True)
    assert result.err.index("Wordings may quote your items") < result.err.index("Wrote policy.json")
    first = json.loads(Path("policy.json").read_text())
    assert cli(*shlex.split(first["settings"]["command"])[1:]).code == 0
    assert json.loads(Path("policy.json").read_text())["policy"] == first["policy"]
    assert (
        json.loads(cli("report", "run", "--json", "--out", "all.csv", "--out", "ci.xml", "--out", "all.jsonl").out)
        == first
    )
    assert cli("eval", *words, "--policy", "policy.json").code == 0
    assert "has costs, which this one would lack" in cli("tune", *words).err
    assert "before tuning" in cli("calibrate", "run").out
    assert "is not written" in cli("report", "run", "--no-text", "--out", "plain.json").err


def test_the_default_file_replaces_only_a_policy_for_the_same_target_and_questions(cli, words):
    assert cli("eval", *words, "--run", "run").code == cli("tune", "run").code == 0
    before = Path("policy.json").read_text()
    refused = cli("tune", *words, "--model", "other")
    assert (refused.code, "is for another target" in refused.err, Path("policy.json").read_text()) == (2, True, before)
    assert cli("tune", *words, "--model", "other", "--no-text", "--out", "policy.json").code == 0
    Path("policy.json").write_text('{"my": "notes"}')
    assert "would lose that" in cli("tune", "run").err


def test_a_run_that_the_budget_stops_keeps_the_old_policy_and_resumes(cli, words):
    words = [*words, "--price", "100,0", "--probes", "none"]
    plan = json.loads(cli("tune", *words, "--dry-run", "--json").out)["plans"][0]
    assert cli("tune", *words, "--no-text", "--yes").code == 0
    before = Path("policy.json").read_text()
    stopped = cli("tune", *words, "--budget", "0.5", "--run", "run")
    assert (stopped.code, Path("policy.json").read_text()) == (3, before)
    assert "Tuning did not finish" in stopped.out and "jevoss resume run" in stopped.err
    assert "may quote its items" in cli("resume", "run", "--no-text").err
    assert cli("resume", "run", "--yes").code == 0
    report = jevoss.load_run("run")
    assert json.loads(Path("policy.json").read_text())["policy"] == report["policy"]
    assert report["requests"] <= plan["requests"]
    assert report["tokens"]["added_dollars_per_1000"] == pytest.approx(report["tokens"]["added"] / 10, abs=0.01)


def test_a_policy_on_top_of_a_served_one_is_warned_of():
    items = colour_items(30)
    policy = jevoss.tune(jevoss.evaluate(items, Reader())).data

    async def served(request):
        reply = await Reader()(request)
        return reply | {"answers": {name: answer | {"x_action": "act"} for name, answer in reply["answers"].items()}}

    reports = [jevoss.evaluate(items, model, policy=policy) for model in (served, Reader())]
    assert [any("had two" in warning for warning in report["warnings"]) for report in reports] == [True, False]
