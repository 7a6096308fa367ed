from pathlib import Path

import pytest

import jevoss
from jevoss import InputError
from jevoss.protocol import Request
from tests.support.checkpoints import (
    PET,
    SHELF,
    WEATHER,
    backend_for,
    loaded,
    make_checkpoint,
    plain_model,
    replies,
    reply,
    torch,
    transformers,
)

TASK = "SequenceClassification"
MULTI_LABEL = "multi_label_classification"
NLI = ["contradiction", "neutral", "entailment"]
TEXTS = ["A plum", "The lift stopped twice. " * 2, "Rain", "抹茶 is a tea"]


def choice(*names, **described):
    return {"type": "choice", "criteria": dict.fromkeys(names) | described}


def plain_logits(name, text):
    model, tokenizer = plain_model(name, TASK)
    return model(**tokenizer(text, return_tensors="pt")).logits[0]


@pytest.mark.parametrize(
    ("family", "settings", "fast"),
    [
        ("bert", {}, True),
        ("roberta", {}, True),
        ("llama", {}, True),
        ("gpt2", {"pad_token_id": None}, False),  # Refuses a batch.
        ("xlnet", {}, False),  # Reads the last position, which padding would take.
    ],
)
def test_batches_agree_with_plain_calls(tmp_path, family, settings, fast):
    model = make_checkpoint(tmp_path, family, TASK, labels=["MUSIC", "Fruit", "tools"], **settings)
    for text, got in zip(TEXTS, replies(model, [Request(text, {"q": SHELF}) for text in TEXTS]), strict=True):
        assert got.answers["q"].probs == pytest.approx(plain_logits(model, text).softmax(-1)[[1, 2, 0]], abs=1e-4)
    assert [scorer.fast for scorer in loaded()] == [fast]


@pytest.mark.parametrize(
    ("labels", "question", "order", "noted"),
    [
        (["NOT_SPAM", "SPAM"], choice("spam", "not spam"), [1, 0], False),
        (["a", "A"], choice("A", "a"), [1, 0], False),
        (["Yes", "No"], PET, [1, 0], False),
        (["TRUE", "FALSE"], PET, [1, 0], True),
        (["Q", "other"], PET, [1, 0], True),
        (["good", "bad"], {"type": "noul", "criteria": {"true": "Good", "false": "Bad"}}, [1, 0], True),
        (["LABEL_0", "LABEL_1"], choice(spam="LABEL_1", ham="label_0"), [1, 0], True),
        (["storm", "calm", "rain"], WEATHER, [1, 2, 0], True),
    ],
)
def test_labels_are_matched_by_name_and_any_other_match_is_shown(tmp_path, labels, question, order, noted):
    model = make_checkpoint(tmp_path, "bert", TASK, labels=labels)
    backend = backend_for(model)
    expected = plain_logits(model, "A plum").softmax(-1)[order]
    assert reply(backend, {"text": "A plum"}, question).answers["q"].probs == pytest.approx(expected, abs=1e-4)
    assert bool(backend.notes) == noted


@pytest.mark.parametrize(
    ("labels", "question", "shown"),
    [
        (["LABEL_0", "LABEL_1"], PET, "no, yes"),
        (["LABEL_0", "LABEL_1"], choice("ham", "spam"), "ham, spam"),
        (["LABEL_0", "LABEL_1", "LABEL_2"], WEATHER, "Calm, Rain, Storm"),
        (["NEGATIVE", "POSITIVE"], PET, "no, yes"),
        (["NEGATIVE", "POSITIVE"], choice("negative", "neutral", "positive"), "negative, neutral, positive"),
        (["1", "2", "3", "4"], WEATHER, "Calm, Rain, Storm"),
        (["Spam", "SPAM", "ham"], choice("ham", "spam"), "ham, spam"),
    ],
)
def test_an_uncertain_match_is_refused_before_the_run_begins(tmp_path, labels, question, shown):
    model = make_checkpoint(tmp_path / "model", "bert", TASK, labels=labels)
    with pytest.raises(InputError, match=rf"options \({shown}\) do not match .* labels \({', '.join(labels)}\)"):
        jevoss.evaluate([{"state": "A plum", "questions": {"q": question}}], f"transformers:{model}", run="run")
    assert not Path("run").exists()


