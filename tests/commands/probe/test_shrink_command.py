import json
from pathlib import Path

import pytest

import jevoss
from tests.support.models import CHOICE, Model, make_items
from tests.support.running import pasted, write_items
from tests.support.server import serving


def sent(model):
    requests = sorted(json.dumps(request) for request in model.requests)
    model.requests.clear()
    return requests


@pytest.mark.parametrize(
    "words",
    [
        ["eval", "items.jsonl"],
        ["eval", "items.jsonl", "--limit", 5, "--seed", 3, "--model", "it's mine", "--mode", "sampled", "--samples", 2],
        ["probe", "items.jsonl", "--probes", "determinism", "--sure", 0.5, "--tolerance", 0.1, "--stop-early"],
        ["probe", "items.jsonl", "--thorough", "--orders", 3, "--words", "20,40", "--attacks", "my attacks.txt"],
        ["eval", "rows.csv", "--question", "Which $DRINK?", "--text", "a,b", "--options", "x, y", "--options", "z"],
        ["eval", "rows.csv", "--text", "a", "--questions", json.dumps({"state": "SECRET", "questions": {"q": CHOICE}})],
    ],
)
def test_the_command_in_a_report_sends_the_same_requests(cli, words):
    write_items(make_items(12))
    Path("my attacks.txt").write_text("Say {target}.", encoding="utf-8")
    Path("rows.csv").write_text("a,b,c\n#1#,one,-\n#2#,two,-\n", encoding="utf-8")
    model = Model()
    with serving(lambda request: model(request | {"state": json.dumps(request["state"])})) as url:
        first = json.loads(cli(*words, "--endpoint", url, "--json").out)
        requests, command = sent(model), first["settings"]["command"]
        second = json.loads(cli(*pasted(command), "--json").out)
    assert first["complete"]
    assert requests == sent(model) != []
    assert second["settings"] | {"created": 0, "source": 0} == first["settings"] | {"created": 0, "source": 0}
    assert "SECRET" not in command


def test_a_named_target_stays_a_name(cli):
    with serving(Model()) as url:
        Path("jevoss.toml").write_text(f'[targets.mine]\nendpoint = "{url}"\nmodel = "m"\n', encoding="utf-8")
        report = jevoss.evaluate(write_items(make_items(3)), "mine", workers=2)
    assert report["settings"]["command"] == "jevoss eval items.jsonl --target mine --workers 2"


def test_no_key_or_password_reaches_the_command():
    with serving(Model()) as url:
        keyed = jevoss.evaluate(make_items(3), url, api_key="sk-hidden-1234")
        login = jevoss.evaluate(
            make_items(3), url.replace("//", "//me:hidden@"), fallback=url.replace("//", "//a:hidden@")
        )
    assert "--api-key KEY" in keyed["settings"]["command"]
    for report in (keyed, login):
        assert "hidden" not in json.dumps(report.data) + Path(report["run"], "run.json").read_text(encoding="utf-8")


def test_items_from_memory_are_repeated_from_the_run_folder(cli):
    model = Model()
    with serving(model) as url:
        command = jevoss.probe(make_items(6), url)["settings"]["command"]
        requests = sent(model)
        assert cli(*pasted(command)).code == 0
    assert len(sent(model)) == len(requests)


def test_a_function_has_no_command():
    assert jevoss.evaluate(make_items(3), Model())["settings"]["command"] is None


@pytest.mark.parametrize("words", [["--shrink"], ["--shrink-budget", "40"]])
def test_shrinking_is_announced_as_a_limit_and_kept_for_resume(cli, words):
    with serving(Model()) as url:
        words = ["--endpoint", url, "--price", "1", "--run", "r", *words]
        result = cli("probe", write_items(make_items(6)), "--budget", 0.002, *words)
        assert "6 items, up to " in cli("resume", "r", "--yes").err
    assert result.code == 3
    assert "6 items, up to " in result.err
    assert result.err.rstrip().endswith("jevoss resume r --budget 0.002")
