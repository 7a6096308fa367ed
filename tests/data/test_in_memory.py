import datetime

import numpy as np
import pytest

from jevoss.data.items import Source
from jevoss.data.load import load_suite, suite_from
from jevoss.errors import InputError

ASKED = Source("data", question="Which?")


def by_state(suite):
    return {str(item.state): item.gold["answer"].label if item.gold else None for item in suite.items}


def test_items_come_back_as_they_are():
    starter = load_suite(Source("starter"))
    suite = suite_from(iter(starter.items[::-1]), Source("mine"))
    assert (suite.items, suite.source, suite.about.name) == (starter.items, None, "mine")


def test_plain_texts_are_unlabelled_items():
    suite = suite_from(("a", "b", "a"), Source("texts", question="Is it?", options=("yes", "no")))
    assert sorted(item.state for item in suite.items) == ["a", "a", "b"]
    assert suite.items[0].questions == {"answer": {"type": "noul", "instructions": "Is it?"}}


def test_a_data_frame_s_missing_values_are_unlabelled_and_its_floats_whole():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"Text": ["a", "b", "c"], "label": [3, None, 4], "unused": [object()] * 3})
    assert by_state(suite_from(frame, ASKED)) == {"a": "3", "b": None, "c": "4"}


def test_python_values_in_a_state_become_json():
    row = {"day": datetime.date(2024, 5, 1), "sizes": np.array([1, 2]), "n": np.int64(3)}
    (item,) = suite_from([row], Source("data", question="Q", text=tuple(row), options=("a", "b"))).items
    assert item.state == {"day": "2024-05-01", "sizes": [1, 2], "n": 3}


def test_class_names_are_the_options_in_a_data_set_and_in_its_parquet(hub_cache, tmp_path):
    features = hub_cache.Features(text=hub_cache.Value("string"), label=hub_cache.ClassLabel(names=["z", "m", "a"]))
    dataset = hub_cache.Dataset.from_dict({"text": ["x", "y"], "label": [2, -1]}, features=features)
    suite = suite_from(dataset, ASKED)
    assert by_state(suite) == {"x": "a", "y": None}
    assert list(suite.items[0].questions["answer"]["criteria"]) == ["z", "m", "a"]
    dataset.to_parquet(tmp_path / "d.parquet")
    assert load_suite(Source(str(tmp_path / "d.parquet"), question="Which?")).items == suite.items


def test_options_that_arrow_has_mixed_between_rows_are_refused(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [
        {"state": "s", "questions": {"q": {"type": "choice", "criteria": {fruit: "x"}}}} for fruit in ("pear", "yam")
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "d.parquet")
    with pytest.raises(InputError, match="mixes the options of different rows"):
        load_suite(Source(str(tmp_path / "d.parquet")))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("tickets.csv", "must be a list"),
        ([], "has no rows"),
        (["a", 3], "index 1: a row must be"),
        (["a", "\ud83c"], "index 1: it holds something that JSON cannot carry"),
    ],
)
def test_bad_rows_are_refused_with_their_index(rows, cause):
    with pytest.raises(InputError, match=cause):
        suite_from(rows, Source("data", question="Q", options=("a", "b")))
