import json
from pathlib import Path

import pytest

import jevoss
from tests.support.policies import TEAM, TUNED, Leaning, content, items
from tests.support.running import pasted, write_items
from tests.support.server import serving


def test_an_eval_of_bare_options_gives_a_tune_command_that_runs(cli):
    with serving(Leaning()) as url:
        done = cli("eval", write_items(items(40)), "--endpoint", url, "--limit", 30, "--seed", 3, "--run", "run")
        advice = json.loads(cli("report", "run", "--json").out)["try_tune"]
        assert 'The options of "team" have no descriptions' in done.out
        assert advice["command"] in done.out.replace(" \\\n    ", " ")
        assert pasted(advice["command"]) == ["tune", "items.jsonl", "--endpoint", url, "--limit", "30", "--seed", "3"]
        assert cli(*pasted(advice["command"])).code == 0
    assert Path("policy.json").exists()


@pytest.mark.parametrize(
    ("cases", "options"),
    [
        (items(30, {"team": TUNED}), {}),
        (items(10), {}),
        (items(30, {"team": TEAM}), {"calibration": {"temperatures": {"default": 2}}}),
        (items(30), {"policy": content()}),
    ],
    ids=["described", "too few labels", "calibrated", "under a policy"],
)
def test_there_is_no_advice_where_tune_has_no_part(cases, options):
    assert "try_tune" not in jevoss.evaluate(cases, Leaning(), **options).data
