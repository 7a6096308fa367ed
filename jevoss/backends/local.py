"""The embedded model: a zero-shot classifier that prefers the option nearest in meaning to the state.

It does not reason or follow a negation, and it reads the instructions only of a noul with no described side.
Each option is scored alone, so their order cannot matter.
"""

import asyncio
import math
from contextlib import suppress
from typing import Any

from jevoss.backends.base import Backend, CallError, CallShape, Sent
from jevoss.backends.prompt import option_texts, prose
from jevoss.embedder import DEFAULT_EMBEDDER, MAX_TOKENS, Embedder, check_installed
from jevoss.errors import JevossError, brief
from jevoss.protocol import Answer, NoAnswer, Reply, Request, Usage, answer_from, labels, write_reply
from jevoss.target import Target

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
    default_model = DEFAULT_EMBEDDER
    free = True
    call_shape = CallShape(overhead=0, output=0)
    # Each call keeps one core busy; more would only lengthen the calls on a small laptop.
    concurrency = 2

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        check_installed("The embedded model")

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
