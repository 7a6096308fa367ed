from pathlib import Path

import msgspec
import pytest

from jevoss.commands import load_command
from jevoss.data.items import Item
from jevoss.errors import InputError
from jevoss.fitting.goals import read_goals
from jevoss.policy.goals import Goals, Protection
from jevoss.policy.rule import Costs
from tests.support.acting import QUESTION

NOUL = {"type": "noul", "instructions": "Urgent?"}
ITEMS = [Item("a", "text", {"team": QUESTION, "urgent": NOUL, "angry": NOUL})]
BASE = "review = 1\nmistake = 3\n"


def goals(costs=None, items=ITEMS, **options):
    if isinstance(costs, str):
        Path("costs.toml").write_text(costs, encoding="utf-8")
        costs = "costs.toml"
    return read_goals(load_command("calibrate").settings(options | {"costs": costs}), items, 0.8)


def test_costs_override_each_other_and_go_to_their_question():
    read = goals(
        BASE + '[missed]\nfraud = 100\n"urgent:yes" = 7\nFees = 4\n[wrong.Fees]\nFraud = 5', protect="Fraud<=5%"
    )
    team = read.costs["team"]
    pairs = [("Fraud", "Fees"), ("Fees", "Fraud"), ("Fees", "Cards"), ("Cards", "Fees"), ("Fraud", "Fraud")]
    assert [team.of(*pair) for pair in pairs] == [100, 5, 4, 3, 0]
    assert (read.costs["urgent"].missed, read.costs["angry"]) == ({"yes": 7}, Costs(1, 3))
    assert (read.protect, read.accuracy) == ((Protection("team", "Fraud", 0.05),), None)
    assert msgspec.json.decode(msgspec.json.encode(read), type=Goals) == read


def test_a_cost_for_every_class_needs_no_general_one():
    read = goals({"review": 1, "missed": {"yes": 9, "no": 2}}, [Item("a", "", {"urgent": NOUL})])
    assert read.costs["urgent"].of("yes", "no") == 9


def test_only_a_guarantee_needs_a_reserve():
    cases = [goals(), goals(BASE), goals(accuracy=0.95), goals(protect=["urgent:yes <= .1"])]
    assert [each.needs_reserve for each in cases] == [False, False, True, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing required field `review`"),
        ("review = 1", "acting on a wrong answer is missing"),
        ("review = -1\nmistake = 3", ">= 0.*review"),
        ('review = "1"\nmistake = 3', "got `str`.*review"),
        ("review = nan\nmistake = 3", ">= 0.*review"),
        ("review = true\nmistake = 3", "got `bool`"),
        ("review = 1,5", "not valid TOML"),
        (BASE + "[mised]\nFraud = 1", "unknown field `mised`"),
        (BASE + "missed = 5", "Expected `object`.*missed"),
        (BASE + "[missed]\nFroud = 1", 'Did you mean "Fraud"'),
        (BASE + "[missed]\nyes = 1", '"urgent:yes", "angry:yes"'),
        (BASE + "[missed]\nFraud = 1\nFRAUD = 2", "named twice"),
        ("[missed]\nFraud = 1\n" + BASE, "missing required field `review`"),
        (BASE + "[wrong]\nFees = 5", "Expected `object`.*wrong"),
        (BASE + "[wrong.Fees]\nFees = 5", "is the right answer"),
        (BASE + "[wrong.Fees]\nyes = 5", "do not have"),
    ],
)
def test_bad_costs_are_refused(text, message):
    with pytest.raises(InputError, match=message) as error:
        goals(text)
    assert "costs.toml" in str(error.value)


@pytest.mark.parametrize(
    ("protect", "message"),
    [
        ("Fraud", "in quotes"),
        ("Fraud<0.05", "as in --protect"),
        ("Fraud<=5", "such as 0.05 or 5%"),
        ("Fraud<=0", "must be from"),
        ("Froud<=0.05", 'Did you mean "Fraud"'),
        (["Fraud<=0.05", "team:fraud<=0.1"], "two rates"),
    ],
)
def test_a_bad_protection_is_refused(protect, message):
    with pytest.raises(InputError, match=message):
        goals(protect=protect)


def test_a_question_that_varies_is_refused():
    other = Item("b", "text", {"team": QUESTION | {"instructions": "Which desk?"}})
    with pytest.raises(InputError, match='"b" differs'):
        goals(BASE, [*ITEMS, other])
