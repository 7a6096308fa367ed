import json
import re
from pathlib import Path

import pytest

from jevoss.data.items import Source
from jevoss.data.load import load_suite, suite_from
from jevoss.errors import InputError
from tests.support.tables import ASK, as_csv, as_parquet, gold, lines, xlsx

NOUL = {"q": {"type": "noul", "instructions": "Is it?"}}
NESTED = [
    {"meta": {"Ticket ID": n}, "data": {"body": f"text {n}", "review": {"team": team}}} for n, team in enumerate("ab")
]


@pytest.mark.parametrize(
    ("name", "make"), [("t.jsonl", lambda rows: lines(*rows)), ("t.csv", as_csv), ("t.parquet", as_parquet)]
)
def test_dotted_paths_name_the_text_label_and_id(load, name, make):
    paths = {"text": ("data.body",), "label": "data.review.team", "id": "meta.ticket_id"}
    suite = load(name, make(NESTED), **paths, **ASK)
    assert ([(item.id, item.state) for item in suite.items], gold(suite)) == (
        [("0", "text 0"), ("1", "text 1")],
        [*"ab"],
    )
    assert sorted(suite_from(NESTED, Source("data", **paths, **ASK)).items, key=lambda item: item.id) == suite.items


def test_a_manifest_takes_paths_wherever_it_takes_a_column(load, write):
    write("t.jsonl", lines({"a": {"text": "t", "ask": "Q?", "choices": ["x", "y"], "key": "B", "queue": "web"}}))
    columns = '[columns]\ntext = "a.text"\ntags = "a.queue"\n'
    spec = '[questions.q]\ninstructions_from = "a.ask"\ncriteria_from = "a.choices"\nlabel = "a.key"\n'
    (item,) = load("m.toml", f'[source]\nfile = "t.jsonl"\n{columns}{spec}').items
    assert (item.state, item.tags, item.gold["q"].label) == ("t", ("a.queue:web",), "B")


@pytest.mark.parametrize("path", ["a.b", "c.0.d", "c[-1].d", "e.f.g"])
def test_paths_pass_through_arrays_and_keys_that_hold_dots(load, path):
    row = {"a.b": "t", "a": {"b": "other"}, "c": [{"d": "t"}], "e": {"f.g": "t"}}
    assert load("t.jsonl", lines(row), text=(path,), options=("x", "y"), **ASK).items[0].state == "t"


def test_a_path_that_leads_nowhere_is_refused_with_those_that_exist(refusal):
    message = refusal("t.jsonl", lines(*NESTED), text=("data.bodyy",), **ASK)
    assert re.findall(r"\n  (.+):", message) == ["meta.Ticket ID", "data.body", "data.review.team"]


SECRET = {"body": "text", "labels": {"q": "SECRET", "other": "SECRET"}, "turns": [{"say": "hi"}, {"say": "SECRET"}]}


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.csv"])
@pytest.mark.parametrize(
    ("keys", "text", "label"),
    [
        (("body", "labels"), "data", "data.labels"),
        (("body", "labels"), "data", "data.labels.*"),
        (("turns",), "data.turns", "data.turns.-1.say"),
        (("turns",), "data.turns.*.say", "data.turns.1.say"),
    ],
)
def test_a_label_inside_the_text_is_never_sent(load, name, keys, text, label):
    rows = [{"data": {key: SECRET[key] for key in keys}}]
    content = {"t.jsonl": lines(*rows), "t.json": json.dumps(rows), "t.csv": as_csv(rows)}[name]
    request = json.dumps({"q": {"type": "choice", "criteria": {"SECRET": None, "b": None}}})
    suite = load(name, content, text=(text,), label=label, questions=request)
    assert gold(suite) == ["SECRET"]
    assert "SECRET" not in str(suite.items[0].state)


def test_a_text_inside_the_label_is_refused(refusal):
    paths = {"text": ("data.body",), "label": "data", "options": ("a", "b")}
    assert "shows the model the answer" in refusal("t.jsonl", lines(*NESTED), **paths, **ASK)


ROWS = [{"id": n, "text": text, "label": "ab"[n % 2]} for n, text in enumerate(["a", " ", "c", None, "e", "f"])]


@pytest.mark.parametrize(
    ("name", "make", "options"),
    [
        ("t.csv", lambda: as_csv(ROWS), ASK),
        ("t.xlsx", lambda: xlsx(Data=[list(ROWS[0]), *(list(row.values()) for row in ROWS)]), ASK),
        ("t.parquet", lambda: as_parquet(ROWS), ASK),
        ("t.jsonl", lambda: lines(*({**row, "text": row["text"] or float("nan")} for row in ROWS)), ASK),
        ("t.jsonl", lambda: lines(*({"id": r["id"], "state": r["text"], "questions": NOUL} for r in ROWS)), {}),
        ("t.jsonl", lambda: lines(*({"id": r["id"], "state": r["text"] or "", "questions": NOUL} for r in ROWS)), {}),
    ],
)
def test_rows_with_no_text_are_left_out_and_counted_but_keep_their_numbers(load, write, name, make, options):
    suite = load(name, make(), **options)
    assert ([item.state for item in suite.items], suite.about.size) == ([*"acef"], 4)
    assert suite.about.warnings[0].startswith("Rows with no text are left out: 2.")
    assert [item.state for item in load(name, make(), rows=write("r.json", '[{"row": 4}]'), **options).items] == ["e"]


