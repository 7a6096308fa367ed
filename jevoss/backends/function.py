"""A model in memory: a Python function from a `/v1/systemone` request to its reply."""

import asyncio
import inspect
from collections.abc import Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevoss.backends.base import Backend, CallError, Sent
from jevoss.errors import InputError, brief
from jevoss.protocol import Request, malformed
from jevoss.target import DecideFunction, Target

_Jobs = SimpleQueue[tuple[Future[Any], dict[str, Any]] | None]


class _Shape(Struct):
    answers: dict[str, Raw]


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic, and so the vendors' SDKs
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy, PyTorch and pandas
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON cannot carry a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
_check = msgspec.json.Decoder(_Shape).decode


class Function(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not callable(target.function):
            raise InputError("The function backend needs a Python function as its target.")
        self._function: DecideFunction = target.function
        self._async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        self._jobs: _Jobs | None = None
        if not self._async:
            self.concurrency = 1  # A model in memory is seldom safe to share between threads.

    async def send(self, request: Request) -> Sent:
        target = self.target
        # A copy, since the function may change what it is given, and items are shared between requests.
        body = {"model": target.model, **msgspec.to_builtins(request), **target.extra}
        if target.reasoning:
            body["reasoning"] = target.reasoning
        try:
            reply = self._function(body) if self._async else await self._in_thread(body)
            if inspect.isawaitable(reply):
                reply = await reply
        except CallError:
            raise
        except Exception as error:
            raise _raised(error) from error
        wire = b""
        try:
            wire = reply if isinstance(reply, bytes) else reply.encode() if isinstance(reply, str) else _encode(reply)
            _check(wire)
        except Exception as error:
            message = 'the function did not return a reply like {"answers": {ID: ANSWER}}'
            billed = malformed(wire, "")
            raise CallError("rejected", message, brief(error, 300), None, billed.usage, billed.model) from error
        return Sent(wire)

    def _in_thread(self, body: dict[str, Any]) -> asyncio.Future[Any]:
        if self._jobs is None:
            self._jobs = SimpleQueue()
            # Not an executor, whose threads are waited for at exit: a function that hangs would hang the program.
            Thread(target=_work, args=(self._function, self._jobs), name="jevoss-function", daemon=True).start()
        future: Future[Any] = Future()
        self._jobs.put((future, body))
        return asyncio.wrap_future(future)

    async def close(self) -> None:
        if self._jobs is not None:
            self._jobs.put(None)
            self._jobs = None


def _work(function: DecideFunction, jobs: _Jobs) -> None:
    for future, body in iter(jobs.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(body))
            except BaseException as error:  # A future cannot carry StopIteration, and SystemExit would end the thread.
                future.set_exception(error if isinstance(error, CallError) else _raised(error))


def _raised(error: BaseException) -> CallError:
    detail = brief(error, 300).encode(errors="backslashreplace").decode()
    return CallError("rejected", f"the function raised {type(error).__name__}", detail)
