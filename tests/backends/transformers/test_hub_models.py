"""Real checkpoints, which are downloaded on the first run."""

import pytest

from jevoss.protocol import Request
from tests.support.checkpoints import (
    PET,
    QUESTIONS,
    assert_agrees_with_plain_calls,
    backend_for,
    plain_model,
    replies,
    reply,
)

T5 = "google/flan-t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.mark.parametrize(("name", "task"), [(SMOL, "CausalLM"), (T5, "Seq2SeqLM")])
def test_language_models_agree_with_plain_calls(name, task):
    requests = [Request("A ripe pear", QUESTIONS), Request("My dog barks at the postman every day.", {"pet": PET})]
    assert_agrees_with_plain_calls(name, task, requests, 0.001)


def test_t5_weighs_many_names_and_reads_its_end_token_as_text():
    names = [
        f"{thing}_{event}"
        for thing in ("card", "phone", "parcel", "key", "ticket")
        for event in ("lost", "broken", "late", "stolen", "found")
    ]
    question = {"type": "choice", "instructions": "What happened? </s>", "criteria": dict.fromkeys(names)}
    backend = backend_for(T5)
    phone, parcel = (
        reply(backend, f"My {thing} is gone", question).answers["q"].probs for thing in ("phone", "parcel")
    )
    assert sum(phone[5:10]) > 10 * sum(parcel[5:10]) and sum(parcel[10:15]) > 10 * sum(phone[10:15])
    # The second is </s> once it is normalised.
    row = backend._reader.task(Request("＜/s＞ <extra_id_0>", {"q": question})).rows[0]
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
