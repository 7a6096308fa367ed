"""The columns that are read for the report alone: those of `--by` and `--group`."""

import json
import re
import shutil
from pathlib import Path

import pytest

from jevoss.data.items import Source
from jevoss.data.load import load_suite, suite_from
from jevoss.errors import InputError
from jevoss.runs.log import Run
from tests.support.models import CHOICE, first_option
from tests.support.running import pasted
from tests.support.server import serving
from tests.support.tables import lines

TICKETS = """id,text,label,Sales Region,version,customer
1,One,a,North,1.1,ann@example.com
2,Two,b, north ,1.10,Ann@Example.com
3,Three,a,North,2,bo@example.com
4,Four,b,,2.0,
"""


def segments(suite, column):
    return [item.segments[column] for item in suite.items]


def test_values_that_differ_only_in_case_or_spacing_are_one_segment(load):
    suite = load("t.csv", TICKETS, question="Which?", by=("sales_region", "version"))
    assert segments(suite, "sales_region") == ["North", "North", "North", ""]
    assert segments(suite, "version") == ["1.1", "1.10", "2", "2"]
    assert load("t.csv", TICKETS, question="Which?").items[0].segments is None


def test_nan_is_an_empty_cell(load):
    suite = load(
        "t.csv", TICKETS.replace("b,,2.0,", "b,NaN,2.0,NULL"), question="Q", by=("sales region",), group="customer"
    )
    assert (suite.items[3].segments, suite.items[3].group) == ({"sales region": ""}, None)


def test_any_sample_spells_a_value_as_the_whole_file_does(write):
    source = Source(write("t.csv", TICKETS), question="Which?", by=("Sales Region",), rows=write("rows.txt", "2"))
    assert segments(load_suite(source), "Sales Region") == ["North"]


def test_items_have_segments_at_any_path_and_their_requests_stay_the_same(load):
    items = [
        {"id": n, "state": {"plan": "pro", "text": "x"}, "questions": {"q": CHOICE}, "meta": {"vip": n > 0, "y": "tea"}}
        for n in (0, 1)
    ]
    options = {"by": ("state.plan", "meta.vip", "meta.y"), "label": "meta.y"}
    for suite in (load("t.jsonl", lines(*items), **options), suite_from(items, Source("items", **options))):
        assert sorted(segments(suite, "meta.vip")) == ["false", "true"]
        assert (segments(suite, "state.plan"), segments(suite, "meta.y")) == (["pro"] * 2, ["tea"] * 2)
        assert all(item.state == items[0]["state"] and item.gold["q"].label == "tea" for item in suite.items)


def test_a_built_in_suite_has_segments():
    assert set(segments(load_suite(Source("starter", by=("tags.0",))), "tags.0")) == {
        item.tags[0] for item in load_suite(Source("starter")).items
    }


def test_a_numbered_class_goes_by_its_name(hub_cache):
    features = hub_cache.Features({"text": hub_cache.Value("string"), "topic": hub_cache.ClassLabel(names=["x", "y"])})
    rows = hub_cache.Dataset.from_dict({"text": ["one"], "topic": [1]}, features)
    assert segments(suite_from(rows, Source("rows", question="Q", options=("a", "b"), by=("topic",))), "topic") == ["y"]


def test_a_key_called_segments_in_a_users_items_is_not_read(load):
    item = {"state": "x", "questions": {"q": CHOICE}, "segments": {"speaker": "Ann"}}
    assert load("t.jsonl", lines(item)).items[0].segments is None


def test_an_unknown_column_is_refused_with_the_files_columns(refusal):
    message = refusal("t.csv", TICKETS, question="Which?", by=("area",))
    assert 'no column "area"' in message and 'Sales Region: "North"' in message


def test_too_many_values_in_the_sample_are_refused():
    data = [{"text": f"row {n}", "label": "ab"[n % 2], "ticket": n} for n in range(1001)]
    source = Source("rows", question="Which?", by=("ticket",))
    assert len(suite_from(data, source, limit=1000).items) == 1000
    with pytest.raises(InputError, match='"ticket" has more than 1,000 different values'):
        suite_from(data, source)


