"""Answering the requests that are waiting, in batches, on the one thread that loads and runs every model."""

import asyncio
import gc
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from time import perf_counter as clock

import torch
from msgspec import Struct
from msgspec.structs import replace

from jevoss.backends.base import CallError, Sent
from jevoss.backends.threads import Worker
from jevoss.backends.transformers.checkpoint import Checkpoint
from jevoss.backends.transformers.loading import Blueprint, quiet
from jevoss.backends.transformers.readers import Reader, Task
from jevoss.backends.transformers.scorers import Scorer
from jevoss.backends.transformers.tokenizing import Row
from jevoss.errors import InputError, JevossError, brief
from jevoss.protocol import NoAnswer, Reply, Request, Usage, write_reply
from jevoss.target import Target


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
