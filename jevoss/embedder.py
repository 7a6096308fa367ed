"""A sentence-embedding model, which the embedded backend and a policy's text model share."""

import hashlib
import math
import os
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from jevoss.errors import InputError, JevossError, brief, missing_extra
from jevoss.hub import download, user_folder

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
MAX_TOKENS = 8192
# Bounds the tokeniser's work on a huge text. Prose reaches `MAX_TOKENS` long before this.
MAX_CHARACTERS = 16 * MAX_TOKENS
# Tokens between a window's first and last. MiniLM has 512 positions, but was trained on short text.
_WINDOW = 254


class Embedding(NamedTuple):
    vector: Any
    """A NumPy array of length 1."""
    tokens: int
    cut: bool


class Embedder:
    """A sentence-embedding model on ONNX Runtime. Safe to share between threads."""

    def __init__(self, model: str) -> None:
        # ONNX Runtime reports its use to Microsoft unless this is set before it starts (see its Privacy.md).
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        folder = find_folder(model)
        # tokenizer.json asks for padding and a cut at 128 tokens, which are turned off. A "[SEP]" in a text stays text.
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        if hasattr(tokenizer, "compile"):
            self._encode = partial(
                tokenizer.compile().encode, encode_special_tokens=True, padding=None, truncation=None
            )
        else:
            # transformers needs a release before 1.0, which keeps these settings in the tokenizer.
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = True
            self._encode = partial(tokenizer.encode)
        options = onnxruntime.SessionOptions()
        # Requests run side by side instead, which keeps the order of every sum fixed.
        options.intra_op_num_threads = 1
        content = (folder / WEIGHTS).read_bytes()
        self.digest = hashlib.sha256(content).hexdigest()
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        if self._session.get_outputs()[0].name.endswith("logits"):
            raise InputError(
                f'"{model}" gives logits, and not embeddings. Run its checkpoint with --backend transformers.'
            )
        # States are never cached, so that a repeat is really computed and its time is real.
        self.embed_option = lru_cache(maxsize=4096)(self.embed)
        self.width = len(self.embed("").vector)  # A model of another kind fails here, and not on every request.

    def embed(self, text: str) -> Embedding:
        """The mean of the vectors of the first `MAX_TOKENS` tokens, read in windows of near-equal size."""
        import numpy as np

        start, *ids, end = self._encode(text[:MAX_CHARACTERS]).ids
        kept, total = ids[:MAX_TOKENS], 0
        # One window a run: quantised weights scale activations over a whole batch, padding included.
        for window in np.array_split(kept, math.ceil(len(kept) / _WINDOW) or 1):
            row = np.array([[start, *window, end]], dtype=np.int64)
            feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
            states = self._session.run(None, {each.name: feed[each.name] for each in self._session.get_inputs()})[0]
            total += states[0].sum(axis=0, dtype=np.float64)
        return Embedding(total / np.linalg.norm(total), len(kept), len(ids) > MAX_TOKENS or len(text) > MAX_CHARACTERS)


def find_folder(model: str) -> Path:
    """The hub is asked only when the files are not in its cache."""
    files = (WEIGHTS, TOKENIZER)

    def checked(folder: Path) -> Path:
        for file in files:
            if not (folder / file).is_file():
                raise InputError(
                    f'The model "{model}" has no {file}. The local backend runs only sentence-embedding models in '
                    "ONNX. For a language model or a classifier, use --backend transformers."
                )
        return folder

    if folder := user_folder(model):
        return checked(folder)
    try:
        return checked(download(model, files, local_files_only=True))
    except JevossError:
        return checked(download(model, files))


def check_installed(subject: str) -> None:
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise missing_extra("local", subject)


@lru_cache(maxsize=2)
def shared_embedder(model: str) -> Embedder:
    """For text models, which are loaded again whenever a run is read."""
    check_installed("A text model with embeddings")
    try:
        return Embedder(model)
    except JevossError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f'"{model}" could not be loaded as a sentence-embedding model: {brief(error, 300)}') from None
