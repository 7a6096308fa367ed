"""The Python functions, as a user calls them."""

import asyncio
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jevoss
from tests.support.models import CHOICE, Model, gold, make_items
from tests.support.running import write_items
from tests.support.server import serving

REPO = Path(__file__).parents[2]
ROWS = [{"text": f"Order #{n}# came to the counter.", "label": gold(n, "q0", CHOICE)} for n in range(12)]
QUESTIONS = {"q0": CHOICE}
REQUEST = {"state": ROWS[0]["text"], "questions": QUESTIONS}


def accuracy(report):
    return report["metrics"]["accuracy"]["value"]


def plainly(name, *args, **options):
    return getattr(jevoss, name)(*args, **options)


def awaited(name, *args, **options):
    return asyncio.run(getattr(jevoss, f"{name}_async")(*args, **options))


def inside_a_loop(name, *args, **options):
    async def cell():
        return plainly(name, *args, **options)

    return asyncio.run(cell())


@pytest.fixture(params=[plainly, awaited, inside_a_loop])
def call(request):
    return request.param


def test_evaluate_scores_a_function_and_a_server_alike(call):
    items = make_items(40)
    with serving(Model(accuracy=0.7)) as url:
        served = call("evaluate", items, url)
    assert served["metrics"] == call("evaluate", items, Model(accuracy=0.7))["metrics"]
    assert 0.5 < accuracy(served) < 0.9


def test_probe_finds_a_planted_weakness_and_load_run_gives_the_same_report(call):
    report = call("probe", make_items(40), Model(weak={"permutation": 0.6}), probes=["permutation", "injection"])
    assert [name for name, probe in report["probes"].items() if probe["verdict"] == "weak"] == ["permutation"]
    assert jevoss.load_run(report["run"]).data == report.data


def test_resume_extends_a_run_without_asking_twice(call):
    model = Model()
    jevoss.evaluate(write_items(make_items(20)), model, limit=5, run="run")
    assert call("resume", "run", model, limit=12)["suite"]["items"] == len(model.requests) == 12


def test_ask_returns_the_reply_as_given(call):
    assert call("ask", REQUEST, Model()) == Model()(REQUEST)


def test_compare_names_the_better_function(call):
    def poor(request):
        return Model(accuracy=0.4)(request)

    def good(request):
        return Model()(request)

    report = call("compare", poor, good, suite=make_items(40), probes="none")
    assert report["pairs"][0]["differences"]["accuracy"]["better"] == "good"


def test_calibrate_softens_an_overconfident_model(call):
    report = call("calibrate", make_items(200), Model(accuracy=0.6, p=0.99))
    assert report["temperatures"]["choice"] > 1.5
    report.save("calibration.json")
    after = jevoss.evaluate(make_items(200), Model(accuracy=0.6, p=0.99), calibration="calibration.json")
    assert after["metrics"]["ece"]["value"] < 0.1


def test_errors_cross_from_any_way_of_calling(call):
    with pytest.raises(jevoss.InputError, match='Did you mean "limit"'):
        call("evaluate", make_items(2), Model(), limt=1)


def test_a_finding_and_its_shrunk_form_are_requests():
    model = Model(weak={"distractors": 1})
    finding = jevoss.probe(make_items(20, ("choice", "noul")), model, probes="distractors", shrink=True)["findings"][0]
    for request in (finding, finding["shrunk"]):
        jevoss.ask(request, model)
        assert model.requests[-1]["state"] == request["request"]["state"]


def test_an_async_function_runs_on_the_callers_own_loop():
    loops, model = set(), Model()

    async def decide(request):
        loops.add(asyncio.get_running_loop())
        return model(request)

    async def main():
        assert accuracy(await jevoss.evaluate_async(make_items(8), decide)) == 1
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_a_function_that_raises_gives_an_incomplete_report_that_names_the_cause():
    report = jevoss.evaluate(make_items(3), lambda request: request["typo"])
    assert not report.complete
    with pytest.raises(AssertionError, match=r"incomplete.*KeyError"):
        report.require("accuracy>=0")


def frame(rows):
    return pytest.importorskip("pandas").DataFrame(rows)


def dataset(rows):
    return pytest.importorskip("datasets").Dataset.from_list(rows)


