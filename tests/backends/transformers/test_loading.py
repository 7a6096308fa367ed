"""Checkpoints that cannot be run are refused before a run folder is made, and no code of theirs is run."""

import json
import weakref
from pathlib import Path

import huggingface_hub
import pytest

import jevoss
from jevoss import InputError
from tests.support.checkpoints import PET, backend_for, loaded, make_checkpoint, plain_model, reply, torch

loading = pytest.importorskip("jevoss.backends.transformers.engine")
ITEMS = [{"id": str(n), "state": f"Note {n}", "questions": {"q": PET}} for n in range(4)]


@pytest.fixture
def model():
    return make_checkpoint("model", "llama", "CausalLM")


@pytest.fixture
def loads(monkeypatch):
    names, load = [], loading.Blueprint.load
    monkeypatch.setattr(
        loading.Blueprint, "load", lambda blueprint: names.append(blueprint.checkpoint.name) or load(blueprint)
    )
    return names


def configure(model, file="config.json", **changes):
    path = Path(model, file)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refused(model, message, **options):
    with pytest.raises(InputError, match=message):
        jevoss.evaluate(ITEMS, backend="transformers", model=model, **options)
    assert not Path("jevoss-runs").exists()


def test_models_of_other_kinds():
    refused(make_checkpoint("embedder", "bert", ""), 'architecture of "embedder" is BertModel')
    refused(make_checkpoint("tagger", "bert", "TokenClassification"), "BertForTokenClassification")
    refused(
        make_checkpoint("rater", "bert", "SequenceClassification", num_labels=1, problem_type="regression"),
        "gives a number",
    )
    Path("speech").mkdir()
    config = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"], "is_encoder_decoder": True}
    Path("speech/config.json").write_text(json.dumps(config))
    Path("speech/model.safetensors").touch()
    refused("speech", "could not be loaded.*Whisper")


def test_a_decision_checkpoint_is_sent_to_its_own_server(model):
    tokenizer = plain_model(model, "CausalLM")[1]
    tokenizer.add_tokens(["<decision>"], special_tokens=True)
    tokenizer.save_pretrained(model)
    refused(model, "jevalt serve, and use --target deem")


def test_a_head_without_weights():
    model = make_checkpoint("model", "bert", "", labels=["yes", "no"])
    configure(model, architectures=["BertForSequenceClassification"])
    refused(model, "no weights for classifier.bias, classifier.weight")


def test_damaged_and_missing_files(model):
    Path(model, "model.safetensors").write_bytes(b"version 1\noid sha256:0")
    refused(model, '"model" could not be loaded')
    Path(model, "tokenizer.json").unlink()
    configure(model, "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    refused(model, "has no tokenizer files")


def test_settings_that_cannot_apply(model):
    refused(None, "needs --model")
    refused(model, "reasoning must be off", reasoning="on")
    for extra, message in [
        ({"max_len": 1}, "max_len"),
        ({"hypothesis": "A"}, "hypothesis such as"),
        ({"hypothesis": "{}"}, "neither labels nor a hypothesis"),
    ]:
        with pytest.raises(InputError, match=message):
            backend_for(model, extra=extra)


def test_a_checkpoints_code_is_never_run(model, tmp_path):
    Path(model, "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    Path(model, "custom_generate").mkdir()
    Path(model, "custom_generate/generate.py").write_text(Path(model, "custom.py").read_text())
    configure(model, auto_map={"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"})
    configure(model, "tokenizer_config.json", auto_map={"AutoTokenizer": ["custom.Tokenizer", "custom.Tokenizer"]})
    assert reply(model, "A plum", PET).answers["q"].probs
    configure(model, model_type="custom-model")
    refused(model, "needs code that comes with it")
    assert not Path("ran").exists()


def test_a_kernel_that_the_configuration_names_is_not_fetched(model, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub.HfApi, "__init__", lambda *args, **options: asked.append(args) or 1 / 0)
    configure(model, attn_implementation="example/attention", experts_implementation="example/experts")
    assert reply(model, "A plum", PET).answers["q"].probs
    (scorer,) = loaded()
    assert (scorer.model.config._attn_implementation, scorer.model.use_kernels, asked) == ("sdpa", False, [])


def test_pickled_weights_are_refused_and_the_suggested_cure_works(model):
    torch.save(plain_model(model, "CausalLM")[0].state_dict(), "model/pytorch_model.bin")
    Path(model, "model.safetensors").unlink()
    refused(model, r"never loaded.*save_pretrained")
    plain_model(model, "CausalLM")[0].save_pretrained(model, max_shard_size="20KB")
    assert Path(model, "model.safetensors.index.json").exists() and reply(model, "A plum", PET).answers["q"].probs


def test_too_little_memory_is_known_from_the_configuration(model):
    configure(model, hidden_size=2**16, intermediate_size=2**26)
    refused(model, r"too little memory.*52,\d{3}\.\d GB in half precision")


def test_half_precision_is_used_only_where_float32_does_not_fit(model, monkeypatch):
    whole = plain_model(model, "CausalLM")[0]
    whole.to(torch.bfloat16).save_pretrained(model)
    exact = reply(model, "A plum", PET).answers["q"].probs
    assert [scorer.model.dtype for scorer in loaded()] == [torch.float32]
    monkeypatch.setattr(loading, "total_memory", lambda device: 3 * whole.num_parameters())
    configure(model, note="changed")
    backend = backend_for(model)
    assert reply(backend, "A plum", PET).answers["q"].probs == pytest.approx(exact, abs=0.05)
    assert "bfloat16" in backend.notes[0]


def test_a_model_is_loaded_once_and_freed_when_another_is(model, loads):
    for items in (ITEMS[:2], ITEMS[2:]):
        jevoss.evaluate(items, "transformers:model")
    (first,) = (weakref.ref(scorer.model) for scorer in loaded())
    jevoss.evaluate(ITEMS, f"transformers:{make_checkpoint('other', 'gpt2', 'CausalLM')}")
    assert (loads, first()) == (["model", "other"], None)


def test_a_model_and_its_fallback_both_stay_loaded(model, loads):
    other = make_checkpoint("other", "gpt2", "CausalLM")
    jevoss.evaluate(ITEMS, "transformers:model", fallback=f"transformers:{other}", sure=1)
    assert loads == ["model", "other"]


def test_resume_notices_a_changed_checkpoint_and_nothing_else(model, cli):
    Path("items.jsonl").write_text("\n".join(map(json.dumps, ITEMS)))
    assert cli("eval", "items.jsonl", "--target", "transformers:model", "--limit", 2, "--run", "run").code == 0
    Path(model, "report.json").write_text("{}")
    make_checkpoint(model, "llama", "CausalLM")
    assert cli("resume", "run", "--limit", 3).code == 0
    make_checkpoint(model, "llama", "CausalLM", seed=1)
    done = cli("resume", "run", "--limit", 4)
    assert done.code == 2 and "other models" in done.err
