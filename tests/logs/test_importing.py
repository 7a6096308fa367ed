"""Layouts, inferred questions and labels. The reference is a live eval of the same calls, or a published figure."""

import gzip
import json
import time
from pathlib import Path

import pandas as pd
import pytest

import jevoss
from jevoss.data.text import parse_yaml
from jevoss.runs.log import Run
from tests.support.logs import all_bytes, choice, plain_calls, without, write_log
from tests.support.models import CHOICE, Model, make_items
from tests.support.running import pasted

DATA = Path(__file__).parent / "data"
KINDS = ("choice", "noul", "score")


def values(report, *keys):
    return [report["metrics"][key]["value"] for key in keys or ("accuracy", "brier", "log_loss", "ece", "share_sure")]


def as_table(calls):
    return pd.DataFrame(
        {key: json.dumps(value) if isinstance(value, dict) else value for key, value in call.items()} for call in calls
    )


def written(name, write):
    write(name)
    return name


LAYOUTS = {
    "plain": lambda calls: (write_log(calls), {}),
    "gzip": lambda calls: (
        written("l.jsonl.gz", lambda name: Path(name).write_bytes(gzip.compress(Path(write_log(calls)).read_bytes()))),
        {},
    ),
    "array": lambda calls: (write_log([json.dumps(calls, indent=1)], "log.json"), {}),
    "indented": lambda calls: (write_log([json.dumps(call, indent=2) for call in calls], "calls.log"), {}),
    "list": lambda calls: (calls, {}),
    "frame": lambda calls: (pd.DataFrame(calls).assign(time=lambda x: pd.to_datetime(x.time, unit="s")), {}),
    "csv": lambda calls: (written("l.csv", lambda name: as_table(calls).to_csv(name, sep=";", index=False)), {}),
    "printed csv": lambda calls: (written("l.csv", pd.DataFrame(calls).to_csv), {}),
    "xlsx": lambda calls: (written("l.xlsx", as_table(calls).to_excel), {}),
    "parquet": lambda calls: (written("l.parquet", as_table(calls).to_parquet), {}),
    "flattened csv": lambda calls: (written("l.csv", pd.json_normalize(calls).to_csv), {}),
    "flattened frame": lambda calls: (pd.json_normalize(calls), {}),
    "numbers as text": lambda calls: (json.loads(json.dumps(calls), parse_float=str), {}),
    "no request": lambda calls: (without(calls, "request"), {}),
    "top level": lambda calls: (
        [{"Case ID": c["id"], "ts": c["time"], "gold": c["labels"], **c["request"], **c["response"]} for c in calls],
        {},
    ),
    "http": lambda calls: (
        [c | {part: {"headers": {}, "body": json.dumps(c[part])} for part in ("request", "response")} for c in calls],
        {"request": "request.body", "response": "response.body"},
    ),
    "generator": lambda calls: (iter(calls), {}),
    "paths": lambda calls: (
        [{"k": c["id"], "call": json.dumps({"in": c["request"], "out": [c["response"]]}), "m": c} for c in calls],
        {"id": "k", "request": "call.in", "response": "call.out.0", "label": "m.labels", "time": "m.time"},
    ),
}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    return jevoss.evaluate(make_items(20, KINDS), Model(accuracy=0.8), run=tmp_path_factory.mktemp("live") / "run")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_figures_of_a_live_run(layout, live):
    log, options = LAYOUTS[layout](plain_calls(20, kinds=KINDS))
    report = jevoss.import_log(log, **options)
    assert values(report) == pytest.approx(values(live))
    assert report["confusion_matrix"] == live["confusion_matrix"]
    assert [item.id for item in Run(report["run"]).items] == [f"i{at}" for at in range(20)]
    assert (report["log"]["start"], report["log"]["end"]) == ("2026-09-21T14:13:20+00:00", "2026-09-22T09:13:20+00:00")
    assert (report["kind"], report.complete, report["warnings"]) == ("eval", True, [])
    assert (report["cost"]["input_tokens"], report["latency"]["p50"]) == (2000, None)


def test_a_live_run_records_the_time_of_each_call():
    began = time.time()
    times = [record.time for _, record in Run(jevoss.evaluate(make_items(3), Model())["run"]).records()]
    assert began - 0.01 <= min(times) <= max(times) <= time.time()


