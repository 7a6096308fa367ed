"""A model in memory: a Python function from a `/v1/systemone` request to its reply."""

import inspect
import json
import math
import time
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from jevoss.backends.base import Backend, CallError, Sent
from jevoss.backends.threads import (
    TimeLimit,
    Worker,
    in_own_task,
    on_callers_thread,
    on_main_thread,
    time_limit,
    without_blocking,
)
from jevoss.errors import brief
from jevoss.protocol import Request, read_reply
from jevoss.target import DecideFunction, Target

_NO_REPLY = 'the function did not return a reply like {"answers": {ID: ANSWER}}'
_HANGING = "a call of the function has not returned, and it takes one at a time; give it a time-out, or raise --timeout"


class Function(Backend):
    """A plain function runs on a worker thread, where it cannot stall other calls and can be abandoned.

    One that uses an object bound to the caller's thread, such as an `sqlite3` connection, moves to that thread.
    """

    takes_endpoint = False

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._function: DecideFunction = target.function
        self._async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        self._worker: Worker | None = None
        self._thread_bound = False
        self._deadline = math.inf
        """When the call that holds a thread is past its time-out."""
        if not self._async:
            self.concurrency = 1  # A model in memory is seldom safe to share between threads.

    def is_hanging(self) -> bool:
        return time.monotonic() > self._deadline

    async def send(self, request: Request) -> Sent:
        reply = self._call(request) if self._async else await self._call_on_thread(request)
        if inspect.isawaitable(reply):
            reply = await in_own_task(self._finish(reply))
        try:
            body = _as_json(reply)
            read_reply(body, Request("", {}))
        except Exception as error:
            raise CallError("rejected", _NO_REPLY, brief(error, 300), usage=getattr(error, "usage", None)) from error
        return Sent(body)

    async def _call_on_thread(self, request: Request) -> Any:
        call = partial(self._call, request)
        if not self._thread_bound:
            # A late call gets a second time-out to end in. After that, no model would see this request.
            if time.monotonic() > self._deadline + self.target.timeout:
                raise CallError("unreachable", _HANGING)
            self._worker = self._worker or Worker()
            try:
                return await self._worker.call(call)
            except CallError as error:
                if not _is_about_threads(error.__cause__):
                    raise
        reply = await on_callers_thread(call)
        self._thread_bound = True
        return reply

    def _call(self, request: Request) -> Any:
        # A copy, since the function may change what it is given, and items are shared between requests.
        body = {"model": self.target.model, **msgspec.to_builtins(request), **self.target.extra}
        if self.target.reasoning:
            body["reasoning"] = self.target.reasoning
        self._deadline = time.monotonic() + self.target.timeout
        try:
            with self._failing_only_the_call(), time_limit(self.target.timeout):
                return self._function(body)
        finally:
            self._deadline = math.inf

    async def _finish(self, reply: Awaitable[Any]) -> Any:
        with self._failing_only_the_call():
            return await without_blocking(reply, self.target.timeout)

    @contextmanager
    def _failing_only_the_call(self) -> Iterator[None]:
        """Whatever the function raises, even `SystemExit` or `CancelledError`, becomes a `CallError`."""
        try:
            yield
        except TimeLimit:
            raise CallError("timeout", f"no reply within {self.target.timeout:g} s") from None
        except BaseException as error:
            is_ctrl_c = isinstance(error, KeyboardInterrupt) and on_main_thread()
            if is_ctrl_c or isinstance(error, CallError):
                raise
            detail = brief(error, 300).encode(errors="backslashreplace").decode()
            raise CallError("rejected", f"the function raised {type(error).__name__}", detail) from error

    async def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic, and so the vendors' SDKs
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy, PyTorch and pandas
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON cannot carry a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def _as_json(reply: Any) -> bytes:
    if isinstance(reply, str):
        return reply.encode(errors="replace")
    try:
        return reply if isinstance(reply, bytes) else _encode(reply)
    except UnicodeEncodeError:  # A lone surrogate, perhaps in a field that we do not use.
        return json.dumps(msgspec.to_builtins(reply, enc_hook=_plain)).encode()


def _is_about_threads(error: BaseException | None) -> bool:
    """sqlite3, `threading.local`, `signal`, Tk, greenlets and COM share no exception class, but all use this word."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return any("thread" in f"{type(each).__name__} {each}".lower() for each in seen)
