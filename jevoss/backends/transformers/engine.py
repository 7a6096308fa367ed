"""Loading checkpoints, never with code that they bring or name, and answering in batches. One thread does both."""

import asyncio
import gc
import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache, partial
from pathlib import Path
from time import perf_counter as clock
from typing import Any

import torch
import transformers
from msgspec import Struct
from msgspec.structs import replace
from transformers.utils import logging

from jevoss.backends.base import CallError, Sent
from jevoss.backends.function import Worker
from jevoss.backends.transformers.checkpoint import Checkpoint
from jevoss.backends.transformers.readers import Reader, Row, Task
from jevoss.backends.transformers.scorers import CausalScorer, ClassifierScorer, Scorer, Seq2SeqScorer
from jevoss.errors import InputError, JevossError, brief
from jevoss.protocol import NoAnswer, Reply, Request, Usage, write_reply
from jevoss.target import Target

# Tokens, for a model that states no limit.
_DEFAULT_LIMIT = 4096
# Of a device's memory, for the weights. It is the total and not what is free, so that each run gets the same precision.
_FLOAT32_SHARE = 0.6
_HALF_SHARE = 0.9
_SCORERS: dict[str, type[Scorer]] = {"causal": CausalScorer, "seq2seq": Seq2SeqScorer, "classifier": ClassifierScorer}
_LOCAL_ONLY = {"trust_remote_code": False, "local_files_only": True}
# A configuration can name a kernel on the hub for each of these, which would be downloaded and run.
_NO_KERNELS = {"attn_implementation": None, "experts_implementation": None}


class Blueprint:
    """All of a checkpoint but its weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self._scorer = checkpoint, _SCORERS[checkpoint.architecture]
        self.device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        name, folder = checkpoint.name, checkpoint.folder
        with _explained(name):
            self.config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL_ONLY, **_NO_KERNELS)
            with torch.device("meta"):  # Takes no memory.
                empty = self._scorer.auto_class.from_config(
                    deepcopy(self.config), trust_remote_code=False, **_NO_KERNELS
                )
            self.dtype = self._best_dtype(empty.num_parameters())
            self.tokenizer = tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL_ONLY)
        # Without its files, transformers makes a tokenizer that knows no words.
        if not any((folder / file).is_file() for file in ("tokenizer.json", *tokenizer.vocab_files_names.values())):
            raise InputError(f'"{name}" has no tokenizer files. Add them with the tokenizer\'s save_pretrained().')
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f'"{name}" has a {type(tokenizer).__name__}. Only fast tokenizers (tokenizer.json) work.')
        if "<decision>" in tokenizer.get_added_vocab():
            raise InputError(
                f'"{name}" answers at <decision> markers, as Deem does, so it needs its own server. '
                "Start jevalt serve, and use --target deem."
            )
        self.positions = _positions(empty)
        """None for a model with relative positions, which have no end."""
        limit = min(self.positions or tokenizer.model_max_length, tokenizer.model_max_length)
        self.limit = int(limit) if limit < 10**8 else _DEFAULT_LIMIT

    def load(self) -> Scorer:
        name = self.checkpoint.name
        with _explained(name):
            model, report = self._scorer.auto_class.from_pretrained(
                self.checkpoint.folder,
                dtype=self.dtype,
                use_safetensors=True,
                weights_only=True,
                use_kernels=False,
                output_loading_info=True,
                **_LOCAL_ONLY,
                **_NO_KERNELS,
            )
            if missing := ", ".join(sorted(report["missing_keys"])):
                raise InputError(f'"{name}" has no weights for {brief(missing)}, so it would answer at random.')
            model.config.use_cache = False
            scorer = self._scorer(model.to(self.device), self.tokenizer)
            if self.device == "cpu" and self.dtype == torch.float32:
                _use_onednn(model)
            with torch.inference_mode():
                scorer.verify()
        return scorer

    def _best_dtype(self, parameters: int) -> Any:
        """float32 if it fits, since half precision is slow on most CPUs, and its answers depend on the batch."""
        total = total_memory(self.device)
        if 4 * parameters <= _FLOAT32_SHARE * total:
            return torch.float32
        if 2 * parameters <= _HALF_SHARE * total:
            return torch.float16 if self.config.dtype == torch.float16 else torch.bfloat16
        raise InputError(
            f'There is too little memory for "{self.checkpoint.name}". Its weights take {2 * parameters / 1e9:,.1f} GB '
            f"in half precision, and the device ({self.device}) has {total / 1e9:,.1f} GB. Use a smaller model, or "
            "put a quantised one behind a server."
        )


read_blueprint = lru_cache(maxsize=16)(Blueprint)


def total_memory(device: str) -> float:
    """In bytes. Infinite where the system does not say."""
    if device == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    if device == "mps":
        return float(torch.mps.recommended_max_memory())
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return min(limits)


def _use_onednn(model: Any) -> None:
    """torch gives float32 products to MKL, which on AMD's processors with AVX-512 has half the speed of oneDNN."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                vars(layer)["forward"] = partial(_linear, layer.weight, layer.bias)


