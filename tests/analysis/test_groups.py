import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import jevoss
from jevoss.analysis.groups import Groups
from jevoss.items import Item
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


@given(st.lists(st.tuples(st.integers(0, 8), st.none() | st.sampled_from("abcdefg")), min_size=1, max_size=25))
def test_named_groups_and_duplicates_join_as_connected_components(rows):
    linked = [[a[0] == b[0] or (a[1] is not None and a[1] == b[1]) for b in rows] for a in rows]
    _, expected = connected_components(coo_array(linked), directed=False)
    actual = groups(*((f"text {state}", CHOICE, name) for state, name in rows)).of_item
    assert ((actual[:, None] == actual) == (expected[:, None] == expected)).all()


def test_duplicates_are_all_counted_but_narrow_no_interval():
    once = make_items(40)
    tenfold = [item | {"id": f"{item['id']}-{copy}"} for copy in range(10) for item in once]
    few, many = (jevoss.evaluate(items, Model(0.8)) for items in (once, tenfold))
    assert (many["suite"]["items"], many["suite"]["groups"]) == (400, 40)
    assert many["metrics"]["accuracy"] == few["metrics"]["accuracy"] | {"n": 400}