def test_an_option_comes_only_from_rows_that_have_text(load):
    suite = load("t.csv", "text,label\na,x\nb,y\n,deleted\n", **ASK)
    assert suite.about.inferred_options == {"answer": ["x", "y"]}


def test_a_table_that_is_mostly_empty_is_refused_unless_its_manifest_allows_it(load, refusal):
    assert "in most rows" in refusal("t.csv", "text,label\n,a\n,b\nx,a\n", options=("a", "b"), **ASK)
    manifest = '[source]\nfile = "t.csv"\nskip_empty = {}\n'
    assert len(load("m.toml", manifest.format("true"), options=("a", "b"), **ASK).items) == 1
    assert 'line 2: "text" is empty' in refusal("m.toml", manifest.format("false"), options=("a", "b"), **ASK)


def test_items_whose_questions_hold_everything_need_no_text(load):
    suite = load("t.jsonl", lines(*({"id": n, "state": "", "questions": NOUL} for n in range(3))))
    assert [item.state for item in suite.items] == [""] * 3


def test_tags_and_languages_have_one_spelling_in_any_sample(write):
    spellings = [("Fees", "English"), ("fees", "english"), ("fees ", "english"), ("FEES.", "english")]
    table = as_csv([{"text": f"t{n}", "tags": f"{tag};fees", "lang": lang} for n, (tag, lang) in enumerate(spellings)])
    items = lines(*({"state": tag, "questions": NOUL, "tags": [tag], "lang": lang} for tag, lang in spellings))
    for source in (Source(write("t.csv", table), options=("a", "b"), **ASK), Source(write("t.jsonl", items))):
        samples = [load_suite(source, limit=1, seed=seed).items[0] for seed in range(12)]
        assert {(item.tags, item.lang) for item in samples} == {(("fees",), "english")}


@pytest.mark.parametrize("cell", [["a:1", "b:2"], "['a:1', 'b:2']", "a:1.0; b:2", {"a": 1, "b": 2}])
def test_tags_may_be_a_list_its_text_or_an_object(load, cell):
    rows = [{"text": "t", "tags": cell}, {"text": "u", "tags": "a:1,b:2"}]
    assert {item.tags for item in load("t.jsonl", lines(*rows), options=("a", "b"), **ASK).items} == {("a:1", "b:2")}


def test_warnings_hold_no_state_and_no_folder(load, tmp_path):
    rows = [{"state": {"SECRET": "SECRET"}, "label": label, "note": "SECRET x"} for label in ("a", "A", "b", "nan")]
    for options in (ASK, {"questions": json.dumps({"q": NOUL["q"], "r": NOUL["q"]})}):
        warnings = load("t.jsonl", lines(*rows), **options).about.warnings
        assert warnings
        assert not [text for text in warnings if "SECRET" in text or str(tmp_path) in text]


def test_no_column_is_guessed_and_the_first_row_shows_the_real_paths():
    path = str(Path(__file__).with_name("annotation-export.json"))
    with pytest.raises(InputError, match="no label column") as caught:
        load_suite(Source(path, text=("data.text",), **ASK), show_text=True)
    label = "annotations.0.result.0.value.choices"
    assert f'{label}: ["billing"]' in str(caught.value) and 'data.text: "I was charged' in str(caught.value)
    assert "--label annotations" not in str(caught.value)
    assert set(gold(load_suite(Source(path, text=("data.text",), label=label, **ASK)))) >= {"billing", "technical"}


@pytest.mark.parametrize(
    ("name", "make"), [("t.jsonl", lambda rows: lines(*rows)), ("t.csv", as_csv), ("t.parquet", as_parquet)]
)
def test_where_selects_rows_before_options_are_taken_from_the_labels(load, refusal, name, make):
    rows = [{"id": n, "text": "t", "label": "abcd"[n], "meta": {"part": n % 3, "ok": n < 3}} for n in range(4)]
    suite = load(name, make(rows), where=("meta.part=0", "meta.part=1", "meta.ok=TRUE"), **ASK)
    assert (gold(suite), suite.about.inferred_options, suite.about.size) == (["a", "b"], {"answer": ["a", "b"]}, 2)
    assert "no row with meta.part=7. Its first row has" in refusal(name, make(rows), where=("meta.part=7",), **ASK)
    assert "--where needs PATH=VALUE" in refusal(name, make(rows), where=("part",), **ASK)