def test_replies_with_an_expected_answer_and_a_file_that_jevkit_wrote():
    assert values(jevoss.import_log(DATA / "recorded-replies.jsonl"), "accuracy", "brier") == pytest.approx([1, 0.02])
    report = jevoss.import_log(DATA / "jevkit.jevl")
    assert (values(report, "brier"), report["target"]["models"]) == (pytest.approx([0.08]), ["m"])
    assert Run(report["run"]).items[0].state == "hi"


def test_the_recorded_boolq_answers_give_the_published_figures(shared_data):
    report = jevoss.import_log(shared_data / "recorded/haiku-decides/jev_boolq.jsonl")
    assert values(report, "accuracy", "brier", "ece") == pytest.approx([0.91, 0.1422712, 0.0208], abs=1e-6)


@pytest.mark.parametrize(
    ("file", "accuracy"),
    [("demo-relevance/predictions", 15 / 16)]
    + [(f"demo-triage/predictions{run}", 28 / 30) for run in ("", "-run2", "-shuffled")],
)
def test_the_jevassert_recordings_give_the_published_figures(shared_data, file, accuracy):
    log = shared_data / f"recorded/jevassert/{file}.jsonl"
    questions = {
        name: {
            "type": spec["type"],
            "instructions": spec["instructions"],
            "criteria": spec.get("options") or spec.get("levels") or spec.get("criteria"),
        }
        for name, spec in parse_yaml(log.with_name("pack.yaml").read_text(), "pack")["questions"].items()
    }
    report = jevoss.import_log(log, labels=log.with_name("cases.jsonl"), questions=questions)
    assert values(report, "accuracy") == pytest.approx([accuracy])
    assert (report["log"]["without_state"], report["log"]["without_questions"]) == (0, 0)
    assert report["latency"]["p50"] > 0.1


def test_options_that_only_some_replies_list_and_a_label_that_none_lists():
    calls = [
        choice({"a": 0.75, "b": 0.25}, label="A "),
        choice({"c": 0.5, "a": 0.5}, label="b"),
        choice({"b": 1.0}, label="d"),
        {"error": "boom", "label": "e"},
    ]
    report = jevoss.import_log(calls, run="run")
    assert list(Run("run").items[3].questions["q"]["criteria"]) == list("abcde")
    assert values(report, "accuracy", "brier") == pytest.approx([1 / 4, (0.125 + 1.5 + 2) / 3])
    assert any(warning.endswith('count as wrong: "d", "e".') for warning in report["warnings"])


def test_options_that_differ_from_call_to_call_need_the_requests():
    calls = [choice({f"x{at}": 0.75, f"y{at}": 0.25}, label=f"{'xz'[at % 2]}{at}") for at in range(600)]
    with pytest.raises(jevoss.InputError, match="log its request too"):
        jevoss.import_log(calls)


def test_labels_that_are_none_of_the_answers_are_refused():
    with pytest.raises(jevoss.InputError, match=r'The labels are "0", "1", and the answers "a", "b"'):
        jevoss.import_log([choice({"a": 0.9, "b": 0.1}, label=label) for label in (0, 1)])


@pytest.mark.parametrize(
    ("answers", "labels", "figures"),
    [
        ([0.75, "0,25", "100%", 0], ["yes", "YES", 1, False], [0.75, (0.125 + 1.125) / 4]),
        ([True, "no", 1, "0"], ["yes", "yes", "true", "no"], [0.75, None]),
        (["Fees", "fees", "Fraud", "Fees"], ["Fees", "FEES", "Fraud", "Cards"], [0.75, None]),
        ([0, 1, 2, 2], [0, 1, 2, 3], [0.75, None]),
        ([{"a": 0.75, "b": 0.25}, '{"a": 0.25, "b": 0.75}'], ["a", "a"], [0.5, 0.625]),
    ],
)
def test_a_lone_answer_or_probability(answers, labels, figures):
    rows = [{"said": answer, "label": label} for answer, label in zip(answers, labels, strict=True)]
    assert values(jevoss.import_log(rows, answer="said"), "accuracy", "brier") == pytest.approx(figures)


def test_an_answer_is_never_taken_for_its_label_nor_a_label_for_text():
    report = jevoss.import_log([{"label": "a", "gold": "b"}, {"label": "b", "gold": "b"}], answer="label")
    assert values(report, "accuracy") == [0.5]
    assert jevoss.import_log([{"label": "a"}], answer="label")["suite"]["labelled"] == 0
    rows = [choice({"a": 1}, ticket={"body": "Hi", "team": "a"})]
    assert Run(jevoss.import_log(rows, text="ticket", label="ticket.team")["run"]).items[0].state == {"body": "Hi"}


