"""What is known before torch is imported, so these tests run without it."""

import json
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import errors

from jevoss import InputError, RunError
from jevoss.backends.transformers import backend
from jevoss.backends.transformers.checkpoint import download_weights, find_checkpoint

CAUSAL = {"architectures": ["LlamaForCausalLM"]}


def write(folder, **files):
    Path(folder).mkdir(parents=True)
    for name, content in files.items():
        Path(folder, name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def hub_error(kind, status=404):
    return kind("refused", response=httpx2.Response(status, request=httpx2.Request("GET", "https://hub.example")))


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Each name's folder or error. No file can be downloaded."""

    def snapshot_download(name, **options):
        if isinstance(entry := models.get(name, hub_error(errors.RepositoryNotFoundError)), Exception):
            raise entry
        return entry

    def hf_hub_download(*args, **options):
        raise hub_error(errors.RemoteEntryNotFoundError)

    models = {}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    return models


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./runs/frist", r'no folder "./runs/frist". Did you mean "runs/first"'),
        ("runs/frist", r'neither a folder nor a model on Hugging Face. Did you mean "runs/first"'),
        ("example/absent", "Check the name. A private model needs HF_TOKEN"),
        ("runs", r'has no config.json.* Did you mean "runs/first"'),
        ("runs/first/config.json", "is a file. Name the folder"),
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
        ({"adapter_config.json": {}}, "is an adapter"),
        ({"config.json": CAUSAL, "model.safetensors.index.json": {"weight_map": {"a": "a.bin"}}}, "other than safet"),
    ],
)
def test_a_folder_that_cannot_be_run(files, message):
    with pytest.raises(InputError, match=message):
        find_checkpoint(write("model", **files))


def test_the_hubs_refusals_are_told_apart(hub):
    hub |= {"a/gated": hub_error(errors.GatedRepoError, 403), "a/far": OSError("no route")}
    hub["a/pickled"] = write("0123abc", **{"config.json": CAUSAL})
    with pytest.raises(InputError, match="is gated"):
        find_checkpoint("a/gated")
    with pytest.raises(RunError, match=r"network.*no route"):
        find_checkpoint("a/far")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        download_weights(find_checkpoint("a/pickled"))


def test_without_the_extra_says_how_to_install_it(monkeypatch, cli):
    monkeypatch.setattr(backend, "find_spec", lambda name: None)
    done = cli("eval", "starter", "--target", "transformers:model")
    assert done.code == 2 and 'pip install ".[transformers]"' in " ".join(done.err.split())


@pytest.mark.parametrize(("architecture", "pointed"), [("LlamaForCausalLM", True), ("BertModel", False)])
@pytest.mark.parametrize("name", ["model", "example/model"])
def test_the_local_backend_says_that_onnx_files_are_missing(hub, cli, name, architecture, pointed):
    hub["example/model"] = write("model", **{"config.json": {"architectures": [architecture]}, "model.safetensors": ""})
    error = " ".join(cli("eval", "starter", "--backend", "local", "--model", name).err.split())
    assert "has no onnx/model_quantized.onnx" in error and "network" not in error
    assert ("--backend transformers" in error) == pointed


@pytest.mark.parametrize("status", [404, 503])
def test_a_file_that_a_mirror_lacks_is_not_blamed_on_the_network(hub, cli, monkeypatch, status):
    def hf_hub_download(*args, **options):
        raise errors.LocalEntryNotFoundError("no connection") from hub_error(errors.HfHubHTTPError, status)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    hub["example/model"] = write("0123abc", **{"config.json": CAUSAL})
    error = " ".join(cli("eval", "starter", "--backend", "local", "--model", "example/model").err.split())
    assert ("use --backend transformers" in error, "network" in error) == (status == 404, status != 404)
    with pytest.raises(InputError if status == 404 else RunError):
        download_weights(find_checkpoint("example/model"))
