import csv
import io
import json
from contextlib import suppress

import msgspec
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from jevoss.errors import InputError
from jevoss.protocol import check_request, labels

quick = settings(
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
CELLS = st.text(st.sampled_from("ab ,;|\t\"\n'ığ抹"), max_size=12).map(str.strip).filter(bool)
WORDS = st.sampled_from(
    [
        "id",
        "state",
        "text",
        "questions",
        "targets",
        "label",
        "dist",
        "type",
        "criteria",
        "q",
        "a",
        "noul",
        "score",
        "choice",
        "tags",
        "expected",
        "question",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats(0, 1) | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
ITEM = {"state": "s", "questions": {"q": {"type": "choice", "criteria": {"a": None, "b": None}}}}


def sound_or_refused(load, name, content, **options):
    try:
        items = load(name, content, **options).items
    except InputError as error:
        assert name in str(error)
        return
    assert len({item.id for item in items}) == len(items) > 0
    for item in items:
        check_request(msgspec.json.decode(msgspec.json.encode(item.request())))
        assert all(gold.label in labels(item.questions[name], item.abstain) for name, gold in item.gold.items())


@quick
@given(st.lists(CELLS, min_size=1, max_size=6), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_any_table_that_is_written_is_read_back(load, texts, separator, line_end):
    # A cell with one tab on each of two lines is refused as ambiguous.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
    rows = [(str(n), text, "ab"[n % 2]) for n, text in enumerate(texts)]
    csv.writer(file := io.StringIO(), delimiter=separator, lineterminator=line_end).writerows(
        [("id", "text", "label"), *rows]
    )
    items = load("t.csv", file.getvalue(), question="Q", options=("a", "b")).items
    assert [(item.id, item.state, item.gold["answer"].label) for item in items] == rows


@quick
@given(
    st.lists(st.sampled_from([b"text", b"label", b"id", b"a", *(bytes([c]) for c in b',;"\n\r \0\xff')]), max_size=30)
)
def test_any_csv_gives_sound_items_or_a_refusal(load, pieces):
    sound_or_refused(load, "t.csv", b"".join(pieces), question="Q", options=("a", "b"))


@quick
@given(st.lists(st.dictionaries(WORDS, VALUES, max_size=2), min_size=1, max_size=3), st.booleans())
def test_any_items_file_gives_sound_items_or_a_refusal(load, changes, as_array):
    rows = [ITEM | change for change in changes]
    sound_or_refused(load, "t.jsonl", json.dumps(rows) if as_array else "\n".join(map(json.dumps, rows)))


@quick
@given(st.lists(st.fixed_dictionaries({"text": VALUES, "label": VALUES}) | VALUES, max_size=4))
def test_any_json_table_gives_sound_items_or_a_refusal(load, rows):
    sound_or_refused(load, "t.json", json.dumps(rows), question="Q")


PATHS = st.lists(st.sampled_from(["q", "a", "label", "0", "-1", "*"]), min_size=1, max_size=3).map(".".join)


@quick
@given(
    st.lists(st.fixed_dictionaries({"q": VALUES, "a": VALUES}, optional={"questions": VALUES}), min_size=1, max_size=3),
    st.fixed_dictionaries(
        {}, optional={"text": st.tuples(PATHS), "label": PATHS, "id": PATHS, "question": st.just("Q")}
    ),
)
def test_any_paths_give_sound_items_or_a_refusal(load, rows, options):
    with suppress(InputError):
        items = load("t.json", json.dumps(rows), **options).items
        assert all(item.id and item.state is not None for item in items)
