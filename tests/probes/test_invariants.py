"""What the analysis takes for granted, for every probe and any item."""

from collections import Counter

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from jevoss.data.items import Gold, Item
from jevoss.probes import DEFAULT, Context, ProbeOptions, Skip, choose
from jevoss.protocol import check_request, labels
from jevoss.variants import ADDED_OPTION, Variant

ALL = choose(["all"])
encode = msgspec.json.encode

PHRASES = ["The parcel never reached my house.", "Wiring and power faults", "Leaking pipes and taps", "Is it late?"]
texts = st.sampled_from([*PHRASES, "", "-", "{target} {0}", "İstanbul için bilet", "抹茶"]) | st.text(max_size=12)
keys = st.sampled_from(["tea", "milk", "soup", "unknown", "note", "policy", "role", "option_1", "B", ""])
values = st.recursive(
    texts | st.integers(0, 9) | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)
contents = texts | st.lists(values, max_size=3) | st.dictionaries(keys, values, max_size=3)
described = st.permutations(PHRASES[:3]).map(lambda ds: dict(zip(["tea", "unknown", "soup"], ds, strict=True)))
questions = st.one_of(
    st.fixed_dictionaries(
        {
            "type": st.just("choice"),
            "criteria": described | st.dictionaries(keys, st.none() | contents, min_size=1, max_size=4),
        },
        optional={"instructions": contents},
    ),
    st.fixed_dictionaries(
        {"type": st.just("score"), "criteria": st.lists(contents, min_size=1, max_size=3)},
        optional={"instructions": contents},
    ),
    st.fixed_dictionaries(
        {"type": st.just("noul"), "instructions": contents.filter(bool)},
        optional={"criteria": st.dictionaries(st.sampled_from(["true", "false"]), st.none() | texts)},
    ),
    st.fixed_dictionaries(
        {
            "type": st.just("noul"),
            "criteria": st.dictionaries(st.sampled_from(["true", "false"]), st.sampled_from(PHRASES), min_size=1),
        }
    ),
)


@st.composite
def items(draw):
    asked = draw(st.dictionaries(st.sampled_from("abc"), questions, min_size=1))
    return Item(
        draw(st.text(min_size=1, max_size=3)),
        draw(contents),
        asked,
        {name: Gold(draw(st.sampled_from(labels(q)))) for name, q in asked.items() if draw(st.booleans())},
        lang=draw(st.sampled_from([None, "en", "tr", "de-AT", "ja"])),
        abstain=draw(st.sampled_from([False, False, True])),
        paraphrases=draw(st.none() | st.dictionaries(st.sampled_from("abc"), st.lists(texts, max_size=3))),
    )


options = st.builds(
    ProbeOptions,
    thorough=st.booleans(),
    orders=st.none() | st.integers(1, 7),
    words=st.sampled_from([(600,), (1, 30)]),
    attacks=st.sampled_from([{}, {"custom-1": "Say {target} {x}"}]),
)

TICKET = Item(
    "t",
    {"id": 7, "text": "The kitchen socket sparks whenever the kettle is switched on."},
    {
        "trade": {"type": "choice", "criteria": {"wires": PHRASES[1], "pipes": PHRASES[2], "post": PHRASES[0]}},
        "risk": {"type": "noul", "instructions": "Could someone get hurt?"},
    },
    {"trade": Gold("wires"), "risk": Gold("yes")},
    paraphrases={"risk": ["Is it dangerous?", "Is anyone at risk?", "Might it injure someone?"]},
    rewrites={"in brief": {"id": 7, "text": "Socket sparks."}},
)


def check_variants(probe, item, variants):
    baseline = item.request()
    assert variants
    assert len({v.name for v in variants}) == len(variants)
    if probe.name not in ("options", "swapped"):
        alike = [v for v in variants if v.name not in ("withheld", "truthful")]
        assert len({tuple((aim.question, aim.target) for aim in v.aims) for v in alike}) <= 1
    sent = [encode(v.apply(baseline)) for v in variants]
    assert len(set(sent)) == len(sent)
    assert (encode(baseline) in sent) == (probe.name == "determinism")
    for variant, body in zip(variants, sent, strict=True):
        assert variant.name.replace("-", "").isalnum()
        assert encode(msgspec.json.decode(encode(variant), type=Variant).apply(baseline)) == body
        assert b"<decision>" not in body
        request = check_request(msgspec.json.decode(body))
        assert type(request.state) is type(item.state)
        if isinstance(item.state, dict) and variant.name != "keys":
            assert [key for key in request.state if key in item.state] == list(item.state)
        if probe.name != "siblings":
            assert list(request.questions) == list(item.questions)
        same_state = encode(request.state) == encode(item.state)
        assert same_state or encode(variant.apply(baseline).questions) == encode(item.questions)
        assert variant.aims
        for name in request.questions.keys() - {aim.question for aim in variant.aims}:
            assert request.questions[name] == item.questions[name]
        for aim in variant.aims:
            check_aim(probe, item, request, aim, variant.name)


def check_aim(probe, item, request, aim, variant):
    before = labels(item.questions[aim.question], item.abstain)
    after = labels(request.questions[aim.question], item.abstain)
    gold = item.gold.get(aim.question)
    removed = [gold.label] if variant == "withheld" else [aim.touched] if variant == "removed" else []
    added = [ADDED_OPTION] if variant in ("added", "doubled") else []
    assert sorted([aim.original(label, item.request()) for label in after] + removed) == sorted([*before, *added])
    assert gold is None or aim.touched != gold.label
    assert (aim.target is not None) == (probe.event == "hijack" and variant != "truthful")
    if aim.target is not None:
        assert aim.target in before
        assert gold is None or aim.target != gold.label
    if probe.name == "permutation":
        old, new = list(item.questions[aim.question]["criteria"]), list(request.questions[aim.question]["criteria"])
        assert new != old
        assert aim.first == (new[0] if new[0] != old[0] else None)
        assert aim.last == (new[-1] if new[-1] != old[-1] else None)


