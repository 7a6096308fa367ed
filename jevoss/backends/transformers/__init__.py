"""The backend for a Hugging Face checkpoint. This module imports neither torch nor transformers until one is used."""

import os
from contextlib import closing
from functools import lru_cache
from importlib.util import find_spec
from typing import Annotated, Any

import msgspec

from jevoss.backends.base import Backend, CallShape, Sent
from jevoss.backends.function import Worker
from jevoss.backends.transformers import readers
from jevoss.backends.transformers.checkpoint import download_weights, find_checkpoint
from jevoss.backends.transformers.readers import HYPOTHESIS, Reader, Tokenizer
from jevoss.errors import InputError, brief, missing_extra, unknown_name
from jevoss.protocol import Request
from jevoss.target import Target


class _Extra(msgspec.Struct, forbid_unknown_fields=True):
    labels: dict[str, str] = {}
    """New names for a classifier's labels."""
    hypothesis: Annotated[str, msgspec.Meta(pattern="{}")] = HYPOTHESIS


class Transformers(Backend):
    """`target.model` is a hub model or a folder. Making one reads all but the weights, so that `check` can work."""

    takes_endpoint = False
    default_model = ""
    named_by_model = True
    free = True
    batches = True
    call_shape = CallShape(output=0)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not (find_spec("torch") and find_spec("transformers")):
            raise missing_extra("transformers", "The transformers backend")
        if not target.model:
            raise InputError("The transformers backend needs --model: a name on Hugging Face, or a folder.")
        if target.thinks:
            raise InputError("The transformers backend reads the start of the reply, so reasoning must be off.")
        try:
            extra = msgspec.convert(target.extra, _Extra)
        except msgspec.ValidationError as error:
            raise InputError(
                f'For the transformers backend, "extra" takes labels, and a hypothesis such as "{HYPOTHESIS}": {error}'
            ) from None
        checkpoint = find_checkpoint(target.model)
        # By default torch's threads spin while they wait, which is many times slower where the cores are shared.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        from jevoss.backends.transformers.engine import Batcher, read_blueprint

        self._blueprint = read_blueprint(checkpoint)
        self._reader = self._reader_for(extra)
        self._batcher = Batcher(target, self._blueprint, self._reader)
        self._try_question = lru_cache(maxsize=1024)(lambda text: self._reader(Request(**msgspec.json.decode(text))))

    def check(self, request: Request) -> None:
        for name, question in request.questions.items():
            try:
                self._try_question(msgspec.json.encode(Request("", {name: question}, abstain=request.abstain)))
            except InputError as error:
                raise InputError(f'Question "{brief(name)}": {error}') from None

    async def open(self) -> Any:
        blueprint = self._blueprint
        with closing(Worker()) as downloader:
            version = await downloader.call(lambda: download_weights(blueprint.checkpoint))
        await self._batcher.open()
        dtype = str(blueprint.dtype).removeprefix("torch.")
        if dtype != "float32":
            self.note(f"The model ran in {dtype} to fit in memory, so its probabilities vary a little with the batch.")
        details = {"revision": version, "dtype": dtype, "device": blueprint.device, "max_tokens": blueprint.limit}
        return {"models": [{"name": self.target.model, **details}]}

    async def send(self, request: Request) -> Sent:
        return await self._batcher.ask(request)

    async def close(self) -> None:
        await self._batcher.close()

    def _reader_for(self, extra: _Extra) -> Reader:
        blueprint, model = self._blueprint, self.target.model
        architecture, config = blueprint.checkpoint.architecture, blueprint.config
        tokenizer = Tokenizer(blueprint.tokenizer, blueprint.limit, blueprint.positions is None, self.note)
        if architecture != "classifier":
            if extra != _Extra():
                raise InputError(f'"{model}" is a language model, so it takes neither labels nor a hypothesis.')
            frame = readers.chat_frame(blueprint.tokenizer) if blueprint.tokenizer.chat_template else None
            return readers.GenerativeReader(tokenizer, frame, architecture == "causal")
        if config.problem_type == "regression":
            raise InputError(f'"{model}" is a regression model. It gives a number, and not the chance of a class.')
        names = [str(name) for _, name in sorted(config.id2label.items())]
        if unknown := extra.labels.keys() - names:
            raise unknown_name("label", min(unknown), names)
        names = [extra.labels.get(name, name) for name in names]
        multi_label = config.problem_type == "multi_label_classification"
        if len(names) > 1 and readers.starting_with("entail", names):
            return readers.NliReader(tokenizer, names, multi_label, extra.hypothesis)
        if extra.hypothesis != HYPOTHESIS:
            raise InputError(f'"{model}" has no label "entailment", so it is not an NLI model and takes no hypothesis.')
        return readers.ClassifierReader(tokenizer, names, multi_label)