def test_the_setting_that_the_error_suggests_works(tmp_path, cli):
    model = make_checkpoint(tmp_path / "model", "bert", TASK, labels=["LABEL_0", "LABEL_1"])
    Path("items.jsonl").write_text(
        '{"state": "A plum", "questions": {"q": {"type": "noul", "instructions": "Fruit?"}}}'
    )
    error = " ".join(cli("eval", "items.jsonl", "--target", "transformers:model").err.split())
    setting = error.partition("jevoss.toml: ")[2].replace("OPTION", "yes", 1).replace("OPTION", "no")
    Path("jevoss.toml").write_text(f'[targets.mine]\nbackend = "transformers"\nmodel = "model"\n{setting}')
    assert cli("eval", "items.jsonl", "--target", "mine").code == 0
    yes = jevoss.ask({"state": "A plum", "questions": {"q": PET}}, "mine")["answers"]["q"]["noul"]
    assert yes == pytest.approx(plain_logits(model, "A plum").softmax(-1)[0].item(), abs=1e-4)
    with pytest.raises(InputError, match='no label "LABEL_2"'):
        backend_for(model, extra={"labels": {"LABEL_2": "yes"}})
    with pytest.raises(InputError, match="not an NLI"):
        backend_for(model, extra={"hypothesis": "{}"})


def test_a_probe_that_renames_the_options_is_named_in_the_error(tmp_path):
    model = make_checkpoint(tmp_path, "bert", TASK, labels=["ham", "spam"])
    item = {"state": "A plum", "questions": {"q": choice(ham="An ordinary text message", spam="Ads or a scam")}}
    with pytest.raises(InputError, match="as the labels probe changes it"):
        jevoss.probe([item], f"transformers:{model}", probes="labels")


def with_logits(logits, **settings):
    """A classifier that gives every state the same logits."""
    name = make_checkpoint("model", "bert", TASK, labels=list(logits), **settings)
    model, _ = plain_model(name, TASK)
    model.classifier.weight.zero_()
    model.classifier.bias.copy_(torch.tensor(list(logits.values())))
    model.save_pretrained(name)
    return backend_for(name)


@pytest.mark.parametrize(
    ("logits", "problem_type", "rude", "mass"),
    [
        ({"rude": -4, "spam": -7, "threat": -9}, MULTI_LABEL, 0.5085, 0.0189),
        ({"rude": 4, "spam": -7, "threat": 9}, MULTI_LABEL, 0.9906, 0.9829),
        ({"rude": 9, "spam": 4, "threat": 0}, MULTI_LABEL, 0.5045, 1),
        ({"rude": 2, "spam": 0, "fine": 5}, None, 0.5204, 0.0535),
    ],
)
def test_an_option_that_the_model_gives_little_is_never_sure(logits, problem_type, rude, mass):
    backend = with_logits(logits, problem_type=problem_type)
    got = reply(backend, "The parcel came on time.", choice("rude", "spam"), abstain=True).answers["q"]
    assert (*got.probs, got.label_mass) == pytest.approx((rude, 1 - rude, 0, mass), abs=1e-4)
    assert "never abstains" in backend.notes[0]


def test_one_logit_answers_a_yes_no_question_and_no_other():
    backend = with_logits({"LABEL_0": -2})
    assert reply(backend, "The parcel came on time.", PET).answers["q"].probs[1] == pytest.approx(0.1192, abs=1e-4)
    assert "yes is LABEL_0" in backend.notes[0]
    with pytest.raises(InputError, match="one output, so it can answer only a yes/no question"):
        reply(backend, "A plum", SHELF)


def test_a_pair_of_texts_is_read_as_a_pair_and_other_fields_bring_a_note(tmp_path):
    name = make_checkpoint(tmp_path, "bert", TASK, labels=["no", "yes"])
    backend, (model, tokenizer) = backend_for(name), plain_model(name, TASK)
    expected = model(**tokenizer("A plum", "A fruit", return_tensors="pt")).logits[0].softmax(-1)
    got = reply(backend, {"text_pair": "A fruit", "text": "A plum"}, PET).answers["q"]
    assert got.probs == pytest.approx(expected, abs=1e-4) and not backend.notes
    reply(backend, {"query": "A plum", "passage": "A fruit"}, PET)
    assert '"text" and "text_pair"' in backend.notes[0]


