"""Calling a user's plain function from the event loop: on a worker thread, or on the thread that called jevoss."""

import asyncio
import contextvars
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from jevoss.backends.base import CallError

T = TypeVar("T")
_Jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
_waiting_callers: dict[asyncio.AbstractEventLoop, _Jobs] = {}


class TimeLimit(BaseException):
    """Ends a function that has held the caller's thread for too long. `except Exception` does not catch it."""


class Worker:
    """Not an executor, whose threads are waited for at exit: a function that hangs would hang the program."""

    def __init__(self) -> None:
        self._jobs: _Jobs = SimpleQueue()
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(_work, self._jobs), name="jevoss-function", daemon=True).start()

    def call(self, job: Callable[[], T]) -> asyncio.Future[T]:
        return _submit(self._jobs, job)

    def close(self) -> None:
        self._jobs.put(None)


async def on_callers_thread(job: Callable[[], T], seconds: float) -> T:
    """Where that thread runs the event loop, nothing else happens meanwhile."""

    def limited() -> T:
        try:
            with _time_limit(seconds):
                return job()
        except TimeLimit:
            raise CallError("timeout", f"no reply within {seconds:g} s") from None

    if jobs := _waiting_callers.get(asyncio.get_running_loop()):
        return await _submit(jobs, limited)
    await asyncio.sleep(0)  # Lets a cancellation and other tasks in between calls.
    return limited()


def run_in_background(pool: Executor, task: asyncio.Task[T]) -> T:
    """Run a task's loop in `pool`. Until the task ends, this thread makes the calls of `on_callers_thread`."""
    loop = task.get_loop()
    jobs = _waiting_callers[loop] = SimpleQueue()
    try:
        finished = pool.submit(loop.run_until_complete, task)
        finished.add_done_callback(lambda _: jobs.put(None))
        _work(jobs)
        return finished.result()
    finally:
        del _waiting_callers[loop]


def _submit(jobs: _Jobs, job: Callable[[], T]) -> asyncio.Future[T]:
    future: Future[T] = Future()
    jobs.put((future, job))
    return asyncio.wrap_future(future)


def _work(jobs: _Jobs) -> None:
    for future, job in iter(jobs.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Only a signal can interrupt a function. That takes POSIX, the main thread, and a timer that is not in use."""

    def interrupt(*_: object) -> None:
        raise TimeLimit

    main = threading.current_thread() is threading.main_thread()
    if sys.platform == "win32" or not main or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