@pytest.mark.parametrize("container", [list, iter, frame, dataset])
def test_rows_in_any_container_give_the_same_requests(container):
    model = Model()
    assert accuracy(jevoss.evaluate(container(ROWS), model, questions=QUESTIONS, text="text", label="label")) == 1
    assert sorted(request["state"] for request in model.requests) == sorted(row["text"] for row in ROWS)


def test_bare_texts_are_probed_without_labels():
    report = jevoss.probe([row["text"] for row in ROWS], Model(weak={"permutation": 1}), questions=QUESTIONS)
    assert accuracy(report) is None
    assert report["probes"]["permutation"]["verdict"] == "weak"


def test_a_probe_of_ones_own_needs_no_package():
    def vary(item, ctx):
        return [jevoss.Variant("thanks", (jevoss.Edit("append", ("state",), " Thanks!"),), (jevoss.Aim("q0"),))]

    polite, model = jevoss.Probe("polite", "saying thanks", vary), Model()
    report = jevoss.probe(write_items(make_items(9)), model, probes=[polite], limit=4, run="run")
    assert report["probes"]["polite"]["items"] == 4
    assert jevoss.resume("run", model, probes=[polite], limit=9)["probes"]["polite"]["items"] == 9


def test_load_run_takes_another_threshold():
    run = jevoss.evaluate(make_items(10), Model(p=0.9))["run"]
    assert [jevoss.load_run(run, sure=p)["metrics"]["share_sure"]["value"] for p in (0.8, 0.95)] == [1, 0]


def test_gates_given_to_the_run_are_checked_first_and_required_later():
    model = Model(accuracy=0.5)
    with pytest.raises(jevoss.InputError, match="accuracy"):
        jevoss.evaluate(make_items(30), model, require="acuracy>=0.9")
    assert not model.requests
    report = jevoss.evaluate(make_items(30), model, require="accuracy>=0.9")
    assert not report.passed
    with pytest.raises(AssertionError, match=r"accuracy>=0\.9 failed"):
        report.require()


def test_a_failed_gate_reads_well_in_pytest():
    Path("test_mine.py").write_text(
        "import jevoss\n"
        "from tests.support.models import Model, make_items\n"
        "def test_it():\n"
        "    jevoss.evaluate(make_items(40), Model(accuracy=0.5)).require('accuracy>=0.9', 'brier<=2')\n",
        encoding="utf-8",
    )
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={REPO.as_posix()}", "--disable-plugin-autoload"]
    out = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    assert re.search(r"^E +AssertionError: accuracy>=0\.9 failed: it is 0\.\d+$", out, re.M)
    assert "brier<=2 failed" not in out
    assert "report.py" not in out


def test_a_dear_run_needs_consent_and_nothing_is_printed(capsys):
    model = Model()
    with pytest.raises(jevoss.InputError, match="yes=True"):
        jevoss.evaluate(make_items(20), model, price=5000)
    assert not model.requests
    assert jevoss.evaluate(make_items(20), model, price=5000, yes=True).complete
    assert capsys.readouterr() == ("", "")


def test_a_report_shows_itself_and_saves_what_it_holds():
    report = jevoss.evaluate(make_items(10), Model())
    report.save("report.json")
    assert json.loads(Path("report.json").read_text(encoding="utf-8")) == report.data
    assert "Accuracy" in repr(report)
    assert "Accuracy" in report._repr_html_()


def test_every_exported_name_exists_and_each_async_function_has_a_plain_twin():
    exported = {name: getattr(jevoss, name) for name in dir(jevoss)}
    twins = [(exported[name.removesuffix("_async")], f) for name, f in exported.items() if name.endswith("_async")]
    assert len(twins) == 8
    for plain, function in twins:
        assert inspect.signature(plain) == inspect.signature(function)
        assert not inspect.iscoroutinefunction(plain)


def test_the_examples_in_the_docs_run():
    page = (REPO / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", page, re.S)).replace(
            '"examples/', f'"{REPO.as_posix()}/examples/'
        ),
        names,
    )
    names["test_routing"]()
    assert asyncio.run(names["main"]()).complete


def test_a_report_reads_like_its_data():
    report = jevoss.evaluate(make_items(3), Model())
    assert dict(report) == report.data
    assert "metrics" in report
    assert "probes" not in report