def _linear(weight: Any, bias: Any, rows: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def _positions(model: Any) -> int | None:
    config = model.config.get_text_config()
    count = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    if not count or count < 0:
        return None
    # RoBERTa counts positions from after its padding index.
    tables = (module for name, module in model.named_modules() if name.endswith(".position_embeddings"))
    padding = getattr(next(tables, None), "padding_idx", None)
    return int(count if padding is None else count - padding - 1)


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' warnings and progress bars. The caller's settings come back afterwards."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, keywords: bar(*args, **keywords | {"disable": True}))
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torch|transformers|huggingface_hub|jevoss.backends.transformers")
            yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except JevossError:
        raise
    except Exception as error:  # The errors of transformers, torch and safetensors share no narrower base.
        if "trust_remote_code" in str(error):
            raise InputError(
                f'"{name}" needs code that comes with it, which jevoss never runs. If you trust that code, call the '
                "model from a Python function, and make that function the target."
            ) from None
        raise InputError(f'"{name}" could not be loaded: {brief(error, 300)}') from error


class _Engine(Struct):
    """The models that this process holds in memory."""

    worker: Worker
    loaded: dict[Checkpoint, Scorer] = {}
    proven: set[Checkpoint] = set()
    """Those that have been loaded without an error."""
    open: set["Batcher"] = set()
    must_stop: Callable[[], bool] = lambda: False
    """For the batch that is running."""

    def scorer(self, blueprint: Blueprint) -> Scorer:
        """A model stays loaded until another one is, unless they take turns as a model and its fallback do."""
        checkpoint = blueprint.checkpoint
        if checkpoint not in self.loaded:
            chains = [batcher.chain for batcher in list(self.open) if checkpoint.name in batcher.chain]
            partners = set[str]().union(*chains) - {checkpoint.name}
            if self.loaded:
                self.loaded = {each: scorer for each, scorer in self.loaded.items() if each.name in partners}
                gc.collect()
            scorer = self.loaded[checkpoint] = blueprint.load()
            self.proven.add(checkpoint)
            for layers in scorer.model.modules():
                if isinstance(layers, torch.nn.ModuleList):
                    for layer in layers:
                        layer.register_forward_pre_hook(self._between_layers)
        return self.loaded[checkpoint]

    def _between_layers(self, *_: object) -> None:
        """Raising between layers is the only way to stop a thread's work."""
        if self.must_stop():
            raise TimeoutError


engine = _Engine(Worker())


class _Call(Struct, eq=False):
    request: Request
    future: Future[Sent | Exception]
    tasks: dict[str, Task] = {}
    rows: set[Row] = set()
    """Questions with the same input, as all have for a classifier, share a row."""
    scores: dict[Row, list[float]] = {}
    seconds: float = 0.0
    """Its share of the time of the batches that it was in."""

    def end(self, result: Sent | Exception) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or has failed already.
            self.future.set_result(result)

    def reply(self, model: str) -> bytes:
        answers = {}
        for name, task in self.tasks.items():
            scores = [self.scores[row] for row in task.rows]
            finite = all(math.isfinite(value) for values in scores for value in values)
            answers[name] = task.read(scores) if finite else NoAnswer("the model's output is not a finite number")
        usage = Usage(sum(len(row.ids) for row in self.rows), output_tokens=0)
        return write_reply(Reply(answers, model, usage, truncated=any(row.cut for row in self.rows)), self.request)


class Batcher:
    """The time-out is for the work on one request. Time in the queue, or for other requests, does not count."""

    def __init__(self, target: Target, blueprint: Blueprint, reader: Reader) -> None:
        self._target, self._blueprint, self._reader = target, blueprint, reader
        self.chain = {link.model for link in target.chain()}
        self._waiting: deque[_Call] = deque()

    async def open(self) -> None:
        """A comparison opens all its models before it asks any, so each is loaded here only to find its faults."""
        engine.open.add(self)
        if self._blueprint.checkpoint not in engine.proven:
            await engine.worker.call(lambda: engine.scorer(self._blueprint))

    async def ask(self, request: Request) -> Sent:
        call = _Call(request, Future())
        self._waiting.append(call)
        # Not at once, so that the requests that start in this turn of the loop join the batch.
        asyncio.get_running_loop().call_soon(engine.worker.call, self._answer_waiting)
        result = await asyncio.wrap_future(call.future)
        if isinstance(result, Exception):
            raise result
        return result

    async def close(self) -> None:
        """Waits for the current layer, since Python aborts if it exits while a thread is inside torch."""
        if self in engine.open:
            engine.open.remove(self)
            await engine.worker.call(lambda: None)

    def _answer_waiting(self) -> None:
        calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if calls and self in engine.open:
                self._answer(calls)
        except Exception as error:
            for call in calls:
                call.end(CallError("denied", str(error)) if isinstance(error, JevossError) else error)

    def _answer(self, calls: list[_Call]) -> None:
        started = clock()
        scorer = engine.scorer(self._blueprint)
        self._loading = clock() - started
        for call in calls:
            try:
                for name, question in call.request.questions.items():
                    call.tasks[name] = self._reader(replace(call.request, questions={name: question}))
            except InputError as error:
                call.end(CallError("rejected", "the request does not fit the model", str(error)))
            call.rows = {row for task in call.tasks.values() for row in task.rows}
        entries = [(call, row) for call in calls for row in call.rows]
        for batch in scorer.batches([row for _, row in entries]):
            self._run(scorer, [entries[at] for at in batch])

    def _run(self, scorer: Scorer, batch: list[tuple[_Call, Row]]) -> None:
        batch = [(call, row) for call, row in batch if not call.future.done()]
        if not batch or self not in engine.open:
            return
        calls, started, timeout = {call for call, _ in batch}, clock(), self._target.timeout
        deadline = started + sum(timeout - call.seconds for call in calls)
        engine.must_stop = lambda: clock() > deadline or self not in engine.open
        try:
            with quiet(), torch.inference_mode():
                scores = scorer.score([row for _, row in batch])
        except TimeoutError:
            for call in calls:
                call.end(CallError("timeout", f"no reply within {timeout:g} s"))
        except Exception as error:  # torch raises many kinds.
            if len(batch) == 1:
                calls.pop().end(CallError("rejected", "the model failed", brief(error, 300)))
        else:
            for (call, row), values in zip(batch, scores, strict=True):
                call.seconds += (clock() - started) / len(batch)
                call.scores[row] = values
                if len(call.scores) == len(call.rows):
                    call.end(Sent(call.reply(self._target.model), loading=self._loading))
            return
        # Smaller batches need less memory, and leave a bad row to fail alone. The error has let go of its tensors now.
        self._run(scorer, batch[: len(batch) // 2])
        self._run(scorer, batch[len(batch) // 2 :])