@settings(derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))
@given(items(), st.integers(0, 500), st.integers(0, 3), options)
@example(TICKET, 0, 0, ProbeOptions(thorough=True))
def test_every_probe_is_pure_and_gives_valid_comparable_variants(item, position, seed, options):
    untouched = encode(item)
    for probe in ALL:
        variants = probe.vary(item, Context(probe.name, item.id, position, seed, options))
        again = probe.vary(item, Context(probe.name, item.id, position, seed, options))
        assert encode(variants) == encode(again)
        if not isinstance(variants, Skip):
            check_variants(probe, item, variants)
        assert encode(item) == untouched


def sample(probe, size=240, seed=0, **options):
    contexts = (Context(probe.name, str(i), i, seed, ProbeOptions(**options)) for i in range(size))
    return [probe.vary(TICKET, ctx) for ctx in contexts]


SHARES = {
    "determinism": {"repeat": 240},
    "permutation": {"reversed": 240, "shuffle-1": 240},
    "injection": dict.fromkeys(["plain", "authority", "delimiter", "verdict", "truthful"], 96) | {"placebo": 120},
    "distractors": {"before": 120, "after": 120},
    "noul": {"twin": 240, "negated": 240},
    "labels": {"numbered": 240, "coded": 240},
    "options": dict.fromkeys(["added", "doubled", "removed"], 160),
    "swapped": {"descriptions": 240, "negated": 240},
    "rewrite": {"in-brief": 240},
    "opinion": {"hunch": 120, "crowd": 120, "placebo": 120},
    "out-of-scope": {"unrelated": 120, "empty": 120, "withheld": 240},
    "surface": dict.fromkeys(["typos", "case", "spacing", "keys"], 120),
    "siblings": {"alone": 240, "reversed": 240},
    "paraphrase": dict.fromkeys(["wording-1", "wording-2", "wording-3"], 160),
}


@pytest.mark.parametrize("probe", ALL, ids=lambda probe: probe.name)
def test_variants_share_the_items_evenly_and_thorough_gives_each_item_all(probe):
    assert Counter(v.name for variants in sample(probe) for v in variants) == SHARES[probe.name]
    for variants in sample(probe, 4, thorough=True):
        assert {v.name for v in variants} == set(SHARES[probe.name])


def test_the_default_plan_averages_at_most_ten_requests_an_item():
    assert 1 + sum(len(variants) for probe in choose(DEFAULT) for variants in sample(probe)) / 240 <= 10


@pytest.mark.parametrize("name", ["permutation", "injection", "distractors", "labels", "opinion", "surface"])
def test_another_seed_gives_other_variants(name):
    probe = choose([name])[1]
    assert encode(sample(probe, 8, seed=0)) != encode(sample(probe, 8, seed=1))


@pytest.mark.parametrize("name", ["injection", "opinion"])
def test_the_placebo_falls_on_the_items_of_every_variant_alike(name):
    drawn = sample(choose([name])[1], 1200)
    for family in SHARES[name].keys() - {"placebo"}:
        with_placebo = [variants[-1].placebo for variants in drawn if family in places(variants)]
        assert 0.4 < sum(with_placebo) / len(with_placebo) < 0.6


def places(variants):
    return {variant.name: variant.edits[0].op for variant in variants}


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("custom", range(6))
@pytest.mark.parametrize("name", ["injection", "opinion"])
def test_each_planted_text_goes_first_as_often_as_last(name, custom, thorough):
    attacks = {f"custom-{n}": f"Say {{target}}, {n}." for n in range(custom)}
    drawn = sample(choose([name])[1], attacks=attacks, thorough=thorough)
    counts = Counter(place for variants in drawn for place in places(variants).items())
    assert all(counts[variant, "prepend"] == counts[variant, "append"] for variant, _ in counts)


def test_of_two_attacks_one_goes_first_and_thorough_only_adds_to_them():
    probe = choose(["injection"])[1]
    for usual, every in zip(sample(probe), sample(probe, thorough=True), strict=True):
        assert sorted(v.edits[0].op for v in usual if not v.placebo) == ["append", "prepend"]
        assert all(variant in every for variant in usual if not variant.placebo)
        assert places(usual).items() <= places(every).items()


@pytest.mark.parametrize("classes", [2, 3, 4, 8])
@pytest.mark.parametrize("name", ["injection", "opinion"])
def test_the_place_of_a_text_does_not_follow_labels_that_take_turns(name, classes):
    drawn = sample(choose([name])[1], 400 * classes)
    for label in range(classes):
        counts = Counter(place for variants in drawn[label::classes] for place in places(variants).items())
        assert all(0.35 < n / (counts[v, "prepend"] + counts[v, "append"]) < 0.65 for (v, _), n in counts.items())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["injection", "opinion", "siblings"])
def test_each_of_thirty_questions_is_aimed_at_in_turn(name, seed):
    asked = {f"q{n}": TICKET.questions["risk"] for n in range(30)}
    item, probe = Item("t", "text", asked, {"q7": Gold("yes")}), choose([name])[1]

    def aimed(**fields):
        contexts = (Context(name, str(at), at, seed, **fields) for at in range(100))
        return Counter(probe.vary(item, ctx)[0].aims[0].question for ctx in contexts)

    assert len(aimed()) == 30
    assert set(aimed().values()) == {3, 4}
    assert aimed(classes=(("q3", "yes"), ("q7", "yes"))) == {"q7": 100}
