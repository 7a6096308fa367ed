"""The bundled suites and the example requests keep the properties that make them useful."""

from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import pytest

from jevoss.data.items import Item, Source
from jevoss.data.load import load_suite
from jevoss.protocol import KINDS, check_request, labels

ROOT = Path(__file__).parents[2]
STARTER = msgspec.json.Decoder(Item).decode_lines((ROOT / "suites" / "starter.jsonl").read_bytes())
EXAMPLES = sorted((ROOT / "examples").glob("*.json"))


def test_starter_items_are_distinct_and_fully_labelled():
    assert len({item.id for item in STARTER}) == len({str(item.state) for item in STARTER}) == 120
    assert all(item.gold.keys() == item.questions.keys() for item in STARTER)


def test_starter_has_every_question_type_and_both_kinds_of_state():
    assert {question["type"] for item in STARTER for question in item.questions.values()} == set(KINDS)
    assert {type(item.state) for item in STARTER} == {str, dict}


def test_a_starter_question_has_one_wording_and_equally_common_labels():
    questions, golds = {}, defaultdict(Counter)
    for item in STARTER:
        for name, question in item.questions.items():
            assert questions.setdefault(name, question) == question
            golds[name][item.gold[name].label] += 1
    for name, counts in golds.items():
        assert counts.keys() == set(labels(questions[name])), name
        assert len(set(counts.values())) == 1, name


def test_tickets_are_distinct_and_have_enough_labels_to_tune_and_to_protect_fraud():
    suite = load_suite(Source("tickets"))
    counts = Counter(item.gold["team"].label for item in suite.items)
    assert len({item.state.lower() for item in suite.items}) == counts.total() == 400
    assert counts["Fraud"] == 80 and min(counts.values()) >= 50
    assert suite.items[0].questions["team"]["criteria"] == dict.fromkeys(counts)
    assert suite.about.warnings == () and suite.about.labels_by.startswith("model-labelled")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_a_valid_request_that_the_readme_lists(path):
    body = msgspec.json.decode(path.read_bytes())
    assert msgspec.to_builtins(check_request(body)) == body
    assert f"`{path.name}`" in (path.parent / "README.md").read_text(encoding="utf-8")
