"""The embedded model: a zero-shot classifier that prefers the option nearest in meaning to the state.

It does not reason or follow a negation, and it reads the instructions only of a noul with no described side.
Each option is scored alone, so their order cannot matter.
"""

import asyncio
import hashlib
import math
import os
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from jevoss.backends.base import Backend, CallError, CallShape, Sent
from jevoss.backends.prompt import option_texts, prose
from jevoss.backends.transformers.checkpoint import download, user_folder
from jevoss.errors import InputError, JevossError, brief, missing_extra
from jevoss.protocol import Answer, NoAnswer, Reply, Request, Usage, answer_from, labels, write_reply
from jevoss.target import Target

TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
MAX_TOKENS = 8192
# Bounds the tokeniser's work on a huge text. Prose reaches `MAX_TOKENS` long before this.
MAX_CHARACTERS = 16 * MAX_TOKENS
# Tokens between a window's first and last. MiniLM has 512 positions, but was trained on short text.
_WINDOW = 254

# These minimise MiniLM's log loss on 82 model-labelled items that were written for this alone and are in no suite,
# so no reported score was tuned on. So few items fix them only roughly: `jevoss calibrate` fits a task properly.
SCALE = {"choice": 19.0, "score": 9.0, "noul": 6.5}
"""Logits per unit of cosine similarity."""
NOUL_THRESHOLD = 0.29
"""The similarity that stands in for the side of a noul that has no text."""
UNKNOWN_THRESHOLD = 0.18
"""The similarity that stands in for `unknown`, so that it wins when the state is near no option."""


class Local(Backend):
    """`target.model` is a hub model, or a folder, with `tokenizer.json` and `onnx/model_quantized.onnx`."""

    takes_endpoint = False
    default_model = "Xenova/all-MiniLM-L6-v2"
    free = True
    call_shape = CallShape(overhead=0, output=0)
    # Each call keeps one core busy; more would only lengthen the calls on a small laptop.
    concurrency = 2

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
            raise missing_extra("local", "The embedded model")

    async def open(self) -> Any:
        model = self.target.model
        try:
            self._embedder = await asyncio.to_thread(Embedder, model)
        except JevossError as error:
            raise CallError("denied", str(error)) from None
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            message = f'The files of "{model}" could not be loaded as a sentence-embedding model'
            raise CallError("denied", message, brief(error, 300)) from error
        return {"models": [{"name": model, "sha256": self._embedder.digest, "max_tokens": MAX_TOKENS}]}

    async def send(self, request: Request) -> Sent:
        return await asyncio.to_thread(self._decide, request)

    async def close(self) -> None:
        """Frees the model, as a table keeps the backend of every run."""
        with suppress(AttributeError):
            del self._embedder

    def _decide(self, request: Request) -> Sent:
        state = self._embedder.embed(prose(request.state))
        read = [state]
        answers: dict[str, Answer | NoAnswer] = {}
        for name, question in request.questions.items():
            options, kind = labels(question, request.abstain), question["type"]
            similarities = dict.fromkeys(options, NOUL_THRESHOLD if kind == "noul" else UNKNOWN_THRESHOLD)
            for label, text in option_texts(question).items():
                option = self._embedder.embed_option(text)
                similarities[label] = (state.vector * option.vector).sum()
                read.append(option)
            # A softmax before its division, in whole numbers so that the total is exactly the same in any order.
            weights = [round(math.exp(SCALE[kind] * similarity) * 2**60) for similarity in similarities.values()]
            answers[name] = answer_from(question, options, weights)
        usage = Usage(sum(each.tokens for each in read), output_tokens=0)
        reply = Reply(answers, self.target.model, usage, truncated=any(each.cut for each in read))
        return Sent(write_reply(reply, request))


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
        self.embed("")  # A model of another kind fails here, and not on every request.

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
