import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import jevoss
from jevoss.analysis.groups import Groups
from jevoss.data.items import Item
from jevoss.stats.arrays import connected, first_equal
from tests.support.models import CHOICE, NOUL, Model, make_items


def groups(*rows):
    return Groups(
        [Item(str(at), state, {"q": question}, group=name) for at, (state, question, name) in enumerate(rows)]
    )


def test_equal_requests_form_a_group_up_to_case_and_spacing_and_empty_states_never_do():
    states = [
        "Hi there",
        "other",
        " hi  THERE\n",
        "",
        " ",
        {"a": "X  y", "b": 1},
        {"b": 1, "a": "x y"},
        {"a": ""},
        {"a": ""},
    ]
    assert groups(*((state, CHOICE, None) for state in states)).of_item.tolist() == [0, 1, 0, 3, 4, 5, 5, 7, 8]


def test_a_split_keeps_equal_states_together_even_under_other_questions():
    grouped = groups(*((f"text {n}", question, None) for n in range(50) for question in (CHOICE, NOUL)))
    part = grouped.split(np.arange(100), 5, seed=1)
    assert len(set(grouped.of_item)) == 100 and (part[::2] == part[1::2]).all() and set(np.bincount(part)) == {20}


@pytest.mark.parametrize("seed", range(20))
def test_a_few_named_groups_and_duplicates_join_as_connected_components(seed):
    rng = np.random.default_rng(seed)
    rows = [(rng.integers(15), rng.choice([None, None, *"abcd"])) for _ in range(seed + 1)]
    linked = [[a[0] == b[0] or (a[1] is not None and a[1] == b[1]) for b in rows] for a in rows]
    _, expected = connected_components(coo_array(linked), directed=False)
    actual = groups(*((f"text {state}", CHOICE, name) for state, name in rows)).of_item
    assert ((actual[:, None] == actual) == (expected[:, None] == expected)).all()


def test_long_chains_are_connected():
    a, b = (first_equal(digests) for digests in np.random.default_rng(0).integers(1, 2500, (2, 3000)))
    rows = np.arange(3000)
    _, expected = connected_components(
        coo_array((np.ones(6000), (np.append(a, b), np.tile(rows, 2))), (3000, 3000)), directed=False
    )
    assert (connected(a, b) == first_equal(expected + 1)).all()


def test_a_text_that_many_customers_send_joins_none_of_them_in_eval_or_drift():
    tickets = [item | {"group": f"customer {at}"} for at, item in enumerate(make_items(60))]
    thanks = [tickets[0] | {"id": f"t{at}", "state": "thanks", "group": f"customer {at}"} for at in range(60)]
    report = jevoss.evaluate(tickets + thanks, lambda request: Model(0.8)(request | {"state": tickets[0]["state"]}))
    accuracy = report["metrics"]["accuracy"]
    assert (report["suite"]["items"], report["suite"]["groups"]) == (120, 60)
    assert accuracy["high"] - accuracy["low"] < 0.3
    assert [window["groups"] for window in jevoss.drift(report, report)["windows"]] == [60, 60]


def test_a_common_text_is_on_one_side_of_a_split_and_its_customers_on_both():
    grouped = groups(*((text, CHOICE, f"c{n}") for n in range(60) for text in (f"a {n}", f"b {n}", "Thanks")))
    first, second, thanks = grouped.split(np.arange(180), 2, seed=0).reshape(60, 3).T
    assert (first == second).all()
    assert (len(set(thanks)), sorted(np.bincount(first)), grouped.is_copy.sum()) in [
        (1, [30, 30], 59),
        (1, [29, 31], 59),
    ]


def test_texts_that_each_two_customers_share_do_not_chain_them_all():
    grouped = groups(*((f"text {n + step}", CHOICE, f"c{n}") for n in range(60) for step in (0, 1)))
    assert len(set(grouped.of_item)) == 60


def test_duplicates_count_once_when_each_copy_has_a_new_session():
    grouped = groups(*((f"text {n % 40}", CHOICE, f"session {n}") for n in range(400)))
    assert len(set(grouped.of_item)) == 40


def test_duplicates_are_all_counted_but_narrow_no_interval():
    once = make_items(40)
    tenfold = [item | {"id": f"{item['id']}-{copy}"} for copy in range(10) for item in once]
    few, many = (jevoss.evaluate(items, Model(0.8)) for items in (once, tenfold))
    assert (many["suite"]["items"], many["suite"]["groups"]) == (400, 40)
    assert many["metrics"]["accuracy"] == few["metrics"]["accuracy"] | {"n": 400}
