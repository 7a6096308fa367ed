import asyncio
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jevoss
from jevoss.backends.base import Failure, Outcome, Slot
from jevoss.backends.modes import balanced_orders, calls_for, compose
from jevoss.errors import RunError
from jevoss.protocol import Answer, Flag, NoAnswer, Reply, Request, Usage, answer_from, labels, read_reply
from jevoss.target import Target
from tests.support.models import Model as Simulated
from tests.support.models import make_items

NOUL = {"type": "noul", "instructions": "Is it hot?"}
SCORE = {"type": "score", "criteria": ["cold", "warm", "hot"]}
TIMED_OUT = Outcome(failure=Failure("timeout", "no reply", "echo of the state"), attempts=2)
USAGE = Usage(100, 5, cost=0.25)


def choice(*options):
    return {"type": "choice", "criteria": dict.fromkeys(options)}


DRINK = Request("A cup.", {"drink": choice("tea", "milk", "soup")})


class Model:
    """Stands for the scheduler. `decide(question, options, slot)` gives an answer, or a whole outcome."""

    def __init__(self, decide, name="m", usage=USAGE):
        self.decide, self.name, self.usage, self.calls = decide, name, usage, []

    async def __call__(self, request, slot):
        self.calls.append((request, slot))
        answers = {n: self.decide(q, labels(q, request.abstain), slot) for n, q in request.questions.items()}
        for answer in answers.values():
            if isinstance(answer, Outcome):
                return answer
        return Outcome(Reply(answers, self.name, self.usage), seconds=0.5, load=3, attempts=1, usage=self.usage)


def leaning(question, options, slot):
    """Likes tea a little, and whatever is first a lot."""
    return answer_from(question, options, [1 + (o == "tea") + 4 * (i == 0) for i, o in enumerate(options)])


def scripted(*results):
    """The nth call gets the nth result; text is a bare label."""

    def decide(question, options, slot):
        result = results[int(slot.part[-1])]
        return Answer(result) if isinstance(result, str) else result

    return Model(decide)


def ask(model, request=DRINK, second=None, **options):
    target = Target(name="first", fallback=second and Target(name="second"), **options)
    outcome = asyncio.run(compose(target, model, second)(request, Slot(7, "p/v")))
    assert len(model.calls) == calls_for(target, request)
    assert outcome.attempts == 0
    if outcome.reply is not None:
        read = read_reply(outcome.body, request).answers
        for name, answer in outcome.reply.answers.items():
            assert getattr(read[name], "label", None) == getattr(answer, "label", None)
    return outcome


@pytest.mark.parametrize("mode", ["single", "logprobs"])
def test_a_target_without_modes_gets_the_bare_call(mode):
    model = Model(leaning)
    assert compose(Target(name="t", mode=mode), model) is model


def test_sampling_gives_vote_shares_and_adds_up_the_calls():
    outcome = ask(scripted("tea", "milk", "tea", "tea"), mode="sampled", samples=4)
    assert outcome.reply.answers["drink"] == Answer("tea", (0.75, 0.25, 0.0), 0.75)
    assert (outcome.usage, outcome.seconds, outcome.load) == (Usage(400, 20, cost=1.0), 2.0, 3)
    assert outcome.reply.model == "m"


@pytest.mark.parametrize("options", list(permutations(["tea", "milk", "soup"])))
def test_a_tied_vote_does_not_go_by_position(options):
    outcome = ask(scripted("soup", "milk"), Request("", {"q": choice(*options)}), mode="sampled", samples=2)
    assert outcome.reply.answers["q"].label == "milk"


def test_a_failed_sample_lowers_the_probability():
    outcome = ask(scripted("tea", TIMED_OUT, "tea", "tea"), mode="sampled", samples=4)
    assert outcome.reply.answers["drink"].probs == pytest.approx((10 / 12, 1 / 12, 1 / 12))
    assert (outcome.failure, outcome.reply.flags) == (None, {Flag.SAMPLES_FAILED})
    assert outcome.usage == Usage(300, 15, cost=0.75)


def test_a_minority_of_answers_is_no_answer():
    outcome = ask(scripted("tea", TIMED_OUT, NoAnswer("refused"), "tea"), mode="sampled", samples=4)
    assert outcome.reply.answers["drink"] == NoAnswer("no reply (2 of 4 calls)")
    assert outcome.failure == TIMED_OUT.failure


