import json
from pathlib import Path

import pytest

import jevoss
from tests.support.acting import COSTS_FILE, World
from tests.support.classes import fraud, scripted
from tests.support.models import Model, make_items
from tests.support.running import pasted, write_items
from tests.support.server import serving


@pytest.fixture
def run():
    Path("costs.toml").write_text(COSTS_FILE, encoding="utf-8")
    return jevoss.evaluate(*World(fraud=0.2, sharpen=2).suite(500), run="run")["run"]


def saved():
    return json.loads(Path("calibration.json").read_text(encoding="utf-8"))


def test_the_rule_leads_the_report_and_is_in_the_file_whatever_is_redacted(cli, run):
    done = cli("calibrate", run, "--costs", "costs.toml", "--protect", "Fraud<=0.05", "--no-text", "--out", "r.md")
    text, first = " ".join(done.out.split()), saved()
    assert '"Fraud" is protected: at most 5%' in text
    assert "for reviewing everything" in text
    assert "Act at" not in text
    assert first["policy"]["questions"]["team"]["rule"]["costs"]["missed"] == {"Fraud": 100}
    assert [each["name"] for each in first["rule"]["guarantees"]] == ["Fraud"]
    assert cli(*pasted(first["command"])).code == 0
    assert saved()["policy"] == first["policy"]


def test_a_plain_fit_has_no_rule_and_replaces_one_only_when_told(cli, run):
    cli("calibrate", run, "--costs", "costs.toml")
    assert "holds a rule" in cli("calibrate", run).err
    assert cli("calibrate", run, "--out", "calibration.json").code == 0
    assert not saved().keys() & {"rule", "policy", "command"}


def test_bad_goals_are_refused_before_any_request(cli):
    with serving(model := Model()) as url:
        done = cli("calibrate", write_items(make_items(20)), "--endpoint", url, "--protect", "coffee<=0.05")
    assert (done.code, model.requests) == (2, [])
    assert '"tea", "milk"' in done.err


def test_a_gate_that_passes_beside_a_lost_class_says_so():
    report = jevoss.calibrate(*scripted(team=fraud(12, others=400)))
    assert [entry["label"] for entry in report["lost_classes"]] == ["Fraud"]
    with pytest.warns(UserWarning, match=r"is lost.*recall\[Fraud\]>=0.9"):
        report.require("accuracy>=0.9")
    with pytest.raises(AssertionError, match="recall"):
        report.require("recall[Fraud]>=0.9")
