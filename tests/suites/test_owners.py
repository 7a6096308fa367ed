from pathlib import Path

import pytest

from jevoss.items import Source
from jevoss.suites import load_suite


def suite(column, values, **options):
    rows = [f"Ticket {at},{'ab'[at % 2]},C{at % values}" for at in range(400)]
    Path("cases.csv").write_text("\n".join([f"text,label,{column}", *rows]))
    return load_suite(Source("cases.csv", question="Which?", **options))


def hints(suite):
    return [warning.partition("add: ")[2] for warning in suite.about.warnings if "--group" in warning]


@pytest.mark.parametrize(("column", "option"), [("Customer Number", "'Customer Number'"), ("customer_id",) * 2])
def test_repeat_customers_get_a_hint_and_stay_ungrouped(column, option):
    plain = suite(column, 300)
    assert (hints(plain), {item.group for item in plain.items}) == ([f"--group {option}"], {None})
    assert hints(suite(column, 300, group=column)) == []


@pytest.mark.parametrize(("column", "values"), [("customer", 400), ("account", 3), ("city", 50)])
def test_other_columns_get_none(column, values):
    assert hints(suite(column, values)) == []