def test_when_every_call_fails_the_cause_is_kept_and_usage_is_unknown():
    outcome = ask(scripted(TIMED_OUT, TIMED_OUT), mode="sampled", samples=2)
    assert (outcome.reply, outcome.failure, outcome.usage) == (None, TIMED_OUT.failure, Usage())


def test_one_unknown_cost_makes_the_sum_unknown():
    unpriced = Outcome(Reply({"drink": Answer("tea")}, truncated=True), usage=Usage(7, 1))
    outcome = ask(scripted("tea", unpriced), mode="sampled", samples=2)
    assert outcome.usage == Usage(107, 6)
    assert outcome.reply.truncated


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(st.lists(st.text(max_size=3), min_size=1, max_size=14, unique=True), st.integers(1, 40), st.randoms())
def test_orders_are_distinct_balanced_and_blind_to_the_order_given(options, most, random):
    orders = balanced_orders(options, most)
    assert orders == balanced_orders(random.sample(options, len(options)), most)
    assert 1 <= len(orders) == len(set(orders)) <= most
    assert all(sorted(order) == sorted(options) for order in orders)
    for place in range(len(options)):
        counts = Counter(order[place] for order in orders)
        assert max(counts.values()) - min(counts[option] for option in options) <= (most < len(options))


@pytest.mark.parametrize(("size", "calls"), [(1, 1), (2, 2), (3, 6), (4, 8), (5, 10), (7, 7), (77, 10), (1000, 10)])
def test_shuffling_makes_only_the_calls_that_keep_the_balance(size, calls):
    request = Request("", {"q": choice(*map(str, range(size)))})
    assert calls_for(Target(name="t", mode="shuffled"), request) == calls


def test_shuffling_removes_a_lean_to_the_first_option():
    for options in permutations(["tea", "milk", "soup"]):
        answer = ask(Model(leaning), Request("", {"q": choice(*options)}), mode="shuffled").reply.answers["q"]
        assert answer.label == "tea"
        assert dict(zip(options, answer.probs, strict=True)) == pytest.approx(
            {"tea": 10 / 24, "milk": 7 / 24, "soup": 7 / 24}
        )


def test_choices_of_different_sizes_are_each_balanced_and_levels_stay_in_order():
    request = Request("", {"three": choice(*"abc"), "five": choice(*"abcde"), "heat": SCORE}, abstain=True)
    model = Model(leaning)
    answers = ask(model, request, mode="shuffled").reply.answers
    assert answers["three"].probs == pytest.approx([7 / 24] * 3 + [3 / 24])
    assert answers["five"].probs == pytest.approx([0.18] * 5 + [0.1])
    assert all(call.questions["heat"] == SCORE for call, _ in model.calls)
    assert list(request.questions["three"]["criteria"]) == list("abc")


def test_shuffling_counts_votes_when_there_are_no_probabilities():
    model = Model(lambda question, options, slot: Answer("tea" if options[-1] != "tea" else options[0]))
    assert ask(model, mode="shuffled").reply.answers["drink"].probs == pytest.approx((4 / 6, 1 / 6, 1 / 6))


def test_without_a_choice_shuffling_asks_once_and_invents_no_probability():
    model = scripted("yes")
    assert ask(model, Request("", {"hot": NOUL}), mode="shuffled").reply.answers == {"hot": Answer("yes")}
    assert len(model.calls) == 1


def test_a_one_question_backend_gets_distinct_repeatable_slots():
    request = Request("", {"a/b": choice("x", "y"), "hot": NOUL})
    runs = [Model(leaning), Model(leaning)]
    for model in runs:
        assert list(ask(model, request, backend="anthropic", mode="shuffled").reply.answers) == ["a/b", "hot"]
    slots = [slot for _, slot in runs[0].calls]
    assert len(set(slots)) == 4
    assert all(slot[:2] == (7, "p/v") and slot.part for slot in slots)
    assert all(len(call.questions) == 1 for call, _ in runs[0].calls)
    assert runs[0].calls == runs[1].calls


