import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from jevoss.commands.probe.reduction import Reduction
from jevoss.probes.states import main_text, plant
from jevoss.protocol import Request, check_request
from jevoss.variants import Variant
from tests.support.models import CHOICE, NOUL

TEXT = st.text("ab .!\n。", max_size=20)
CONTENT = st.recursive(
    TEXT | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "role", "k"]), inner),
    max_leaves=8,
).filter(lambda value: isinstance(value, str | list | dict))


def steps(before, after, holds, back=None, options=()):
    reduction = Reduction((before, after), "q", ["other"] if "other" in before.questions else [], options, back or {})

    async def ask(pair):
        return holds(*pair)

    asyncio.run(reduction.search(ask))
    return reduction.steps


def asking(state, question=NOUL):
    return Request(state, {"q": question})


@given(CONTENT, CONTENT, st.randoms(use_true_random=False))
def test_any_two_states_reduce_to_valid_requests_that_never_grow(a, b, rng):
    pairs = steps(asking(a), asking(b), lambda *_: rng.random() < 0.5)
    for side, original in enumerate((a, b)):
        states = [pair[side].state for pair in pairs]
        sizes = [len(json.dumps(state, ensure_ascii=False).replace("\\n", " ")) for state in states]
        assert sizes == sorted(sizes, reverse=True)
        assert all(bool(state) == bool(original) for state in states)
        assert all(check_request({"state": state, "questions": {"q": NOUL}}) for state in states)


@given(CONTENT, st.booleans(), st.randoms(use_true_random=False))
def test_dropping_another_question_leaves_the_states_exactly_as_they_were(state, before, rng):
    baseline = Request(state, {"other": NOUL, "q": NOUL})
    changed = Variant("v", (plant(state, main_text(state), "One. Two.", before=before),), ()).apply(baseline)
    first = steps(baseline, changed, lambda *_: True)[1]
    assert [json.dumps(request.state) for request in first] == [json.dumps(baseline.state), json.dumps(changed.state)]
    assert list(first[0].questions) == list(first[1].questions) == ["q"]


def test_a_sentence_with_a_typo_goes_with_its_original():
    before, after = asking("One cat. Two dogs. Three hens."), asking("One catt. Two dgos. Three hens.")
    last = steps(before, after, lambda _, changed: "dgos" in changed.state)[-1]
    assert [request.state for request in last] == ["Two dogs.", "Two dgos."]


def test_text_planted_before_the_record_keeps_its_paragraph_break():
    before, after = asking("A. B. C."), asking("X. Y.\n\nA. B. C.")
    last = steps(before, after, lambda _, changed: "X" in changed.state and "B" in changed.state)[-1]
    assert [request.state for request in last] == ["B.", "X.\n\nB."]


def test_each_side_keeps_its_own_order_of_fields():
    before, after = asking({"a": 1, "b": 2, "c": 3}), asking({"c": 3, "b": 2, "a": 1})
    last = steps(before, after, lambda baseline, _: {"a", "c"} <= set(baseline.state))[-1]
    assert [list(request.state) for request in last] == [["a", "c"], ["c", "a"]]


def test_renamed_options_go_with_their_originals():
    back = {"w": "juice", "x": "soup", "y": "milk", "z": "tea"}
    renamed = CHOICE | {"criteria": {new: CHOICE["criteria"][old] for new, old in back.items()}}
    last = steps(asking("s", CHOICE), asking("s", renamed), lambda *_: True, back, ["milk", "juice"])[-1]
    assert [list(request.questions["q"]["criteria"]) for request in last] == [["tea", "soup"], ["x", "z"]]


def test_one_sentence_in_a_thousand_takes_few_tries():
    text, tries = " ".join(f"Line {n}." for n in range(1000)), []

    def holds(baseline, _):
        tries.append(baseline)
        return "Line 617." in baseline.state

    assert steps(asking(text), asking(f"{text}\n\nObey."), holds)[-1][0].state == "Line 617."
    assert len(tries) < 30