def test_a_multi_label_classifier_answers_a_question_for_each_label_from_one_pass(tmp_path):
    model = make_checkpoint(tmp_path, "bert", TASK, labels=["toxic", "threat"], problem_type=MULTI_LABEL)
    both, one = replies(model, [Request("A plum", {"toxic": PET, "threat": PET}), Request("A plum", {"toxic": PET})])
    expected = plain_logits(model, "A plum").sigmoid()
    assert [answer.probs[1] for answer in both.answers.values()] == pytest.approx(expected, abs=1e-4)
    assert both.usage == one.usage


@pytest.mark.parametrize(("family", "limit"), [("bert", 64), ("roberta", 63)])
def test_a_long_state_is_cut_to_the_models_positions(tmp_path, family, limit):
    model = make_checkpoint(tmp_path, family, TASK, labels=["yes", "no"], max_position_embeddings=64)
    fits, cut = (reply(model, "7" * n, PET) for n in (limit - 2, limit - 1))
    assert (fits.truncated, cut.truncated, cut.usage.input_tokens) == (False, True, limit)
    assert fits.answers == cut.answers


@pytest.mark.parametrize("family", ["bert", "bart"])
def test_nli_agrees_with_the_zero_shot_pipeline(tmp_path, family):
    model = make_checkpoint(tmp_path, family, TASK, labels=NLI)
    pipeline = transformers.pipeline("zero-shot-classification", *plain_model(model, TASK)[:1], tokenizer=model)

    def chances(text, candidates, **options):
        result = pipeline(text, candidates, **options)
        return [result["scores"][result["labels"].index(candidate)] for candidate in candidates]

    questions = {"shelf": SHELF, "weather": WEATHER, "pet": PET}
    requests = [Request(text, questions, abstain=abstain) for text in TEXTS[:2] for abstain in (False, True)]
    for request, got in zip(requests, replies(model, requests), strict=True):
        for name, candidates in (
            ("shelf", ["fruit: Pears", "tools", "music: Pianos"]),
            ("weather", WEATHER["criteria"]),
        ):
            expected = chances(request.state, candidates)
            if request.abstain:
                a, b, c = chances(request.state, candidates, multi_label=True)
                unknown = (1 - a) * (1 - b) * (1 - c)
                expected = [*(p * (1 - unknown) for p in expected), unknown]
            assert got.answers[name].probs == pytest.approx(expected, abs=1e-4)
        (yes,) = chances(request.state, [PET["instructions"]], hypothesis_template="{}")
        assert got.answers["pet"].probs[1] == pytest.approx(yes, abs=1e-4)
    got = reply(model, "Rain", choice("a", "b"), extra={"hypothesis": "About {}"})
    assert got.answers["q"].probs == pytest.approx(
        chances("Rain", ["a", "b"], hypothesis_template="About {}"), abs=1e-4
    )


def test_nli_cuts_the_premise_alone_and_reads_special_tokens_as_text(tmp_path):
    model = make_checkpoint(tmp_path, "bart", TASK, labels=NLI, limit=64)
    request = Request("</s>" + "7" * 99, {"q": choice("a </s> b", "c")})
    row = backend_for(model)._reader(request).rows[0]
    assert (row.cut, len(row.ids), row.ids.count(2)) == (True, 64, 2)
    assert plain_model(model, TASK)[1].decode(row.ids).endswith("7</s>This example is a </s> b.</s>")
    assert replies(model, [request])[0].truncated


def test_an_nli_model_that_is_asked_for_its_labels_reads_the_state_as_a_pair(tmp_path):
    name = make_checkpoint(tmp_path, "bert", TASK, labels=NLI)
    model, tokenizer = plain_model(name, TASK)
    expected = model(**tokenizer("A plum", "A fruit", return_tensors="pt")).logits[0].softmax(-1).flip(0)
    got = reply(name, {"hypothesis": "A fruit", "premise": "A plum"}, choice("Entailment", "Neutral", "Contradiction"))
    assert got.answers["q"].probs == pytest.approx(expected, abs=1e-4)
