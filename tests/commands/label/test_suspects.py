"""The ranking of suspect labels, on answers whose wrong labels are known."""

import numpy as np
import pytest
from msgspec.structs import replace

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import NONE, AnswersBuilder, Decisions
from jevoss.commands.label.suspects import suspicion
from jevoss.data.items import Gold, Item
from jevoss.runs.log import Run
from tests.support.tunable import Reader, colour_items, softmax

OPTIONS = ["a", "b", "c", "d"]


def choice(options):
    return {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(options)}


def answers_of(items, replies):
    """A reply for each decision: its probabilities, the index of a lone label, or None for a failure."""
    builder = AnswersBuilder()
    for row, reply in enumerate(replies):
        if reply is None or np.isscalar(reply):
            builder.add(row, NONE if reply is None else int(reply), None, None, False)
        else:
            builder.add(row, int(np.argmax(reply)), list(reply), max(reply), False)
    return builder.answers(Decisions(items))


def draw(n, seed=0, size=4, signal=5, bias=0):
    """A model's probabilities, labels of which every twentieth is wrong, and which those are."""
    rng = np.random.default_rng(seed)
    truth, wrong = rng.integers(size, size=n), np.arange(n) % 20 == 0
    logits = signal * np.eye(size)[truth] + rng.normal(size=(n, size)) + bias
    return np.array([softmax(row) for row in logits]), (truth + wrong * rng.integers(1, size, n)) % size, wrong


def items_of(gold, options=lambda _: OPTIONS, name=lambda _: "q"):
    return [
        Item(str(i), f"case {i}", {name(i): choice(options(i))}, {name(i): Gold(options(i)[label])})
        for i, label in enumerate(gold)
    ]


def precision(scores, wrong):
    return wrong[np.argsort(-scores)[: wrong.sum()]].mean()


def test_a_models_bias_is_not_blamed_on_the_labels():
    probs, gold, wrong = draw(600, bias=np.array([9, 0, 0, -4]))
    assert precision(-probs[np.arange(600), gold], wrong) < 0.6
    assert precision(suspicion(answers_of(items_of(gold), probs), 0), wrong) > 0.9


def test_the_order_of_options_may_vary_by_item():
    probs, gold, _ = draw(200, bias=np.array([9, 0, 0, -4]))
    items = items_of((gold + np.arange(200)) % 4, lambda i: np.roll(OPTIONS, i).tolist())
    rolled = answers_of(items, [np.roll(row, i) for i, row in enumerate(probs)])
    assert suspicion(rolled, 0) == pytest.approx(suspicion(answers_of(items_of(gold), probs), 0))


@pytest.mark.parametrize("varying", [{"options": lambda i: [f"{o}{i}" for o in OPTIONS]}, {"name": lambda i: f"q{i}"}])
def test_options_and_questions_may_vary_by_item(varying):
    probs, gold, wrong = draw(400)
    assert precision(suspicion(answers_of(items_of(gold, **varying), probs), 0), wrong) > 0.9


@pytest.mark.parametrize("coarse", [lambda probs: probs.argmax(axis=1), lambda probs: probs.round(2)])
def test_lone_labels_and_rounded_probabilities_show_which_disagreements_are_usual(coarse):
    probs, gold, wrong = draw(800, signal=9)
    # Half of the class "b" is taken for "a".
    confused = (probs.argmax(axis=1) == 1) & (np.arange(800) % 2 == 1)
    probs[confused] = probs[confused][:, [1, 0, 2, 3]]
    assert precision(suspicion(answers_of(items_of(gold), coarse(probs)), 0), wrong) >= 0.85


@pytest.mark.parametrize("n", [1, 2, 5, 19, 20, 21])
def test_few_labels_are_ranked_too(n):
    probs, gold, wrong = draw(n)
    scores = suspicion(answers_of(items_of(gold), probs), 0)
    assert np.isfinite(scores).all() and precision(scores, wrong) == 1


def test_rows_without_a_label_or_an_answer_are_not_judged():
    items = [*items_of([0, 1]), Item("2", "case 2", {"q": choice(OPTIONS)})]
    answers = answers_of(items, [0, None, 1])
    assert np.isnan(suspicion(answers, 0)).tolist() == [False, True, True]
    assert len(suspicion(answers[np.arange(0)], 0)) == 0


def test_copies_of_an_item_do_not_vouch_for_each_other():
    probs, gold, _ = draw(300)
    # Nothing else has an answer like this one, so a fit that saw its copies could learn their wrong label.
    probs[:40], gold[:40] = softmax([12, 0, 0, 6]), 1
    items = items_of(gold)
    copies = [replace(item, state="the same text") for item in items[:40]] + items[40:]
    alone, together = (suspicion(answers_of(each, probs), 0)[:40] for each in (items, copies))
    assert alone.max() < 0.1 and together.min() > 0.3


def test_a_question_that_the_model_cannot_answer_does_not_crowd_out_the_others():
    (good, gold, wrong), (guesses, other_gold, _) = draw(400), draw(400, 1, size=12, signal=0)
    many = items_of(other_gold, lambda _: list("abcdefghijkl"), lambda _: "hard")
    scores = suspicion(answers_of(items_of(gold) + many, [*good, *guesses**4 / (guesses**4).sum(1, keepdims=True)]), 0)
    assert precision(scores, np.append(wrong, np.zeros(400, bool))) > 0.9


def test_the_answers_to_other_questions_help_even_if_some_failed():
    (telling, gold, wrong), (guesses, _, _) = draw(400), draw(400, 1, signal=0)
    questions = {"other": choice(OPTIONS), "q": {"type": "score", "instructions": "How bad?", "criteria": OPTIONS}}
    items = [Item(str(i), f"case {i}", questions, {"q": Gold(str(level))}) for i, level in enumerate(gold)]
    replies = [reply for pair in zip([None, None, *telling[2:]], guesses, strict=True) for reply in pair]
    scores = suspicion(answers_of(items, replies), 0)
    assert np.isnan(scores[::2]).all() and np.isfinite(scores[1::2]).all()
    assert precision(scores[1::2], wrong) >= 0.85


def test_the_texts_show_wrong_labels_that_the_model_cannot():
    items = colour_items(150)
    for item in items[::15]:
        item["targets"] = {"colour": "red" if item["targets"]["colour"] != "red" else "blue"}
    answers = read_table(Run(jevoss.evaluate(items, Reader())["run"])).baseline
    picked = {answers.item_at(row).id for row in np.argsort(-suspicion(answers, 0))[:10]}
    assert len(picked & {item["id"] for item in items[::15]}) >= 9
