"""What is known before torch is imported, so these tests run without it."""

import fnmatch
import json
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import errors

from jevoss import InputError, RunError
from jevoss.backends.transformers.checkpoint import download_weights, find_checkpoint

CAUSAL = {"architectures": ["LlamaForCausalLM"]}
RUNNABLE = {"config.json": CAUSAL, "model.safetensors": ""}


def write(folder, **files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(folder, name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def hub_error(kind, status=404):
    return kind("refused", response=httpx2.Response(status, request=httpx2.Request("GET", "https://hub.example")))


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Each name's error, or its files, of which only those that are asked for are downloaded."""

    def snapshot_download(name, allow_patterns, **options):
        if isinstance(files := models.get(name, hub_error(errors.RepositoryNotFoundError)), Exception):
            raise files
        return write(
            "0123abc", **{file: files[file] for each in allow_patterns for file in fnmatch.filter(files, each)}
        )

    models = {}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return models


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./runs/frist", 'no folder "./runs/frist"'),
        ("runs/frist", "neither a folder nor a model on Hugging Face. Check the name. A private model needs HF_TOKEN"),
        ("runs", "has no config.json"),
        ("runs/first/config.json", "Name the folder that holds"),
        ("~nobody-has-this-name/model", "no folder"),
        ("x/" * 3000, "no folder"),
    ],
)
def test_a_mistyped_name(name, message):
    write("runs/first", **{"config.json": CAUSAL})
    with pytest.raises(InputError, match=message):
        find_checkpoint(name)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": "{"}, "config.json .* cannot be read"),
        ({"config.json": {}}, "is not named"),
        ({"config.json": CAUSAL | {"quantization_config": {"bits": 4}}}, "is quantised"),
        (
            {"adapter_config.json": {}, "head.pt": ""},
            r"is an adapter.*kev\.serve, and use --target kev.*merge_and_unload",
        ),
        ({"adapter_config.json": {}} | RUNNABLE, "is an adapter"),
        ({"rl_agent_config.json": {}, "model.safetensors": ""}, "laya-serve, and use --target laya"),
        ({"rl_agent_config.json": {}} | RUNNABLE, "--target laya"),
        ({"joint_head_config.json": {}} | RUNNABLE, "is a Clef model.*--endpoint"),
        ({"config.json": CAUSAL, "model.safetensors.index.json": {"weight_map": {"a": "a.bin"}}}, "other than safet"),
    ],
)
def test_a_checkpoint_that_cannot_be_run(hub, files, message):
    hub["example/model"] = files
    for name in (write("model", **files), "example/model"):
        with pytest.raises(InputError, match=message):
            find_checkpoint(name)


def test_the_hubs_refusals_are_told_apart(hub):
    hub |= {"a/gated": hub_error(errors.GatedRepoError, 403), "a/far": OSError("no route")}
    hub["a/pickled"] = {"config.json": CAUSAL, "pytorch_model.bin": ""}
    with pytest.raises(InputError, match="is gated"):
        find_checkpoint("a/gated")
    with pytest.raises(RunError, match=r"network.*no route"):
        find_checkpoint("a/far")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        download_weights(find_checkpoint("a/pickled"))


def test_without_the_extra_says_how_to_install_it(monkeypatch, cli):
    monkeypatch.setattr("jevoss.backends.transformers.find_spec", lambda name: None)
    done = cli("eval", "starter", "--target", "transformers:model")
    assert done.code == 2 and 'pip install ".[transformers]"' in " ".join(done.err.split())


def test_weights_are_downloaded_last_and_code_and_pickles_never(hub):
    hub["example/model"] = RUNNABLE | {"custom.py": "", "pytorch_model.bin": ""}
    checkpoint = find_checkpoint("example/model")
    assert [path.name for path in checkpoint.folder.iterdir()] == ["config.json"]
    assert download_weights(checkpoint) == "0123abc"
    assert {path.name for path in checkpoint.folder.iterdir()} == set(RUNNABLE)


@pytest.mark.parametrize("name", ["model", "example/model"])
def test_the_local_backend_says_that_onnx_files_are_missing(hub, cli, name):
    hub["example/model"] = RUNNABLE
    write("model", **RUNNABLE)
    error = " ".join(cli("eval", "starter", "--backend", "local", "--model", name).err.split())
    assert "has no onnx/model_quantized.onnx" in error and "--backend transformers" in error and "network" not in error