def test_one_failed_part_of_a_split_fails_only_its_question():
    outcome = ask(scripted(TIMED_OUT, "yes"), Request("", {"a": NOUL, "b": NOUL}), backend="anthropic")
    assert outcome.reply.answers == {"a": NoAnswer("no reply"), "b": Answer("yes")}
    assert outcome.failure is None


def by_instructions(question, options, slot):
    text = question["instructions"]
    return NoAnswer("refused") if text == "refuse" else answer_from(question, options, [1 - float(text), float(text)])


def nouls(*texts):
    return Request("", {text: {"type": "noul", "instructions": text} for text in texts})


def sure_no():
    return Model(lambda question, options, slot: Answer("no", (1.0, 0.0), 1.0), "big")


def test_the_fallback_gets_only_unsure_and_unanswered_questions():
    big = sure_no()
    outcome = ask(Model(by_instructions), nouls("0.8", "0.79", "0.1", "refuse"), big)
    assert [list(call.questions) for call, _ in big.calls] == [["0.79", "refuse"]]
    assert [answer.stated for answer in outcome.reply.answers.values()] == [0.8, 1.0, 0.9, 1.0]
    assert (outcome.reply.models, outcome.usage.cost) == (("m", "big"), 0.5)


def test_the_fallback_sees_calibrated_probabilities():
    big = sure_no()
    ask(Model(by_instructions), nouls("0.9"), big)
    assert not big.calls
    outcome = ask(Model(by_instructions), nouls("0.9"), big, calibration={"temperatures": {"noul": 2}})
    assert outcome.reply.answers["0.9"].label == "no"


def test_the_fallback_answers_when_the_first_model_is_down():
    outcome = ask(Model(lambda *_: TIMED_OUT), nouls("0.9"), sure_no())
    assert (outcome.failure, outcome.reply.model) == (None, "big")
    assert outcome.reply.flags == {Flag.FIRST_FAILED}


def test_the_unsure_answer_stands_when_the_fallback_fails():
    outcome = ask(Model(by_instructions), nouls("0.6"), Model(lambda *_: TIMED_OUT))
    assert (outcome.failure, outcome.reply.answers["0.6"].stated) == (None, 0.6)
    assert outcome.reply.flags == {Flag.FALLBACK_FAILED}


def test_a_fallback_that_refuses_one_question_is_flagged_and_one_that_answers_is_not():
    picky = Model(lambda question, *_: NoAnswer("refused") if question["instructions"] == "0.6" else Answer("no"))
    assert ask(Model(by_instructions), nouls("0.6", "0.7"), picky).reply.flags == {Flag.FALLBACK_FAILED}
    assert not ask(Model(by_instructions), nouls("0.7"), picky).reply.flags


def test_flags_and_names_pass_through_every_mode():
    flagged = Outcome(Reply({"drink": Answer("tea")}, "command-r+", flags=frozenset([Flag.OPTIONS_COLLAPSED])))
    options = {"mode": "sampled", "samples": 2, "calibration": {"temperatures": {"default": 9}}}
    outcome = ask(scripted(flagged, "milk"), DRINK, Model(leaning, "big"), **options)
    stored = read_reply(outcome.body, DRINK)
    assert (stored.flags, stored.models) == ({Flag.OPTIONS_COLLAPSED}, ("command-r+", "m", "big"))


@pytest.mark.parametrize("ending", ["raised", "cancelled"])
def test_calls_run_together_and_none_outlives_the_request(ending):
    async def main():
        started, all_started = [], asyncio.Event()

        async def call(request, slot):
            started.append(slot)
            if len(started) == 5:
                all_started.set()
                if ending == "raised":
                    raise RunError("the budget is spent")
            await asyncio.Event().wait()

        task = asyncio.ensure_future(compose(Target(name="t", mode="sampled", samples=5), call)(DRINK, Slot(0)))
        await asyncio.wait_for(all_started.wait(), 10)
        if ending == "cancelled":
            task.cancel()
        with pytest.raises(RunError if ending == "raised" else asyncio.CancelledError):
            await task
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


def test_a_plus_sign_in_a_models_name_is_no_second_model():
    first, second = Simulated(name="command-r+"), Simulated(name="big")
    report = jevoss.evaluate(make_items(5), first, fallback=second, sure=0.95)
    assert (report["target"]["models"], report["warnings"]) == (["big", "command-r+"], [])
