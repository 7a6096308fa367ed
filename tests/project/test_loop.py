"""The project in `serve`, in `compare` and in Python."""

import json
from pathlib import Path

import pytest

import jevoss
from tests.serve.test_command import command as served
from tests.support.project import DATA, recording, write_cases, write_project
from tests.support.running import pasted
from tests.support.tunable import Reader, colour_items


@pytest.fixture
def server():
    write_cases()
    with recording() as started:
        write_project(DATA, f'endpoint = "{started.url}"', 'model = "m1"', 'policy = "ours.json"')
        yield started


def action(request, *words):
    with served(*words) as (url, _):
        return jevoss.ask(request, url)["answers"]["answer"].get("x_action")


def test_serve_applies_what_tune_wrote_and_nothing_else(cli, server):
    early = cli("serve", "--port", 0)
    assert early.code == 2 and "does not exist yet. Run `jevoss tune`" in early.err
    assert cli("tune", "--probes", "none").code == 0
    request = server.requests[0]
    assert action(request) in ("act", "review")
    assert action(request, *pasted(early.err.partition("without a policy: ")[2])[1:]) is None
    write_project(DATA, f'endpoint = "{server.url}"', 'model = "m2"', 'policy = "ours.json"')
    stale = cli("serve", "--port", 0)
    assert stale.code == 2 and "made for another target" in stale.err
    assert action(request, *stale.err.partition("by adding: ")[2].split()) in ("act", "review")


def test_compare_asks_live_targets_the_projects_data(cli, server):
    with recording() as other:
        done = cli("compare", server.url, other.url, "--probes", "none")
    assert done.code == 0 and 'From jevoss.toml: suite = "cases.csv"' in done.err
    assert len(other.requests) == 30 and {each["model"] for each in server.requests} == {"jev-latest"}


def test_a_lone_target_or_run_is_compared_with_the_projects_target(cli, server):
    with recording() as other:
        live = json.loads(cli("compare", other.url, "--probes", "none", "--json").out)
        assert cli("eval", "starter", "--limit", 4, "--endpoint", other.url, "--run", "old").code == 0
    assert [each["target"]["model"] for each in live["targets"]] == ["m1", "jev-latest"]
    server.requests.clear()
    saved = json.loads(cli("compare", "old", "--json").out)
    assert [each["target"]["model"] for each in saved["targets"]] == ["jev-latest", "m1"] and len(server.requests) == 4
    assert "From jevoss.toml" not in cli("compare", "old", "old").err


def test_python_takes_what_the_command_line_takes_and_writes_no_policy(cli, server):
    for name, function, options in (("eval", jevoss.evaluate, {}), ("probe", jevoss.probe, {"limit": 2})):
        typed = json.loads(cli(name, "--json", *(f"--{key}={value}" for key, value in options.items())).out)
        assert function(**options)["settings"]["command"] == typed["settings"]["command"]
    reports = [jevoss.attack(limit=2, tries=1), jevoss.calibrate(), jevoss.tune(probes="none")]
    assert {(each["target"]["model"], each["suite"]["name"]) for each in reports} == {("m1", "cases")}
    assert not Path("ours.json").exists()
    assert jevoss.evaluate(colour_items(2))["target"]["model"] == "m1"
    assert jevoss.evaluate(target=Reader())["suite"]["items"] == 30
    assert jevoss.compare(Reader(), probes="none")["targets"][0]["target"]["model"] == "m1"
    server.requests.clear()
    jevoss.ask({key: colour_items(1)[0][key] for key in ("state", "questions")})
    assert server.requests[0]["model"] == "m1"
