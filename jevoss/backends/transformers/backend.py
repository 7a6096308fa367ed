"""The backend for a Hugging Face checkpoint. This module imports neither torch nor transformers until one is used."""

import os
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from jevoss.backends.base import Backend, Sent
from jevoss.backends.threads import Worker
from jevoss.backends.transformers.checkpoint import download_weights, find_checkpoint, revision
from jevoss.backends.transformers.readers.classifier import ClassifierReader
from jevoss.backends.transformers.readers.generative import GenerativeReader
from jevoss.backends.transformers.readers.nli import HYPOTHESIS, NliReader, entailment_in
from jevoss.backends.transformers.rows import Reader
from jevoss.backends.transformers.tokenizing import Tokenizer
from jevoss.errors import InputError, brief, missing_extra, unknown_name
from jevoss.protocol import Request
from jevoss.target import Target

if TYPE_CHECKING:
    from jevoss.backends.transformers.loading import Blueprint

_LIBRARIES = ("torch", "transformers")


class Extra(msgspec.Struct, forbid_unknown_fields=True):
    """What a target's `extra` may hold."""

    labels: dict[str, str] = {}
    """New names for a classifier's labels."""
    hypothesis: str = HYPOTHESIS


class Transformers(Backend):
    """`target.model` is a hub model or a folder. Making one reads all but the weights, so that `check` can work."""

    takes_endpoint = False
    default_model = ""
    named_by_model = True
    free = True
    batches = True
    _open: ClassVar[list["Transformers"]] = []

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not all(map(find_spec, _LIBRARIES)):
            raise missing_extra("transformers", "The transformers backend")
        if not target.model:
            raise InputError("The transformers backend needs --model: a name on Hugging Face, or a folder.")
        if target.thinks:
            raise InputError("The transformers backend reads the start of the reply, so reasoning must be off.")
        extra, checkpoint = _read_extra(target), find_checkpoint(target.model)
        # By default torch's threads spin while they wait, which is many times slower where the cores are shared.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        from jevoss.backends.transformers.batching import Batcher
        from jevoss.backends.transformers.loading import read_blueprint

        self._blueprint = read_blueprint(checkpoint)
        self._reader = self._reader_for(self._blueprint, extra)
        self._batcher = Batcher(self._blueprint, self._reader, target.timeout, self._asked_together)
        self._check_question = lru_cache(maxsize=1024)(self._try_question)

    def check(self, request: Request) -> None:
        for name, question in request.questions.items():
            try:
                self._check_question(msgspec.json.encode(Request("", {name: question}, abstain=request.abstain)))
            except InputError as error:
                raise InputError(f'Question "{brief(name)}": {error}') from None

    async def open(self) -> Any:
        blueprint, downloader = self._blueprint, Worker()
        try:
            await downloader.call(lambda: download_weights(blueprint.checkpoint))
            version = await downloader.call(lambda: revision(blueprint.checkpoint))
        finally:
            downloader.close()
        self._open.append(self)
        await self._batcher.open()
        dtype = str(blueprint.dtype).removeprefix("torch.")
        if dtype != "float32":
            self.note(f"The model ran in {dtype} to fit in memory, so its probabilities vary a little with the batch.")
        details = {"revision": version, "dtype": dtype, "device": blueprint.device, "max_tokens": blueprint.limit}
        return {"models": [{"name": self.target.model, **details}]}

    async def send(self, request: Request) -> Sent:
        return await self._batcher.ask(request)

    async def close(self) -> None:
        if self in self._open:
            self._open.remove(self)
            await self._batcher.close()

    def _asked_together(self) -> set[str]:
        """A model and its fallbacks take turns, so they must all stay loaded."""
        chains = [{link.model for link in backend.target.chain()} for backend in list(self._open)]
        return {name for chain in chains if self.target.model in chain for name in chain}

    def _try_question(self, encoded: bytes) -> None:
        self._reader.task(Request(**msgspec.json.decode(encoded)))

    def _reader_for(self, blueprint: "Blueprint", extra: Extra) -> Reader:
        tokenizer = Tokenizer(blueprint.tokenizer, blueprint.limit, blueprint.relative, self.note)
        architecture, config, model = blueprint.checkpoint.architecture, blueprint.config, self.target.model
        names = [str(name) for _, name in sorted(config.id2label.items())] if architecture == "classifier" else []
        for name in extra.labels.keys() - names:
            raise unknown_name("label", name, names) if names else InputError(f'"{model}" has no labels to rename.')
        names = [extra.labels.get(name, name) for name in names]
        if names and (len(names) == 1 or config.problem_type == "regression"):
            raise InputError(f'"{model}" gives a number, as a reranker or a regression model does, and not a class.')
        multi_label = bool(names) and config.problem_type == "multi_label_classification"
        classifier = ClassifierReader(tokenizer, names, multi_label, self.note)
        if entailment_in(names) is not None:
            return NliReader(tokenizer, names, extra.hypothesis, classifier)
        if extra.hypothesis != HYPOTHESIS:
            raise InputError(f'"{model}" has no label "entailment", so it is not an NLI model and takes no hypothesis.')
        return classifier if names else GenerativeReader(tokenizer, blueprint.frame, architecture == "causal")


def _read_extra(target: Target) -> Extra:
    try:
        extra = msgspec.convert(target.extra, Extra)
    except msgspec.ValidationError as error:
        raise InputError(f'"extra" takes labels and hypothesis for the transformers backend: {error}') from None
    if "{}" not in extra.hypothesis:
        raise InputError(f'The hypothesis needs {{}} where the option goes, as in "{HYPOTHESIS}"')
    return extra
