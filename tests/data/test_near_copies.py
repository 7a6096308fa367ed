import random

import numpy as np
import pytest

from benchmarks import simulate_groups as sim
from jevoss.analysis.groups import Groups
from jevoss.data.items import Item, Source
from jevoss.data.load import load_suite, suite_from
from tests.support.models import CHOICE, NOUL


@pytest.mark.parametrize("kind", [kind for kind in sim.COPIES if "mistake" not in kind])
def test_copies_of_a_ticket_are_one_group_and_other_tickets_are_not(kind):
    states, family = sim.copied(sim.COPIES[kind], 0)
    group = sim.groups_of(states).of_item
    # The shortest tickets are too short to be told from a template's values.
    assert np.mean([len(set(group[family == ticket])) == 1 for ticket in set(family)]) >= 0.9
    assert (family == family[group]).all()


@pytest.mark.parametrize(
    "copies",
    [
        ("你好，我的银行卡到现在还没有收到。订单号 812", "客服您好！我的银行卡到现在还没有收到 编号：4417"),
        ("Merhaba, yeni kartım iki haftadır gelmedi. No: 812", "İYİ GÜNLER! YENİ KARTIM İKİ HAFTADIR GELMEDİ"),
        ("Привет, моя новая карта так и не пришла. №812", "Добрый день! Моя новая карта так и не пришла"),
        ({"id": 812, "text": "My new card never came in the post"}, {"text": "my new card never came in the post!"}),
    ],
)
def test_copies_are_found_in_any_script_and_in_objects(copies):
    assert sim.groups_of([*copies, *sim.TICKETS[:40]]).of_item.tolist() == [0, 0, *range(2, 42)]


@pytest.mark.parametrize("kind", sim.TEMPLATES)
def test_a_template_loses_no_group(kind):
    assert sim.count_groups(sim.filled(sim.TEMPLATES[kind], 400, 0)) == 400


def test_short_texts_are_joined_only_by_their_letters():
    states = ["Thanks", "thanks!!", "Caf\u00e9 bill", "cafe\u0301, bill.", "Room 12", "Room 1.2", "?", "!", "\ud800 x"]
    assert sim.groups_of(states + sim.TICKETS[:20]).of_item[:9].tolist() == [0, 0, 2, 2, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(("copies", "groups"), [(10, 201), (11, 211)])
def test_a_cluster_with_over_5_percent_of_the_rows_is_a_template(copies, groups):
    states = [f"{sim.TICKETS[0]} Ref {n}" for n in range(copies)]
    assert sim.count_groups(states + sim.TICKETS[1:201]) == groups


def test_copies_are_found_across_blocks_and_beyond_the_sample():
    rng = random.Random(0)
    texts = [" ".join(sim.name(rng) for _ in range(8)) for _ in range(1300)]
    group = sim.groups_of([sim.greeted(rng, text) for text in texts * 2]).of_item
    assert (group == np.arange(2600) % 1300).mean() > 0.99


def test_a_near_copy_is_no_exact_copy_and_under_another_question_shares_only_a_split():
    rows = [(f"{greeting} {text}", q) for text in sim.TICKETS[:12] for greeting, q in (("Hi,", CHOICE), ("", NOUL))]
    groups = Groups([Item(str(at), state, {"q": q}) for at, (state, q) in enumerate(rows)])
    assert (len(set(groups.of_item)), len(set(groups.split_unit))) == (24, 12)
    assert not sim.groups_of([state for state, _ in rows]).is_copy.any()


def test_a_text_that_many_customers_send_in_their_own_way_joins_none_and_stays_on_one_side():
    rng, common = random.Random(0), "I never applied for any loan with you."
    states = [*sim.TICKETS[10:310], *(sim.greeted(rng, common) for _ in range(12))]
    groups = Groups([Item(str(at), state, {}, group=f"c{at % 100}") for at, state in enumerate(states)])
    assert (len(set(groups.of_item)), len(set(groups.split_unit[300:]))) == (100, 1)


def test_skipping_leaves_out_near_copies_whatever_the_limit():
    states, family = sim.copied(sim.greeted, 0)
    data = [{"id": f"{ticket}-{at}", "text": states[at]} for at, ticket in enumerate(family)]
    source = {"name": "rows", "question": "Which?", "options": ("a", "b")}
    seen = {item.id.partition("-")[0] for item in suite_from(data, Source(**source), limit=30).items}
    few, later = (suite_from(data, Source(**source, skip=30), limit=limit).items for limit in (5, None))
    assert few == later[:5]
    assert sorted(x.id for x in later) == sorted(row["id"] for row in data if row["id"].partition("-")[0] not in seen)


def test_tune_claims_nothing_from_copies_of_its_own_items():
    claimed, is_false = sim.tune_trial(0)
    assert claimed < 0.7 and not is_false


def test_drift_takes_no_near_copies_for_a_change():
    # Both seeds give an alarm if the copies count as independent.
    assert not any(map(sim.drift_trial, (5, 8)))


def test_tickets_lose_no_group():
    assert sim.count_groups(sim.TICKETS) == len(sim.TICKETS)


@pytest.mark.parametrize("suite", ["banking77", "agnews"])
def test_public_data_loses_under_5_percent_of_its_groups(suite, shared_data):
    items = load_suite(Source(suite, data_dir=str(shared_data / "hub"))).items
    assert len(set(Groups(items).of_item)) > 0.95 * len(items)
