"""Finding a checkpoint's files, in a folder or on the hub, and telling what kind of model it is. Needs no torch."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec

from jevoss.errors import InputError, RunError, brief, suggest

Architecture = Literal["causal", "seq2seq", "classifier"]
T = TypeVar("T")

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
_INDEX = f"{WEIGHTS}.index.json"
# No code and no pickle is ever downloaded.
_SMALL_FILES = (
    *(CONFIG, _INDEX, "generation_config.json", "chat_template.*", "tokenizer*.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.*", "merges.txt", "*.model", "*.spm"),
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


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
    commit: str | None
    """Of a hub model, whose weights may not be downloaded yet."""
    stamps: tuple[tuple[str, int, int], ...] = ()
    """The name, size and time of each file that is read from a user's folder."""


def find_checkpoint(name: str) -> Checkpoint:
    """Downloads all of a hub model but its weights. Raises `InputError` for a model that cannot be run."""
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        folder = _download_small_files(name, folder)
        return Checkpoint(name, folder, _architecture(name, folder), _weight_files(name, folder), folder.name)
    architecture, weights = _architecture(name, folder), _weight_files(name, folder)
    for absent in (file for file in weights if not (folder / file).is_file()):
        raise _no_weights(name, absent)
    files = [path for path in folder.iterdir() if any(fnmatch(path.name, each) for each in (*_SMALL_FILES, *weights))]
    stamps = sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file())
    return Checkpoint(name, folder.resolve(), architecture, weights, None, tuple(stamps))


def download_weights(checkpoint: Checkpoint) -> None:
    from huggingface_hub import hf_hub_download

    missing = [file for file in checkpoint.weights if not (checkpoint.folder / file).is_file()]
    for file in missing if checkpoint.commit else ():
        logging.getLogger("jevoss").warning("Downloading %s of %s from Hugging Face.", brief(file), checkpoint.name)
        try:
            with _quiet_hub():
                hf_hub_download(checkpoint.name, file, revision=checkpoint.commit)
        except Exception as error:  # The hub's client also lets through the errors of its HTTP and Xet libraries.
            if is_missing_file(error):
                raise _no_weights(checkpoint.name, file) from None
            raise RunError(f'The weights of "{checkpoint.name}" could not be downloaded: {brief(error, 300)}') from None


def is_missing_file(error: Exception) -> bool:
    """A mirror's 404 lacks the hub's error code, so the hub's client reports it as a lost connection."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, HfHubHTTPError):
        return error.__cause__.response.status_code == 404
    return isinstance(error, RemoteEntryNotFoundError)


@lru_cache(maxsize=64)
def revision(checkpoint: Checkpoint) -> str:
    """A hub model's commit, or a digest of a folder's weights, configuration and tokenizer."""
    if checkpoint.commit:
        return checkpoint.commit
    digest = hashlib.sha256()
    for name, _, _ in checkpoint.stamps:
        with (checkpoint.folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _download_small_files(name: str, path: Path) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    if os.path.isfile(path):  # noqa: PTH113
        raise InputError(f'"{brief(name, 200)}" is a file. Name the folder that holds {CONFIG} and the weights.')
    neighbours = (str(each) for each in path.parent.glob("*/"))
    hint = suggest(str(path), neighbours) if os.path.isdir(path.parent) else ""  # noqa: PTH112
    if not _HUB_NAME.fullmatch(name):
        raise InputError(f'There is no folder "{brief(name, 200)}".{hint}')
    try:
        with _quiet_hub():
            return Path(snapshot_download(name, allow_patterns=list(_SMALL_FILES), ignore_patterns="*/*"))
    except GatedRepoError:
        raise InputError(f'"{name}" is gated. Accept its terms on Hugging Face, and set HF_TOKEN.') from None
    except (RepositoryNotFoundError, HFValidationError):
        message = f'"{brief(name)}" is neither a folder nor a model on Hugging Face.'
        raise InputError(message + (hint or " Check the name. A private model needs HF_TOKEN.")) from None
    except Exception as error:
        raise RunError(
            f'"{name}" is not a folder, and could not be downloaded from Hugging Face.'
            f"{hint or ' Check the name and the network.'} The cause: {brief(error.__cause__ or error, 200)}"
        ) from None


@contextmanager
def _quiet_hub() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    logger, had_bars = logging.getLogger("huggingface_hub"), not are_progress_bars_disabled()
    level = logger.level
    logger.setLevel(logging.ERROR)
    # An environment variable that asks for bars wins, with a warning for any call that says otherwise.
    switch = had_bars and "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ
    if switch:
        disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if switch:
            enable_progress_bars()


def _architecture(name: str, folder: Path) -> Architecture:
    if not (folder / CONFIG).is_file():
        inner = sorted(path.parent.name for path in folder.glob(f"*/{CONFIG}"))
        hint = f' Did you mean "{Path(name, inner[-1])}"?' if inner else ""
        if (folder / "adapter_config.json").is_file():
            hint = " It is an adapter: save it after merge_and_unload()."
        raise InputError(f'"{name}" has no {CONFIG}, so it is not a transformers checkpoint.{hint}')
    config = _read(name, folder / CONFIG, _Config)
    if config.quantization_config:
        raise InputError(
            f'"{name}" is quantised. Name the checkpoint that it was made from, or put it behind a server.'
        )
    declared = (config.architectures or ["not named"])[0]
    if declared.endswith("ForSequenceClassification"):
        return "classifier"
    if declared.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        return "seq2seq" if config.is_encoder_decoder else "causal"
    raise other_kind(name, declared)


def other_kind(name: str, declared: str) -> InputError:
    return InputError(
        f'The architecture of "{name}" is {brief(declared)}. The transformers backend runs causal and '
        "sequence-to-sequence language models, NLI models and text classifiers."
    )


def _weight_files(name: str, folder: Path) -> tuple[str, ...]:
    if (folder / WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return (WEIGHTS,)
    shards = sorted(set(_read(name, folder / _INDEX, _Index).weight_map.values()))
    if not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in shards):
        raise InputError(f'The {_INDEX} of "{name}" lists something other than safetensors files in its folder.')
    return tuple(shards)


def _read(name: str, path: Path, kind: type[T]) -> T:
    import json  # transformers writes Infinity, which strict JSON lacks.

    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f'The {path.name} of "{name}" cannot be read: {brief(error, 200)}') from None


def _no_weights(name: str, file: str) -> InputError:
    return InputError(
        f'"{name}" has no {file}. Weights in a .bin or .pt file are never loaded, since those can run code. '
        "If you trust them, load the model yourself and call save_pretrained(), which writes safetensors."
    )
