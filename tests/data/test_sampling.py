import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jevoss.data.items import Source
from jevoss.data.load import suite_from
from jevoss.errors import InputError
from jevoss.runs.log import Run
from tests.support.models import Model, make_items
from tests.support.running import pasted, write_items
from tests.support.server import serving

SOURCE = Source("rows", question="Which?", options=tuple("abcd"))
LABELS = st.lists(st.sampled_from([*"abcd", None]), min_size=1, max_size=60)


def rows(labels):
    return [{"id": f"r{n}", "text": f"row {n}", "label": label} for n, label in enumerate(labels)]


def ids(data, source=SOURCE, **options):
    return [item.id for item in suite_from(data, source, **options).items]


@given(LABELS, st.integers(1, 70), st.integers(-5, 2**70))
def test_a_sample_is_a_prefix_of_the_whole_order(labels, limit, seed):
    whole = ids(rows(labels), seed=seed)
    assert sorted(whole) == sorted(row["id"] for row in rows(labels))
    assert ids(rows(labels), limit=limit, seed=seed) == whole[:limit]


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("abc")), min_size=1, max_size=30), st.randoms())
def test_a_re_sorted_file_gives_the_same_items_even_with_repeats_and_no_ids(pairs, rng):
    data = [{"text": text, "label": label} for text, label in pairs]
    items = suite_from(data, SOURCE).items
    assert len({item.id for item in items}) == len(data)
    assert suite_from(rng.sample(data, len(data)), SOURCE).items == items


def test_every_prefix_keeps_the_labels_proportions():
    sizes = {"a": 500, "b": 300, "c": 150, "d": 50}
    seen = Counter()
    for n, item in enumerate(suite_from(rows(Counter(sizes).elements()), SOURCE, seed=3).items, 1):
        seen[item.gold["answer"].label] += 1
        assert all(abs(seen[label] - n * size / 1000) < 2 for label, size in sizes.items())


def test_over_seeds_every_item_is_about_as_likely_to_be_drawn():
    data = rows("a" * 14 + "b" * 5 + "c")
    drawn = Counter(name for seed in range(200) for name in ids(data, limit=5, seed=seed))
    # 50 expected, with a standard deviation of 6.
    assert len(drawn) == 20
    assert all(28 < count < 72 for count in drawn.values())


def test_rows_with_their_own_options_are_drawn_by_id_alone():
    def exam(seed):
        rng = random.Random(seed)
        for n in range(50):
            # The first rows agree, so the sampler learns late that it cannot stratify.
            question = {"type": "choice", "criteria": {"A": f"text {max(n, 30)}", "B": None}}
            yield {"id": n, "state": "s", "questions": {"q": question}, "targets": {"q": rng.choice("AB")}}

    whole = ids(exam(1), Source("exam"))
    assert ids(exam(2), Source("exam"), limit=3) == whole[:3]


def test_the_order_of_a_seed_never_changes_between_releases():
    assert ids(rows("aabbcd"), seed=7) == ["r5", "r3", "r0", "r2", "r4", "r1"]


@pytest.mark.parametrize(
    "listed", ["r3\n\nr0\n", "[3, 0, 3]", "0.0\n3.0", '{"row": 0}\n{"item": "r3"}', json.dumps(["r0", "r3"])]
)
def test_rows_are_named_by_id_or_by_number(write, listed):
    source = Source("rows", question="Which?", rows=write("rows.txt", listed))
    assert sorted(ids(rows("abab"), source)) == ["r0", "r3"]


def test_numbers_are_ids_when_the_ids_are_numbers(load, refusal, write):
    content = "id,text,label\n1,x,a\n2,y,b\n"
    assert [item.state for item in load("t.csv", content, question="Q", rows=write("r.txt", "1")).items] == ["x"]
    assert "has no id 0." in refusal("t.csv", content, question="Q", rows=write("r.txt", "0"))


def test_a_row_past_the_end_is_refused(write):
    with pytest.raises(InputError, match=r"rows has no row 2\. .* rows from 0"):
        ids(rows("ab"), Source("rows", question="Which?", rows=write("rows.txt", "2")))


def labelled(**sizes):
    return rows(Counter(sizes).elements())


def label_of(item):
    return item.gold["answer"].label


def test_a_rare_class_gets_its_next_items_and_the_sample_stays_as_it_is():
    data = labelled(a=1200, b=760, c=30, d=10)
    whole = suite_from(data, SOURCE, seed=2).items
    suite = suite_from(data[::-1], SOURCE, limit=100, seed=2, extra=True)
    assert suite.items == whole[:100]
    assert suite.about.rare_classes == (("answer", "d"), ("answer", "c"))
    assert suite.extra_items == [x for label in "dc" for x in [y for y in whole[100:] if label_of(y) == label][:15]]
    assert not suite_from(data, SOURCE, limit=100).extra_items


