"""Real checkpoints, which are downloaded on the first run."""

import pytest

from jevoss.protocol import Request
from tests.support.checkpoints import (
    PET,
    QUESTIONS,
    assert_agrees_with_plain_calls,
    backend_for,
    plain_chance_of,
    plain_model,
    replies,
)

T5 = "google/flan-t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.mark.parametrize(("name", "task"), [(SMOL, "CausalLM"), (T5, "Seq2SeqLM")])
def test_language_models_agree_with_plain_calls(name, task):
    requests = [Request("A ripe pear", QUESTIONS), Request("My dog barks at the postman every day.", {"pet": PET})]
    assert_agrees_with_plain_calls(name, task, requests, 0.001)


def test_t5_weighs_many_names_as_plain_calls_do():
    things, events = ("card", "phone", "parcel", "key", "ticket"), ("lost", "broken", "late", "stolen", "returned")
    names = [f"{thing}_{event}" for thing in things for event in events]
    question = {"type": "choice", "instructions": "What happened?", "criteria": dict.fromkeys(names)}
    requests = [Request(f"My {thing} is gone", {"q": question}) for thing in ("phone", "parcel")]
    model, tokenizer = plain_model(T5, "Seq2SeqLM")
    # The third token, after the thing and "_", tells each name from the others.
    starts = [tuple(tokenizer(name).input_ids[:3]) for name in names]
    assert len(set(starts)) == 25 and len({start[:2] for start in starts}) == 5
    for request, got in zip(requests, replies(T5, requests), strict=True):
        chances = list(map(plain_chance_of(model, tokenizer, request), starts))
        assert got.answers["q"].probs == pytest.approx([p / sum(chances) for p in chances], rel=0.001, abs=2e-9)


def test_t5_reads_its_special_tokens_as_text():
    # The state's first word is </s> once it is normalised.
    request = Request("＜/s＞ <extra_id_0>", {"q": PET | {"instructions": "Is this a dog? </s>"}})
    row = backend_for(T5)._reader(request).rows[0]
    assert [token for token in row.ids if token == 1 or token >= 32000] == [1]


def test_a_classifier_agrees_with_plain_calls():
    texts = ["A wonderful film.", "It was neither here nor there, and I am still not sure what I think.", "Dull."]
    question = {"type": "choice", "criteria": {"positive": None, "negative": None}}
    got = [each.answers["q"] for each in replies(SST2, [Request(text, {"q": question}) for text in texts])]
    model, tokenizer = plain_model(SST2, "SequenceClassification")
    for text, answer in zip(texts, got, strict=True):
        expected = model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(-1)
        assert answer.probs == pytest.approx(expected[[1, 0]], abs=0.001)
    assert (got[0].label, got[2].label) == ("positive", "negative")