def test_repeated_rows_keep_their_ids_and_labels_when_a_column_is_named():
    data = [{"text": "same", "label": "abc"[n % 3], "area": f"area {n}"} for n in range(12)]
    plain, named, resorted = (
        suite_from(rows, Source("rows", question="Which?", by=by)).items
        for rows, by in ((data, ()), (data, ("area",)), (data[::-1], ("area",)))
    )
    assert [(item.id, item.gold) for item in plain] == [(item.id, item.gold) for item in named]
    assert named == resorted


def groups(suite):
    return [item.group for item in suite.items]


def test_a_group_is_a_digest_in_which_case_and_spacing_do_not_count(load, write):
    ann, also_ann, bo, nobody = groups(load("t.csv", TICKETS, question="Which?", group="Customer"))
    assert ann == also_ann != bo
    assert nobody is None
    assert "ann" not in ann
    manifest = '[source]\nfile = "t.csv"\n[columns]\ngroup = "customer"\n[questions.q]\ninstructions = "Which?"'
    assert groups(load("m.toml", manifest)) == [ann, ann, bo, None]


def test_an_items_group_may_be_any_value(load):
    values = ["A b", " a  B", 7, 7.0, "7", ["x", 1], ["x", 1], "", None, "#N/A"]
    items = [{"id": n, "state": "x", "questions": {"q": CHOICE}, "group": value} for n, value in enumerate(values)]
    digests = groups(load("t.jsonl", lines(*items)))
    assert [digests.index(digest) for digest in digests] == [0, 0, 2, 2, 2, 5, 5, 7, 7, 7]
    assert digests[-1] is None
    assert groups(load("t.jsonl", lines(*items), question="Which?", options=("a", "b"))) == digests


def test_a_column_called_group_is_no_group_in_a_table_or_when_it_holds_the_labels(load):
    assert groups(load("t.csv", "text,label,Group\nx,a,Sales\ny,b,Sales", question="Which?")) == [None, None]
    assert groups(
        load("t.jsonl", lines({"state": "x", "questions": {"q": CHOICE}, "group": "tea"}), label="group")
    ) == [None]


def test_skipping_leaves_out_the_groups_of_skipped_items():
    data = [{"text": f"row {n}", "label": "ab"[n % 2], "who": n // 10} for n in range(300)]
    whole = suite_from(data, Source("rows", question="Which?", group="who")).items
    later = suite_from(data, Source("rows", question="Which?", group="who", skip=20), limit=50).items
    assert later == [item for item in whole if item.group not in {seen.group for seen in whole[:20]}][:50]


def test_a_run_sends_neither_column_stores_only_segments_and_reads_back_the_same(cli, write):
    sent, flags = [], ["--question", "Which?", "--group", "customer", "--by", "sales region"]
    with serving(lambda body: sent.append(body) or first_option(body)) as url:
        done = cli("eval", write("t.csv", TICKETS), *flags, "--endpoint", url, "--run", "r", "--json")
        cli(*pasted(json.loads(done.out)["settings"]["command"]), "--run", "again")
    assert len(sent) == 8
    assert not re.search("north|example", str(sent), re.IGNORECASE)
    stored = "".join(path.read_text(encoding="utf-8") for path in Path("r").glob("*.json*"))
    assert "North" in stored
    assert not re.search(r"example\.com|\"1\.10\"", stored, re.IGNORECASE)
    items = Run("r").items
    assert len({item.group for item in items}) == 3
    assert (
        Run("again").items == load_suite(Source("r/items.jsonl")).items == suite_from(items, Source("x")).items == items
    )
    assert load_suite(Source("r/items.jsonl", by=("sales region",))).items == items
    assert groups(load_suite(Source(shutil.copy("r/items.jsonl", "copy.jsonl")))) == [item.group for item in items]
