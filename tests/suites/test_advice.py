"""Every command or flag that reading a suite suggests is run, against a server on loopback."""

import ast
import json
import re
from pathlib import Path

import pytest

from jevoss.errors import InputError
from jevoss.items import Source
from jevoss.suites import load_suite
from tests.conftest import REPO
from tests.support.advice import FLAG, follow, suggestions
from tests.support.models import first_option
from tests.support.server import serving
from tests.support.tables import ROWS, lines, table, xlsx

ASK = ("--question", "Which?")
TEXTS = [("The tap drips all night.", "plumber"), ("A socket sparks.", "electrician")] * 2
TRADE = {"type": "choice", "instructions": "Which?", "criteria": {"plumber": None, "electrician": None}}
DANGER = {"type": "noul", "instructions": "Danger?"}
STARS = {"type": "score", "instructions": "Stars?", "criteria": ["1", "2", "3"]}
REQUEST = json.dumps({"questions": {"trade": TRADE}})
TWO = json.dumps({"questions": {"trade": TRADE, "danger": DANGER}})


def csv(header, row="{text},{label}"):
    return "\n".join([header, *(row.format(text=text, label=label) for text, label in TEXTS)])


def jsonl(make):
    return lines(*(make(text, label) for text, label in TEXTS))


def chat(text, label):
    turns = {"system": "You sort repairs for a landlord in town.", "user": text, "assistant": label}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}


# The file's name and content, the flags typed, and words that the advice must hold.
REFUSED = [
    ("t.csv", csv("text,label"), (), "--questions FILE"),
    ("t.csv", csv("body,team"), (), "--question '…' --text body --label team"),
    ("t.csv", csv('"Body, as typed",Team\'s name'), ASK, "--text 'Body, as typed'"),
    ("t.csv", csv("text", "{text}"), ASK, "--options yes,no"),
    ("t.csv", csv("text,team"), ASK, "--label team"),
    ("t.csv", csv("text,label", '{text},"a, b"'), ASK, "--options 'a, b' --options other"),
    ("t.csv", csv("text,label", "{text},"), ASK, "--options yes,no"),
    ("t.csv", csv("text,state,label,gold", "{text},NY,{label},{label}"), ASK, "--text state --label label"),
    ("t.csv", csv("text,label,gold", "{text},{label},{label}"), ASK, "--label gold"),
    ("t.csv", csv("state,body,label", "open,{text} Please come soon.,{label}"), ASK, "--text body"),
    ("t.csv", csv("text,body,label", ",{text},{label}"), ASK, "--text body"),
    ("t.csv", csv("text,label"), ("--options", "plumber,electrician"), '--question "…"'),
    ("t.csv", csv("text,label"), (*ASK, "--questions", REQUEST), "leave out --question"),
    ("t.csv", csv("text,label"), (*ASK, "--options", "a,b", "--questions", REQUEST), "--question and --options"),
    *(
        (name, f"{content}\n# täp".encode(encoding), ASK, f"--encoding {encoding}")
        for name, content in [("t.csv", csv("text,label")), ("t.jsonl", jsonl(lambda t, k: {"text": t, "label": k}))]
        for encoding in ("cp1252", "utf-16", "utf-16-le")
    ),
    ("t.csv", csv("text,label").encode("utf-16-le"), ASK, "--encoding utf-16-le"),
    ("t.json", json.dumps([{"text": t, "label": k} for t, k in TEXTS]).encode("utf-16-le"), ASK, "utf-16-le"),
    ("t.xlsx", lambda: xlsx(**{"May": ROWS, "June 1": ROWS}), ASK, "--sheet 'June 1'"),
    ("t.jsonl", jsonl(lambda t, k: {"input": {"body": t}, "meta": {"team": k}}), ASK, "input.body --label meta.team"),
    ("t.jsonl", jsonl(chat), ASK, "--text messages.1.content --label messages.2.content"),
    ("t.jsonl", jsonl(lambda t, k: {"input": t, "questions": {"q": TRADE}}), (), "--text input"),
    ("t.jsonl", lines({"state": "s", "questions": {"q": STARS}, "targets": {"q": 2}}), (), "--score-labels index"),
    (
        "t.jsonl",
        lines({"state": "a", "question": TRADE, "expected": "plumber"}, {"state": "b", "question": DANGER}),
        ASK,
        "Leave out --question",
    ),
]
WARNED = [
    ("t.csv", table(0, 1), ASK, "--options 0,1"),
    ("t.csv", table("yes", "no", "NA"), ASK, "--options no,yes"),
    ("t.csv", csv("text,city,team", "{text},Bonn,{label}"), ("--questions", REQUEST), "--label team"),
    ("t.jsonl", jsonl(lambda t, k: {"state": t, "expect": {"trade": k}}), ("--questions", TWO), "--label expect"),
    ("t.jsonl", jsonl(lambda t, k: {"state": t, "questions": {"q": TRADE}, "answer": k}), (), "--label answer"),
    ("t.jsonl", jsonl(lambda t, k: {"state": t, "questions": {"q": TRADE | {"truth": k}}}), (), "questions.*.truth"),
]


