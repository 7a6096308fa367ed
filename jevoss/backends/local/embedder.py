"""A sentence-embedding model on ONNX Runtime: finding its files, and turning text of any length into a vector."""

import hashlib
import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
# MiniLM has 512 positions, but was trained on short text, and attention costs the square of the length.
WINDOW = 256
MAX_TOKENS = 8192
# Bounds the tokeniser's work on a huge text. Prose reaches `MAX_TOKENS` long before this.
MAX_CHARACTERS = 16 * MAX_TOKENS


class Embedding(NamedTuple):
    vector: NDArray[np.float64]
    """Of length 1."""
    tokens: int
    cut: bool


def fetch(model: str, filename: str) -> Path:
    """A file of a hub model. The hub is asked only when the file is not in its cache."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, filename)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, filename))


def _encoder(path: Path) -> Callable[[str], Any]:
    """tokenizer.json asks for padding and a cut at 128 tokens, which are turned off. A "[SEP]" in a text stays text."""
    tokenizer = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        return partial(tokenizer.compile().encode, encode_special_tokens=True, padding=None, truncation=None)
    # transformers needs a release before 1.0, which keeps these settings in the tokenizer.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return partial(tokenizer.encode)


class Embedder:
    """Safe to share between threads. A text's vector depends on that text alone."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        # ONNX Runtime reports its use to Microsoft unless this is set before it starts (see its Privacy.md).
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._encode = _encoder(tokenizer)
        options = onnxruntime.SessionOptions()
        # Requests run side by side instead, which keeps the order of every sum fixed.
        options.intra_op_num_threads = 1
        content = weights.read_bytes()
        self.digest = hashlib.sha256(content).hexdigest()
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Embedding:
        """The mean of the vectors of the first `MAX_TOKENS` tokens, read in windows of near-equal size."""
        start, *ids, end = self._encode(text[:MAX_CHARACTERS]).ids
        kept = np.array(ids[:MAX_TOKENS], dtype=np.int64)
        windows = np.array_split(kept, math.ceil(len(kept) / (WINDOW - 2)) or 1)
        # One window a run: quantised weights scale activations over a whole batch, padding included.
        total = np.sum([self._token_sum(np.concatenate(([start], window, [end]))) for window in windows], axis=0)
        return Embedding(total / np.linalg.norm(total), len(kept), len(ids) > MAX_TOKENS or len(text) > MAX_CHARACTERS)

    def _token_sum(self, window: NDArray[np.int64]) -> NDArray[np.float64]:
        ids = window[np.newaxis].astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return np.asarray(states[0].sum(axis=0, dtype=np.float64))
