"""One definition gives the flags, the keywords and the repeat command."""

import inspect
import json
import shutil
from pathlib import Path

import pytest

import jevoss
from jevoss.commands import load_command
from tests.support.models import CHOICE, Model, first_option, make_items
from tests.support.running import pasted, write_items
from tests.support.server import serving

FUNCTIONS = {"eval": "evaluate", "probe": "probe", "compare": "compare", "calibrate": "calibrate", "ask": "ask"}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_a_functions_keywords_are_its_commands_options(command):
    keywords = inspect.signature(getattr(jevoss, FUNCTIONS[command])).parameters
    for name, option in load_command(command).options.items():
        assert (name in keywords) == option.python


def test_an_option_of_another_command_is_refused():
    with pytest.raises(jevoss.InputError, match="takes no --thorough"):
        jevoss.evaluate(make_items(1), Model(), thorough=True)


def test_a_limit_of_zero_is_all_items(cli):
    with serving(Model()) as url:
        words = ["probe", write_items(make_items(105)), "--endpoint", url, "--probes", "determinism", "--json"]
        report = json.loads(cli(*words, "--limit", 0).out)
        assert report["suite"]["items"] == 105 and "--limit 0" in report["settings"]["command"]
        cli(*words, "--limit", 5, "--run", "r")
    with serving(Model()):
        assert "105 items, 200 requests" in cli("resume", "r", "--limit", 0, "--dry-run").out.replace("up to ", "")


def test_sure_in_a_targets_table_applies_unless_a_flag_overrides_it(cli):
    with serving(Model(p=0.9)) as url:
        Path("jevoss.toml").write_text(f'[targets.mine]\nendpoint = "{url}"\nsure = 0.95', encoding="utf-8")
        suite = write_items(make_items(5))
        for words, sure in (([], 0.95), (["--sure", 0.8], 0.8)):
            report = json.loads(cli("eval", suite, "--target", "mine", "--json", *words).out)
            again = json.loads(cli(*pasted(report["settings"]["command"]), "--json").out)
            assert report["settings"]["sure"] == again["settings"]["sure"] == sure
            assert report["metrics"]["share_sure"]["value"] == (sure < 0.9)
        assert jevoss.compare("mine", url, suite=suite, probes="none")["settings"]["sure"] == 0.95


@pytest.mark.parametrize("inline", [False, True])
def test_a_questions_file_sets_the_model_and_reasoning_and_flags_win(cli, inline):
    sent, request = [], json.dumps({"model": "pinned-1", "reasoning": "on", "state": "x", "questions": {"q": CHOICE}})
    Path("request.json").write_text(request, encoding="utf-8")
    Path("rows.csv").write_text("text,label\nhello,tea\n", encoding="utf-8")
    with serving(lambda body: sent.append(body) or first_option(body)) as url:
        words = ["eval", "rows.csv", "--questions", request if inline else "request.json", "--endpoint", url, "--json"]
        cli(*pasted(json.loads(cli(*words).out)["settings"]["command"]))
        cli(*words, "--model", "mine", "--reasoning", "off")
    assert [(body["model"], body["reasoning"]) for body in sent] == [*[("pinned-1", "on")] * 2, ("mine", "off")]


@pytest.mark.parametrize("first", [False, True])
def test_options_may_be_given_with_spaces_and_inferred_ones_are_shown(cli, first):
    Path("rows.csv").write_text("text,label\nhello,tea\nbye,milk\n", encoding="utf-8")
    with serving(lambda body: sent.append(body) or first_option(body)) as url:
        sent, options, rest = [], ["--options", "tea", "milk", "soup"], ["--question", "Which?", "--endpoint", url]
        assert cli("eval", *([*options, "rows.csv"] if first else ["rows.csv", *options]), *rest).code == 0
        assert list(sent[0]["questions"]["answer"]["criteria"]) == ["tea", "milk", "soup"]
        assert "taken from the labels: milk | tea" in cli("eval", "rows.csv", *rest).err


def test_a_token_that_an_earlier_format_saved_is_masked(cli):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/probed", "r")
    header, url = json.loads(Path("r/run.json").read_bytes()), "http://127.0.0.1:9/k7Qz81LmXw04Tb/v1/systemone"
    header |= {"target": {"name": "t", "endpoint": url}, "options": {"endpoint": url}}
    Path("r/run.json").write_text(json.dumps(header), encoding="utf-8")
    shown = cli("report", "r", "--json").out
    assert "[hidden-" in shown and "k7Qz81" not in shown
