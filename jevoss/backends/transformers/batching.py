"""Answering the requests that are waiting, in batches."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from time import perf_counter as clock

from msgspec.structs import replace

from jevoss.backends.base import CallError, Sent
from jevoss.backends.transformers.engine import engine
from jevoss.backends.transformers.loading import Blueprint
from jevoss.backends.transformers.memory import is_out_of_memory
from jevoss.backends.transformers.rows import Reader, Row, Task
from jevoss.backends.transformers.scorers.base import Scorer
from jevoss.errors import InputError, JevossError, brief
from jevoss.protocol import NoAnswer, Reply, Request, Usage, write_reply

_NOT_FINITE = NoAnswer("the model's output is not a finite number")


class _Call:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.future: Future[Sent] = Future()
        self.tasks: dict[str, Task] = {}
        self.scores: dict[Row, list[float]] = {}
        self.rows: set[Row] = set()
        """Questions with the same input, as all have for a classifier, share a row."""
        self.seconds = 0.0
        """Its share of the time of the batches that it was in."""

    def end(self, result: Sent | Exception) -> None:
        if not self.future.done() and self.future.set_running_or_notify_cancel():
            self.future.set_exception(result) if isinstance(result, Exception) else self.future.set_result(result)


class Batcher:
    """`timeout` is for the work on one request. Time in the queue, and others' share of a batch, do not count."""

    def __init__(
        self, blueprint: Blueprint, reader: Reader, timeout: float, keep: Callable[[], Collection[str]]
    ) -> None:
        self._blueprint, self._reader, self._timeout, self._keep = blueprint, reader, timeout, keep
        self._waiting: deque[_Call] = deque()
        self._closed = False
        self._loading = 0.0

    async def open(self) -> None:
        """A comparison opens all its models before it asks any, so each is loaded here only to find its faults."""
        self._closed = False
        if self._blueprint.checkpoint not in engine().proven:
            await engine().worker.call(self._load)

    async def ask(self, request: Request) -> Sent:
        call = _Call(request)
        self._waiting.append(call)
        answered = asyncio.wrap_future(call.future)
        # Not at once, so that the requests that start in this turn of the loop join the batch.
        asyncio.get_running_loop().call_soon(engine().worker.call, self._answer_waiting)
        return await answered

    async def close(self) -> None:
        """Waits for the current layer, since Python aborts if it exits while a thread is inside torch."""
        self._closed = True
        await engine().worker.call(lambda: None)

    def _load(self) -> None:
        engine().scorer(self._blueprint, self._keep())

    def _answer_waiting(self) -> None:
        calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if calls and not self._closed:
                self._answer(calls)
        except Exception as error:
            for call in calls:
                call.end(CallError("denied", str(error)) if isinstance(error, JevossError) else error)

    def _answer(self, calls: list[_Call]) -> None:
        started = clock()
        scorer = engine().scorer(self._blueprint, self._keep())
        self._loading = clock() - started
        for call in calls:
            request = call.request
            try:
                for name, question in request.questions.items():
                    call.tasks[name] = self._reader.task(replace(request, questions={name: question}))
            except InputError as error:
                call.end(CallError("rejected", "the request does not fit the model", str(error)))
            call.rows = {row for task in call.tasks.values() for row in task.rows}
        entries = [(call, row) for call in calls for row in call.rows]
        for batch in scorer.batches([row for _, row in entries]):
            self._run(scorer, [entries[at] for at in batch])

    def _run(self, scorer: Scorer, batch: Sequence[tuple[_Call, Row]]) -> None:
        batch = [(call, row) for call, row in batch if not call.future.done()]
        if not batch or self._closed:
            return
        started = clock()
        deadline = started + sum(self._timeout - call.seconds for call in {call for call, _ in batch})

        def check_time() -> None:
            if self._closed or clock() > deadline:
                raise TimeoutError

        scores, failure = None, None
        try:
            scores = engine().score(scorer, [row for _, row in batch], check_time)
        except TimeoutError:
            failure = CallError("timeout", f"no reply within {self._timeout:g} s")
        except Exception as error:  # torch raises many kinds.
            cause = "there was too little memory for this input" if is_out_of_memory(error) else "the model failed"
            failure = CallError("rejected", cause, brief(error, 300)) if len(batch) == 1 else None
        if failure is not None:
            for call, _ in batch:
                call.end(failure)
        elif scores is None:
            # Smaller batches need less memory, and leave a bad row to fail alone.
            self._run(scorer, batch[: len(batch) // 2])
            self._run(scorer, batch[len(batch) // 2 :])
        else:
            for (call, row), values in zip(batch, scores, strict=True):
                call.seconds += (clock() - started) / len(batch)
                call.scores[row] = values
                if len(call.scores) == len(call.rows):
                    call.end(Sent(write_reply(self._reply(call), call.request), loading=self._loading))

    def _reply(self, call: _Call) -> Reply:
        answers = {}
        for name, task in call.tasks.items():
            scores = [call.scores[row] for row in task.rows]
            finite = all(math.isfinite(value) for values in scores for value in values)
            answers[name] = task.read(scores) if finite else _NOT_FINITE
        usage = Usage(input_tokens=sum(len(row.ids) for row in call.rows), output_tokens=0, cost=0.0)
        return Reply(answers, self._blueprint.checkpoint.name, usage, truncated=any(row.cut for row in call.rows))
