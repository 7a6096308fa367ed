import json
import shlex
import sys
from pathlib import Path

import pytest

import jevoss
from tests.support.faults import write_items

MODEL = """
import helper
from tests.support.models import Model

print("loading")
calls = 0


def decide(request):
    global calls
    calls += 1
    print("deciding")
    if calls > helper.LIMIT:
        raise KeyboardInterrupt
    return Model(weak={"injection": 1})(request)


def other(request):
    return Model(accuracy=0.5)(request)
"""


@pytest.fixture(autouse=True)
def models(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_models").mkdir()
    for folder in (Path(), Path("my_models")):
        (folder / "helper.py").write_text("LIMIT = 10**6")
    Path("my_models/barista.py").write_text(MODEL)
    yield
    for name in ("helper", "my_models", "my_models.barista"):
        sys.modules.pop(name, None)


def words(command):
    return shlex.split(command)[1:]


@pytest.mark.parametrize("name", ["my_models/barista.py:decide", "my_models.barista:decide"])
def test_every_command_that_its_report_gives_works(cli, name):
    report = json.loads(cli("probe", write_items(30), "--target", name, "--probes", "injection", "--json").out)
    assert report["target"]["name"] == "barista.decide"
    assert f"--target {name}" in report["settings"]["command"]
    again = json.loads(cli(*words(report["settings"]["command"]), "--json").out)
    assert again["metrics"] == report["metrics"]
    finding = next(finding for finding in report["findings"] if finding["question"] == "q0")
    assert json.loads(cli(*words(finding["replay"]), "--json").out)["answers"]["q0"]["choice"] == finding["answer"]


def test_functions_are_compared_by_name(cli):
    names = "my_models/barista.py:decide", "worse=my_models/barista.py:other"
    report = json.loads(cli("compare", *names, "--suite", write_items(40), "--probes", "none", "--json").out)
    assert report["pairs"][0]["differences"]["accuracy"]["better"] == "barista.decide"


def test_a_saved_run_imports_nothing_and_says_what_to_add(cli):
    cli("eval", write_items(9), "--target", "my_models/barista.py:decide", "--limit", 3, "--run", "r")
    Path("my_models/barista.py").write_text(f"open('imported', 'w')\n{MODEL}")
    assert cli("report", "r").code == 0
    refused = cli("resume", "r", "--limit", 9)
    assert refused.code == 2
    assert not Path("imported").exists()
    added = shlex.split(refused.err.partition("Add:")[2])
    assert json.loads(cli("resume", "r", "--limit", 9, *added, "--json").out)["suite"]["items"] == 9
    assert "cannot be mixed" in cli("resume", "r", "--target", "my_models/barista.py:other").err


def test_a_stopped_run_prints_a_command_that_finishes_it(cli):
    Path("my_models/helper.py").write_text("LIMIT = 2")
    stopped = cli("eval", write_items(20), "--target", "my_models/barista.py:decide")
    assert stopped.code == 3
    sys.modules["helper"].LIMIT = 10**6
    assert cli(*words(stopped.err.partition("To go on:")[2])).code == 0


def test_a_settings_file_cannot_name_a_function():
    Path("evil.py").write_text("open('imported', 'w')")
    Path("jevoss.toml").write_text('[targets.mine]\nbackend = "local"\nfallback = "evil.py:decide"')
    with pytest.raises(jevoss.InputError, match="may not run code"):
        jevoss.evaluate(write_items(2), "mine")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("nowhere.py:decide", "There is no file"),
        ("nowhere:decide", "No module named 'nowhere'"),
        ("my_models/barista.py:decid", 'Did you mean "decide"'),
        ("my_models/barista.py:calls", "must be a function"),
        ("my_models/barista.py:Model", "or an instance"),
        ("broken.py:decide", "broken.py:2: ZeroDivisionError"),
    ],
)
def test_a_wrong_name_is_explained(cli, name, said):
    Path("broken.py").write_text("x = 1\nx / 0")
    result = cli("eval", write_items(2), "--target", name)
    assert result.code == 2
    assert said in result.err
