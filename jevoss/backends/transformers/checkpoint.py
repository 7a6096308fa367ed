"""Finding a checkpoint's files, in a folder or on the hub, and telling what kind of model it is. Needs no torch."""

import hashlib
import json
import logging
import re
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec

from jevoss.errors import InputError, brief
from jevoss.hub import download, user_folder

Architecture = Literal["causal", "seq2seq", "classifier"]
T = TypeVar("T")

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
# Each of these files marks a checkpoint with a part that transformers would leave out without a word.
_REFUSED_FILES = {
    "rl_agent_config.json": "is a Laya model, which needs its own server. Start laya-serve, and use --target laya.",
    "joint_head_config.json": "is a Clef model, which needs a server such as vLLM. Give its address with --endpoint.",
    "adapter_config.json": (
        "is an adapter. Kev needs its own server: start kev.serve, and use --target kev. "
        "Save any other adapter to a new folder after merge_and_unload()."
    ),
}
# No code and no pickle is ever downloaded.
_SMALL_FILES = (
    _CONFIG,
    _INDEX,
    "generation_config.json",
    "chat_template.*",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "*.spm",
    *_REFUSED_FILES,
)


class _Config(msgspec.Struct):
    architectures: list[str] | None = None
    is_encoder_decoder: bool = False
    quantization_config: object = None


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


class Checkpoint(NamedTuple):
    """Two are equal only if their files are the same."""

    name: str
    folder: Path
    architecture: Architecture
    weights: tuple[str, ...]
    stamps: tuple[tuple[str, int, int], ...] = ()
    """The name, size and time of each file that is read from a user's folder. A hub model has none."""


def find_checkpoint(name: str) -> Checkpoint:
    """Downloads all of a hub model but its weights. Raises `InputError` for a model that cannot be run."""
    own_folder = user_folder(name)
    folder = own_folder or download(name, _SMALL_FILES, ignore_patterns="*/*")
    checkpoint = Checkpoint(name, folder, _architecture(name, folder), _weight_files(name, folder))
    if own_folder is None:
        return checkpoint
    _require_weights(checkpoint)
    files = {path.name: path.stat() for each in _SMALL_FILES + checkpoint.weights for path in folder.glob(each)}
    return checkpoint._replace(stamps=tuple(sorted((file, at.st_size, at.st_mtime_ns) for file, at in files.items())))


def download_weights(checkpoint: Checkpoint) -> str:
    """Download those that are missing, and return the checkpoint's revision."""
    if _missing_weights(checkpoint):
        logging.getLogger("jevoss").warning("Downloading the weights of %s from Hugging Face.", checkpoint.name)
        download(checkpoint.name, checkpoint.weights, revision=checkpoint.folder.name)
        _require_weights(checkpoint)
    return _revision(checkpoint)


@lru_cache(maxsize=64)
def _revision(checkpoint: Checkpoint) -> str:
    """A hub model's commit, or a digest of a folder's weights, configuration and tokenizer."""
    if not checkpoint.stamps:
        return checkpoint.folder.name
    digest = hashlib.sha256()
    for name, _, _ in checkpoint.stamps:
        with (checkpoint.folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _architecture(name: str, folder: Path) -> Architecture:
    for file, advice in _REFUSED_FILES.items():
        if (folder / file).exists():
            raise InputError(f'"{name}" has {file}, so it {advice}')
    if not (folder / _CONFIG).exists():
        raise InputError(f'"{name}" has no {_CONFIG}, so it is not a transformers checkpoint.')
    config = _read(name, folder / _CONFIG, _Config)
    if config.quantization_config:
        raise InputError(
            f'"{name}" is quantised. Name the checkpoint that it was made from, or put it behind a server.'
        )
    declared = config.architectures[0] if config.architectures else "not named"
    if declared.endswith("ForSequenceClassification"):
        return "classifier"
    if declared.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        return "seq2seq" if config.is_encoder_decoder else "causal"
    raise InputError(
        f'The architecture of "{name}" is {brief(declared)}. The transformers backend runs causal and '
        "sequence-to-sequence language models, NLI models and text classifiers."
    )


def _weight_files(name: str, folder: Path) -> tuple[str, ...]:
    if (folder / _WEIGHTS).exists() or not (folder / _INDEX).exists():
        return (_WEIGHTS,)
    shards = sorted(set(_read(name, folder / _INDEX, _Index).weight_map.values()))
    if not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in shards):
        raise InputError(f'The {_INDEX} of "{name}" lists something other than safetensors files in its folder.')
    return tuple(shards)


def _read(name: str, path: Path, kind: type[T]) -> T:
    try:
        # transformers writes Infinity, which msgspec's strict JSON lacks.
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f'The {path.name} of "{name}" cannot be read: {brief(error, 200)}') from None


def _missing_weights(checkpoint: Checkpoint) -> list[str]:
    return [file for file in checkpoint.weights if not (checkpoint.folder / file).is_file()]


def _require_weights(checkpoint: Checkpoint) -> None:
    if missing := _missing_weights(checkpoint):
        raise InputError(
            f'"{checkpoint.name}" has no {missing[0]}. Weights in a .bin or .pt file are never loaded, since those can '
            "run code. If you trust them, load the model yourself and call save_pretrained(), which writes safetensors."
        )
