"""The files in data/ were written by openinference-instrumentation-typesafe 0.1.5 around typesafe-sdk 0.7.6 and a
loopback server, through OpenTelemetry's console and OTLP JSON file exporters. Only a stack trace was shortened.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.runs.log import Run
from tests.support.logs import write_log

DATA = Path(__file__).parent / "data"
HID = "the tracer hid the reply (hide_outputs)"


def console_spans():
    return json.loads("[" + (DATA / "console.json").read_text().replace("}\n{", "},{") + "]")


def nested(attributes):
    tree = {}
    for key, value in attributes.items():
        *parents, last = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def flat_table():
    pd.json_normalize(console_spans()).to_csv("spans.csv", index=False)
    return "spans.csv"


FORMS = {
    "console": lambda: DATA / "console.json",
    "otlp": lambda: DATA / "otlp.jsonl",
    "lines": lambda: write_log(console_spans()),
    "nested": lambda: write_log(span | {"attributes": nested(span["attributes"])} for span in console_spans()),
    "wrapped": lambda: write_log([{"data": console_spans()}], "spans.json"),
    "frame": lambda: pd.json_normalize(console_spans()),
    "table": flat_table,
}


@pytest.mark.parametrize("form", FORMS)
def test_real_spans_import_in_every_form(form):
    log = jevoss.import_log(FORMS[form](), run="run", group="user.id", by="metadata.region")["log"]
    assert [log[key] for key in ("lines", "calls", "failed", "other_spans", "broken")] == [5, 4, 1, 1, 0]
    run = Run("run")
    states = ["The tap has a leak.", {"note": "The light flickers."}, "Please refuse this.", ""]
    assert [item.state for item in run.items] == states
    assert run.items[0].id == "27505e3f479f57a0"
    assert run.items[0].questions["trade"]["criteria"] == {"plumber": None, "electrician": "Wires"}
    assert [item.segments["metadata.region"] for item in run.items] == ["north", "south", "", ""]
    assert [bool(item.group) for item in run.items] == [True, True, False, False]
    baseline = read_table(run).baseline
    leak, light = ["plumber", "yes", "1"], ["electrician", "no", "0"]
    assert list(baseline.label_texts(baseline.label)) == [*leak, *light, None, None, None, *leak]
    records = [record for _, record in run.records()]
    assert (records[0].time, records[0].seconds) == pytest.approx((1798918121.782216, 0.00326), abs=1e-5)
    assert (records[0].usage.input_tokens, records[2].failure.message) == (40, "HTTP 400")


def test_an_early_span_of_kind_llm_is_a_decision_and_a_chat_call_is_not():
    span = console_spans()[0]
    early = span | {"attributes": span["attributes"] | {"openinference.span.kind": "LLM"}}
    chat = early | {"attributes": early["attributes"] | {"input.value": "Hi", "output.value": '{"choices": []}'}}
    log = jevoss.import_log([early, chat])["log"]
    assert (log["calls"], log["other_spans"]) == (1, 1)
    with pytest.raises(jevoss.InputError, match="spans of other kinds"):
        jevoss.import_log([chat])


def test_a_hidden_or_shortened_reply_is_a_broken_line_and_no_failure_of_the_model():
    span = console_spans()[0]
    outputs = ("__REDACTED__", span["attributes"]["output.value"][:50])
    log = jevoss.import_log([span, *(span | {"attributes": span["attributes"] | {"output.value": x}} for x in outputs)])
    causes = [each["cause"] for each in log["log"]["broken_lines"]]
    assert (causes, log["log"]["failed"]) == ([HID, "the reply is not valid JSON"], 0)


def test_an_otlp_span_without_attributes_is_another_span_and_no_broken_line():
    around = {"spanId": "1b0c", "name": "handle", "kind": 1, "startTimeUnixNano": "1798918121782216000", "status": {}}
    batch = {"resourceSpans": [{"scopeSpans": [{"spans": [around]}]}]}
    log = jevoss.import_log([batch, console_spans()[0]])["log"]
    assert (log["other_spans"], log["broken"]) == (1, 0)


def test_a_trace_with_every_reply_hidden_names_the_setting():
    span = console_spans()[0]
    with pytest.raises(jevoss.InputError, match="hide_outputs"):
        jevoss.import_log([span | {"attributes": span["attributes"] | {"output.value": "__REDACTED__"}}])


@pytest.mark.parametrize("prefix", ["", "0x"])
def test_labels_join_by_span_id(prefix):
    Path("labels.csv").write_text(f"span_id,trade,urgent\n{prefix}27505e3f479f57a0,plumber,no\n")
    report = jevoss.import_log(DATA / "console.json", labels="labels.csv")
    # One of the four calls failed, and is wrong without a label.
    assert (report["suite"]["labelled"], report["metrics"]["accuracy"]["value"]) == (2, 0.5 * 3 / 4)


def test_spans_of_openais_decisions_api_are_scored_and_keep_their_request():
    questions = [
        {"name": "trade", "type": "choice", "instructions": "Which?", "choices": [{"value": "a"}, {"value": "b"}]},
        {"name": "urgent", "type": "predicate", "instructions": "Urgent?"},
        {"name": "size", "type": "score", "instructions": "How big?", "levels": [{"label": "S"}, {"label": "L"}]},
    ]
    answers = [
        {"type": "choice", "choice": "b", "probabilities": [chance("a", 0.25), chance("b", 0.75)]},
        {"type": "predicate", "probability": 0.25},
        {"type": "score", "score": 0.75, "probabilities": [chance(0, 0.25), chance(1, 0.75)]},
    ]
    span = console_spans()[0]
    span["attributes"]["input.value"] = json.dumps({"input": "A leak.", "questions": questions})
    span["attributes"]["output.value"] = json.dumps({"model": "gpt", "answers": answers})
    Path("labels.csv").write_text("span_id,trade,urgent,size\n27505e3f479f57a0,b,no,L\n")
    report = jevoss.import_log([span], labels="labels.csv", run="run")
    assert [report["metrics"][key]["value"] for key in ("accuracy", "brier")] == pytest.approx([1, 0.125])
    (item,) = Run("run").items
    assert (item.state, item.questions["size"]["criteria"]) == ("A leak.", ["S", "L"])


def chance(value, probability):
    return {"value": value, "probability": probability}
