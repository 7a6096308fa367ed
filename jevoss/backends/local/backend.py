"""The embedded model: a zero-shot classifier that prefers the option nearest in meaning to the state.

It does not reason or follow a negation, and it reads the instructions only of a noul with no described side.
Each option is scored alone, so their order cannot matter.
"""

import asyncio
import math
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jevoss.backends.base import Backend, CallError, Sent
from jevoss.backends.prose import option_texts, prose
from jevoss.backends.transformers.checkpoint import find_checkpoint, is_missing_file
from jevoss.errors import JevossError, brief, missing_extra
from jevoss.protocol import Answer, Kind, NoAnswer, Reply, Request, Usage, answer_from, labels, write_reply
from jevoss.target import Target

if TYPE_CHECKING:
    from jevoss.backends.local.embedder import Embedding

# These minimise MiniLM's log loss on 82 model-labelled items that were written for this alone and are in no suite,
# so no reported score was tuned on. So few items fix them only roughly: `jevoss calibrate` fits a task properly.
SCALE: dict[Kind, float] = {"choice": 19.0, "score": 9.0, "noul": 6.5}
"""Logits per unit of cosine similarity."""
NOUL_THRESHOLD = 0.29
"""The similarity that stands in for the side of a noul that has no text."""
UNKNOWN_THRESHOLD = 0.18
"""The similarity that stands in for `unknown`, so that it wins when the state is near no option."""

_LIBRARIES = ("huggingface_hub", "onnxruntime", "tokenizers")


class Local(Backend):
    """`target.model` is a hub model, or a folder, with `tokenizer.json` and `onnx/model_quantized.onnx`."""

    takes_endpoint = False
    default_model = "Xenova/all-MiniLM-L6-v2"
    free = True
    # Each call keeps one core busy; more would only lengthen the calls on a small laptop.
    concurrency = 2

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not all(map(find_spec, _LIBRARIES)):
            raise missing_extra("local", "The embedded model")

    async def open(self) -> Any:
        return await asyncio.to_thread(self._load)

    async def send(self, request: Request) -> Sent:
        return Sent(write_reply(await asyncio.to_thread(self._decide, request), request))

    async def close(self) -> None:
        """Frees the model, as a table keeps the backend of every run."""
        for name in ("_embedder", "_embed_option"):
            vars(self).pop(name, None)

    def _load(self) -> dict[str, Any]:
        from jevoss.backends.local.embedder import MAX_TOKENS, TOKENIZER, WEIGHTS, Embedder

        model = self.target.model
        weights, tokenizer = _find(model, WEIGHTS), _find(model, TOKENIZER)
        try:
            self._embedder = Embedder(tokenizer, weights)
            self._embedder.embed("")  # A model of another kind fails here, and not on every request.
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            message = f'The files of "{model}" could not be loaded as a sentence-embedding model'
            raise CallError("denied", message, brief(error, 300)) from error
        # States are never cached, so that a repeat is really computed and its time is real.
        self._embed_option = lru_cache(maxsize=4096)(self._embedder.embed)
        return {"models": [{"name": model, "sha256": self._embedder.digest, "max_tokens": MAX_TOKENS}]}

    def _decide(self, request: Request) -> Reply:
        state = self._embedder.embed(prose(request.state))
        read = [state]
        answers: dict[str, Answer | NoAnswer] = {}
        for name, question in request.questions.items():
            options = labels(question, request.abstain)
            embedded = {label: self._embed_option(text) for label, text in option_texts(question).items()}
            read += embedded.values()
            answers[name] = answer_from(question, options, _weights(question["type"], state, options, embedded))
        usage = Usage(input_tokens=sum(each.tokens for each in read), output_tokens=0, cost=0.0)
        return Reply(answers, self.target.model, usage, truncated=any(each.cut for each in read))


def _find(model: str, filename: str) -> Path:
    from jevoss.backends.local.embedder import fetch

    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise _lacking(model, filename)
        return folder / filename
    try:
        return fetch(model, filename)
    except Exception as error:  # The hub's client also lets through the errors of its HTTP and Xet libraries.
        if is_missing_file(error):
            raise _lacking(model, filename) from None
        message = (
            f'"{model}" is not a folder, and its {filename} could not be downloaded from Hugging Face. '
            "Check the name and the network, or give --model a folder that holds a copy of the model"
        )
        raise CallError("denied", message, brief(error, 300)) from error


def _lacking(model: str, filename: str) -> CallError:
    message = f'The model "{model}" has no {filename}. The local backend runs only sentence-embedding models in ONNX.'
    with suppress(JevossError):
        find_checkpoint(model)
        message += " For this checkpoint, use --backend transformers."
    return CallError("denied", message)


def _weights(kind: Kind, state: "Embedding", options: tuple[str, ...], embedded: "dict[str, Embedding]") -> list[int]:
    """A softmax before its division, in whole numbers so that the total is exactly the same in any order."""
    default = NOUL_THRESHOLD if kind == "noul" else UNKNOWN_THRESHOLD
    near = [float((state.vector * embedded[label].vector).sum()) if label in embedded else default for label in options]
    top = max(near)
    return [round(math.exp(SCALE[kind] * (similarity - top)) * 2**50) for similarity in near]
