"""A model in memory: a Python function from a `/v1/systemone` request to its reply."""

import inspect
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevoss.backends.base import Backend, CallError, Sent
from jevoss.backends.threads import TimeLimit, Worker, on_callers_thread
from jevoss.errors import InputError, brief
from jevoss.protocol import Request, malformed, read_usage, strict_json
from jevoss.target import DecideFunction, Target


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
    """A plain function runs on a worker thread, where it cannot stall other calls and can be abandoned.

    One that uses an object bound to the caller's thread, such as an `sqlite3` connection, moves to that thread.
    """

    takes_endpoint = False

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not callable(target.function):
            raise InputError("The function backend needs a Python function as its target.")
        self._function: DecideFunction = target.function
        self._async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        self._worker: Worker | None = None
        self._thread_bound = False
        if not self._async:
            self.concurrency = 1  # A model in memory is seldom safe to share between threads.

    async def send(self, request: Request) -> Sent:
        try:
            reply = self._function(self._body(request)) if self._async else await self._call_plain(request)
            if inspect.isawaitable(reply):
                reply = await reply
        except CallError:
            raise
        except Exception as error:
            raise _raised(error) from error
        wire = b""
        try:
            wire = _as_json(reply)
            _check(wire)
        except Exception as error:
            message = 'the function did not return a reply like {"answers": {ID: ANSWER}}'
            billed = malformed(wire, "", read_usage)
            raise CallError("rejected", message, brief(error, 300), None, billed.usage, billed.model) from error
        return Sent(wire)

    def _body(self, request: Request) -> dict[str, Any]:
        # A copy, since the function may change what it is given, and items are shared between requests.
        body = {"model": self.target.model, **msgspec.to_builtins(request), **self.target.extra}
        return body | {"reasoning": self.target.reasoning} if self.target.reasoning else body

    async def _call_plain(self, request: Request) -> Any:
        if not self._thread_bound:
            self._worker = self._worker or Worker()
            try:
                return await self._worker.call(partial(self._call, request))
            except CallError as error:
                if not _is_about_threads(error.__cause__):
                    raise
        reply = await on_callers_thread(partial(self._call, request, KeyboardInterrupt), self.target.timeout)
        self._thread_bound = True
        return reply

    def _call(self, request: Request, *let_through: type[BaseException]) -> Any:
        try:
            return self._function(self._body(request))
        except BaseException as error:  # A future cannot carry StopIteration, and SystemExit would end the thread.
            if isinstance(error, (CallError, TimeLimit, *let_through)):
                raise
            raise _raised(error) from error

    async def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None


def _as_json(reply: Any) -> bytes:
    if isinstance(reply, bytes | str):
        return strict_json(reply if isinstance(reply, bytes) else reply.encode(errors="replace"))
    try:
        return _encode(reply)
    except UnicodeEncodeError:  # A lone surrogate, perhaps in a field that we do not use.
        return strict_json(json.dumps(msgspec.to_builtins(reply, enc_hook=_plain)).encode())


def _is_about_threads(error: BaseException | None) -> bool:
    """sqlite3, `threading.local`, `signal`, Tk, greenlets and COM share no exception class, but all use this word."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return any("thread" in f"{type(each).__name__} {each}".lower() for each in seen)


def _raised(error: BaseException) -> CallError:
    detail = brief(error, 300).encode(errors="backslashreplace").decode()
    return CallError("rejected", f"the function raised {type(error).__name__}", detail)