@pytest.mark.parametrize("numbers", [[0.5, 87.5], [at + 50.5 for at in range(20)]])
def test_numbers_on_another_scale_are_refused(numbers):
    with pytest.raises(jevoss.InputError, match="must be the probability of yes"):
        jevoss.import_log([{"said": number} for number in numbers], answer="said")


@pytest.mark.parametrize(
    "given",
    [{"questions": {"other": CHOICE}}, {"question": "Which drink?", "options": ["tea", "milk", "soup", "juice"]}],
)
def test_given_questions_and_text_make_a_log_replayable(given):
    calls = [call | {"note": call["request"]["state"]} for call in plain_calls(10)]
    logged = jevoss.import_log(without(calls, "request"), text="note", run="run", **given)
    assert values(jevoss.evaluate("run", model := Model(accuracy=0.8))) == values(logged)
    assert model.requests[0]["questions"]["q0"]["instructions"] == "Which drink?"


def test_levels_of_a_score_by_name_or_by_a_number_that_needs_a_flag(cli):
    def scored(label, **legend):
        answer = {"type": "score", "score": 1.0, "probabilities": {"0": 0, "1": 1, "2": 0}, **legend}
        return write_log([{"answers": {"size": answer}, "label": label}])

    assert "--questions or --options" in cli("import", scored("Medium")).err
    assert "Right 100%" in cli("import", scored("Medium"), "--options", "small,medium,large").out
    log = scored(2, legend={"0": "1", "1": "2", "2": "3"})
    assert "--score-labels name" in cli("import", log).err
    assert values(jevoss.import_log(log, score_labels="name"), "accuracy") == [1]
    assert values(jevoss.import_log(log, score_labels="index"), "accuracy") == [0]


LABEL_FILES = {
    "columns.csv": "Labels of May\n\nID;q0;Q1 label;note\ni1;tea;yes;x\ni0;Milk;;\ngone;tea;no;\n",
    "long.csv": "id,question,label\ni1,q0,tea\ni1,q1,yes\ni0,q0,milk\ni0,q1,\ngone,q0,tea\n",
    "objects.jsonl": "\n".join(
        json.dumps({"id": name, "expect": labels})
        for name, labels in (("i1", {"q0": "tea", "q1": True}), ("i0", {"q0": "milk"}), ("gone", {"q0": "tea"}))
    ),
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels_join_by_id(name):
    Path(name).write_text(LABEL_FILES[name])
    report = jevoss.import_log(plain_calls(3, kinds=KINDS[:2], labelled=False), labels=name, run="run")
    gold = [{question: gold.label for question, gold in item.gold.items()} for item in Run("run").items]
    assert gold == [{"q0": "milk"}, {"q0": "tea", "q1": "yes"}, {}]
    assert (report["log"]["labels_joined"], report["log"]["labels_unmatched"]) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n7,tea\n", 'ids look like "7", and those of the log like "i0"'),
        ("id,label\ni0,tea\ni0,milk\n", 'line 3: the id "i0" has another label'),
        ("id,label\ni0,tee\n", 'index 0: .* Did you mean "tea"'),
        ("id,label\ni0,\n", "labels.csv: No label was read"),
        ("id,verdict\ni0,tea\n", "--label says where"),
        ("ticket,label\ni0,tea\n", 'no column called "id"'),
    ],
)
def test_a_file_of_labels_that_does_not_fit_is_refused(text, message):
    Path("labels.csv").write_text(text)
    with pytest.raises(jevoss.InputError, match=message):
        jevoss.import_log(plain_calls(3, labelled=False), labels="labels.csv")
    assert list(Path().iterdir()) == [Path("labels.csv")]


def test_a_few_bad_labels_are_named_and_their_calls_kept():
    calls = plain_calls(40)
    calls[7]["labels"] = {"q0": "coffee"}
    report = jevoss.import_log(write_log(calls))
    assert (report["suite"]["decisions"], report["suite"]["labelled"]) == (40, 39)
    assert 'at line 8: for "q0", the label "coffee" is not one of the options' in report["warnings"][0]


def test_calls_with_one_id_are_numbered_and_form_a_group():
    calls = [choice({"a": 1}, id=name, label="a") for name in ("x", "x.2", "x", "x", "y")]
    report = jevoss.import_log(calls, run="run")
    assert [item.id for item in Run("run").items] == ["x", "x.2", "x.3", "x.4", "y"]
    assert (report["log"]["repeated_ids"], report["suite"]["groups"]) == (2, 3)