@pytest.mark.parametrize(
    ("sizes", "limit", "rare"),
    [
        ({f"k{n}": 40 for n in range(77)}, 100, ""),
        ({"a": 600, "b": 250, "c": 100, "d": 50}, 100, "dc"),
        ({"a": 600, "b": 400}, 10, ""),
        ({"a": 601, "b": 399}, 10, "b"),
        ({"a": 800, "b": 200}, 100, ""),
        ({"a": 900, "b": 9, "c": 8, "d": 7, "e": 6}, 20, "edc"),
        ({"a": 900, "b": 20, "c": 2, "d": 3, "e": 4}, 20, "bcd"),
        ({"a": 90, "b": 10}, 100, ""),
        ({"a": 90, "b": 10}, None, ""),
    ],
)
def test_which_classes_are_rare(sizes, limit, rare):
    suite = suite_from(labelled(**sizes), Source("rows", question="Which?"), limit=limit, extra=True)
    assert "".join(label for _, label in suite.about.rare_classes) == rare
    assert set(map(label_of, suite.extra_items)) == set(rare)


def test_named_rows_get_no_extra_items(write):
    source = Source("rows", question="Which?", rows=write("rows.txt", "\n".join(map(str, range(100)))))
    assert not suite_from(labelled(a=90, b=10), source, limit=10, extra=True).extra_items


def test_extra_items_prefer_states_that_are_new():
    data = labelled(a=5000) + [{"text": f"fraud {' ' * (n % 7)}{n % 18}", "label": "b"} for n in range(180)]
    suite = suite_from(data, SOURCE, limit=100, extra=True)
    sampled, extra = (
        {x.state.split()[1] for x in part if label_of(x) == "b"} for part in (suite.items, suite.extra_items)
    )
    assert len(suite.extra_items) == 15
    assert len(extra - sampled) == min(15, 18 - len(sampled))


def test_each_of_several_questions_has_its_rare_classes():
    questions = {name: {"type": "noul", "instructions": "Is it?"} for name in "pqr"}
    golds = ({"p": n % 2 == 0, "q": n % 50 == 0, "r": n % 100 != 0} for n in range(3000))
    data = [{"state": f"case {n}", "questions": questions, "targets": gold} for n, gold in enumerate(golds)]
    whole = suite_from(data, Source("items")).items
    suite = suite_from(data, Source("items"), limit=100, extra=True)
    assert suite.about.rare_classes == (("r", "no"), ("q", "yes"))
    wanted = [[x.id for x in whole[100:] if x.gold[q].label == label][:15] for q, label in suite.about.rare_classes]
    assert [item.id for item in suite.extra_items] == list(dict.fromkeys(wanted[0] + wanted[1]))


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from("ab")), min_size=1, max_size=90), st.data())
def test_skipping_leaves_the_later_items_that_repeat_no_skipped_one(pairs, draws):
    data = [{"text": f"{'case' if n % 2 else 'CASE '} {text}", "label": label} for n, (text, label) in enumerate(pairs)]
    skip, limit = draws.draw(st.integers(1, 12)), draws.draw(st.none() | st.integers(1, 8))
    whole, source = suite_from(data, SOURCE).items, replace(SOURCE, skip=skip)
    seen = {item.state.split()[1] for item in whole[:skip]}
    if expected := [item for item in whole if item.state.split()[1] not in seen][:limit]:
        suite = suite_from(data, source, limit=limit)
        assert suite.items == expected
        assert whole[suite.about.skipped + len(expected) - 1] == expected[-1]
    else:
        with pytest.raises(InputError, match=f"No item is left after skipping {skip} of {len(data)}"):
            suite_from(data, source, limit=limit)


def test_skipping_finds_the_few_items_that_are_no_duplicates():
    data = [{"text": "same" if n > 2 else f"text {n}", "label": "ab"[n % 2]} for n in range(2000)]
    assert {x.state for x in suite_from(data, replace(SOURCE, skip=3), limit=5).items} == {"text 0", "text 1", "text 2"}


def test_extra_items_are_never_skipped_ones():
    data = labelled(a=9500, b=500)
    whole = suite_from(data, SOURCE).items
    suite = suite_from(data, replace(SOURCE, skip=5000), limit=100, extra=True)
    assert suite.extra_items == [item for item in whole[5100:] if label_of(item) == "b"][:15]


def test_a_run_repeats_and_extends_with_its_skip(cli):
    with serving(Model()) as url:
        words = ["eval", write_items(make_items(30)), "--endpoint", url, "--json", "--run"]
        cli(*words, "all")
        report = json.loads(cli(*words, "later", "--skip", 10, "--limit", 5).out)
        cli(*pasted(report["settings"]["command"]), "--run", "again")
        assert cli("resume", "later", "--limit", 0).code == 0
    assert Run("again").items == Run("all").items[10:15]
    assert Run("later").items == Run("all").items[10:]