@pytest.fixture(scope="module")
def url():
    with serving(first_option) as url:
        yield url


@pytest.fixture
def start(write, url):
    def start(name, content, flags):
        write(name, content() if callable(content) else content)
        write("request.json", REQUEST)
        return ["eval", name, "--endpoint", url, "--json", *flags]

    return start


@pytest.mark.parametrize(("name", "content", "flags", "advice"), REFUSED, ids=range(len(REFUSED)))
def test_the_advice_of_a_refusal_works(cli, start, name, content, flags, advice):
    words = start(name, content, flags)
    refused = cli(*words)
    assert refused.code == 2
    assert advice in refused.err
    assert follow(cli, refused.err, words, FILE="request.json")


@pytest.mark.parametrize(("name", "content", "flags", "advice"), WARNED, ids=range(len(WARNED)))
def test_the_advice_of_a_warning_works_and_ends_it(cli, start, name, content, flags, advice):
    words = start(name, content, flags)
    (warning,) = [text for text in json.loads(cli(*words).out)["warnings"] if advice in text]
    (result,) = follow(cli, warning, words)
    report = json.loads(result.out)
    assert warning not in report["warnings"]
    assert report["metrics"]["accuracy"]["value"] is not None


def test_advice_about_a_manifest_s_questions_works(cli, start, write):
    write("t.csv", csv("text,trade"))
    specs = "".join(f'[questions.{name}]\ntype = "noul"\ninstructions = "Is it?"\n' for name in "ab")
    words = start("m.toml", f'[source]\nfile = "t.csv"\n{specs}', ())
    refused = cli(*words, *ASK)
    assert follow(cli, refused.err, [*words, *ASK])


def test_advice_about_a_name_that_is_no_suite_works(cli, url):
    for name in (url, "zzzz"):
        assert follow(cli, cli("eval", name, "--endpoint", url).err, ["--endpoint"])


def test_advice_about_copies_works(cli, start, write, monkeypatch, tmp_path):
    def download(address, target, sha256):
        if not online:
            raise OSError("no route")
        write(target, csv("text,label"))

    monkeypatch.setattr("jevoss.suites.remote._download", download)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    words, online = start("m.toml", '[source]\ngithub = "a/b"\nrevision = "c"\npath = "t.csv"\n', ASK), False
    write("copies/a/b/t.csv", csv("text,label"))
    assert follow(cli, cli(*words).err, words, DIR="copies")
    words, online = [*words, "--data-dir", "elsewhere"], True
    assert follow(cli, cli(*words).err, words)


def test_no_flags_are_suggested_for_a_file_that_none_would_make_readable(refusal):
    replies = jsonl(lambda t, k: {"expected": k, "response": {"model": "m-1", "answers": {"q": {"choice": k}}}})
    for options in ({}, {"question": "Which?"}):
        message = refusal("t.jsonl", replies, **options)
        assert "expected, response.model, response.answers.q.choice" in message
        assert suggestions(message, []) == []


def test_a_second_fault_is_shown_in_place_of_advice_that_would_fail(refusal):
    message = refusal("t.csv", csv("id,body,label", "same,{text},{label}"), question="Which?")
    assert 'the id "same" is also on line 2' in message
    assert suggestions(message, []) == []


def test_the_manifest_keys_that_a_message_suggests_work(write):
    rows = [{"passage": f"Text {n} is long.", "question": f"{n}?", "choices": ["x", "y"], "label": "A"} for n in (1, 2)]
    with pytest.raises(InputError) as caught:
        load_suite(Source(write("t.jsonl", lines(*rows))))
    settings = "\n".join(re.findall(r'\w+ = "\w+"', str(caught.value)))
    manifest = write("m.toml", f'[source]\nfile = "t.jsonl"\n[columns]\ntext = "passage"\n[questions.q]\n{settings}')
    question = load_suite(Source(manifest)).items[0].questions["q"]
    assert (question["instructions"][1:], question["criteria"]) == ("?", {"A": "x", "B": "y"})


def test_this_file_covers_every_flag_that_a_message_names():
    sources = [REPO / "jevoss/text.py", *(REPO / "jevoss/suites").rglob("*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    named = {flag for text in texts for flag in re.findall(rf"(?<!`){FLAG}", text)}
    # These are named only as the flag whose value is wrong.
    named -= {"--limit", "--score-labels", "--since", "--before", "--from"}
    assert named <= set(re.findall(FLAG, Path(__file__).read_text(encoding="utf-8")))