def test_groups_are_digests_and_segments_have_one_spelling():
    regions = ["North", "north ", "North", None]
    calls = [choice({"a": 1}, user={"mail": f"u{at // 2}@example.org", "region": regions[at]}) for at in range(4)]
    report = jevoss.import_log(calls, group="user.mail", by="user.region", run="run")
    assert report["suite"]["groups"] == 2
    assert [(each["value"], each["items"]) for each in report["by"]["user.region"]] == [("North", 3), ("", 1)]
    assert b"example.org" not in all_bytes("run")


@pytest.mark.parametrize("option", ["id", "time", "request", "response", "answer", "label", "group", "by", "text"])
def test_a_path_that_leads_nowhere_is_refused_with_those_that_exist(option):
    with pytest.raises(jevoss.InputError, match=rf'(?s)nothing at "request.stat", which --{option}.*request.state: '):
        jevoss.import_log(plain_calls(2), **{option: "request.stat"})


def test_the_command_has_the_usual_outputs_and_its_advice_works(cli):
    log = write_log(plain_calls(200))
    done = cli("import", log, "--run", "run", "--out", "r.json", "--out", "r.html", "--no-text", "--sure", 0.7)
    assert (done.code, "came to the counter" in done.out + Path("r.html").read_text()) == (0, False)
    report = json.loads(Path("r.json").read_text())
    again = json.loads(cli(*pasted(report["settings"]["command"]), "--json").out)
    assert (again["metrics"], again["settings"]["sure"]) == (report["metrics"], 0.7)
    assert cli("import", log, "--require", "accuracy>=0.99").code == 1
    assert cli("import", log, "--out", log).code == cli("import", log, "--run", "run").code == 2
    assert cli(*pasted(next(line for line in done.out.splitlines() if line.startswith("  jevoss ")))).code == 0


def test_a_flattened_table_keeps_dots_in_options_failed_calls_and_other_columns():
    Path("log.csv").write_text(
        "text,text.length,response.probabilities.v1.0,response.probabilities.v2.0,label\n"
        "Hi,2,0.75,0.25,v1.0\nBye,3,,,v2.0\n"
    )
    report = jevoss.import_log("log.csv", by="text.length", run="run")
    assert (values(report, "accuracy", "brier"), report["log"]["failed"]) == ([0.5, 0.125], 1)
    assert [item.state for item in Run("run").items] == ["Hi", "Bye"]


def test_the_models_answer_and_the_right_one_are_told_apart():
    shares = {"probabilities": {"a": 0.75, "b": 0.25}}
    assert values(jevoss.import_log([shares | {"label": "a", "expected": "b"}]), "accuracy") == [0]
    assert values(jevoss.import_log([shares | {"prediction": "b", "label": "b"}]), "accuracy") == [1]
    with pytest.raises(jevoss.InputError, match="Say where it is"):
        jevoss.import_log([{"output": "a", "answer": "b"}])


@pytest.mark.parametrize("answer", [{"label": "a", "score": 0.9}, [{"label": "a", "score": 0.9}]])
def test_an_answer_of_an_unknown_form_is_not_scored_as_the_models_fault(answer):
    with pytest.raises(jevoss.InputError, match="the answer is not a label"):
        jevoss.import_log([{"prediction": answer, "gold": "a"}])


def test_a_latency_that_may_hold_thousands_is_not_guessed():
    cells = ["120 ms", "1 250", "782.812", "0,5", "", "1,250", "1.250", "slow"]
    Path("log.csv").write_text("noul;latency_ms\n" + "".join(f"0.9;{cell}\n" for cell in cells))
    report = jevoss.import_log("log.csv", run="run")
    assert [record.seconds for _, record in Run("run").records()] == [0.12, 1.25, 0.782812, 0.0005, 0, 0, 0, 0]
    assert report["log"]["ignored_parts"][0]["lines"] == [7, 8, 9]


def test_ids_that_pandas_wrote_as_decimals_still_join():
    Path("labels.csv").write_text("id,label\n7.0,a\n70.0,b\n")
    report = jevoss.import_log([choice({"a": 0.75, "b": 0.25}, id=at) for at in (7, 70, 700)], labels="labels.csv")
    assert (report["log"]["labels_joined"], values(report, "accuracy")) == (2, [0.5])
