"""Running a user's code so that it can be given up on: on a worker thread, on the caller's thread, or in a task."""

import asyncio
import contextvars
import inspect
import signal
import sys
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from queue import SimpleQueue
from traceback import walk_tb
from typing import Any, TypeVar

CLEAN_UP_SECONDS = 1.0

T = TypeVar("T")
_Jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
_waiting_callers: dict[asyncio.AbstractEventLoop, _Jobs] = {}


class TimeLimit(BaseException):
    """Ends a function that has held the main thread for too long. `except Exception` does not catch it."""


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


async def on_callers_thread(job: Callable[[], T]) -> T:
    """Where that thread runs the event loop, nothing else happens meanwhile."""
    if jobs := _waiting_callers.get(asyncio.get_running_loop()):
        return await _submit(jobs, job)
    await asyncio.sleep(0)  # Lets a cancellation and other tasks in between calls.
    return job()


def run_to_end(task: asyncio.Task[T]) -> T:
    """Run a task's loop until it ends. asyncio would stop at `sys.exit` in any task that a user's function started."""
    while not task.done():
        try:
            task.get_loop().run_until_complete(task)
        except SystemExit as error:
            # From a task, it also reaches whoever awaits that task. From a signal handler, it would be lost.
            if not any(frame.f_code.co_flags & inspect.CO_COROUTINE for frame, _ in walk_tb(error.__traceback__)):
                raise
    return task.result()


def run_in_background(pool: Executor, task: asyncio.Task[T]) -> T:
    """Run a task's loop in `pool`. Until the task ends, this thread makes the calls of `on_callers_thread`."""
    loop = task.get_loop()
    jobs = _waiting_callers[loop] = SimpleQueue()
    try:
        finished = pool.submit(run_to_end, task)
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


async def in_own_task(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. If it ignores a cancellation, it is left behind."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.wait([asyncio.gather(task, return_exceptions=True)], timeout=CLEAN_UP_SECONDS)
        # A loop that closes waits for every task that it knows of.
        asyncio._unregister_task(task)
        raise


@types.coroutine
def without_blocking(work: Awaitable[T], seconds: float) -> Generator[Any, Any, T]:
    """Await `work`, with a `time_limit` on each stretch for which it holds the event loop."""
    steps = work.__await__()
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        try:
            with time_limit(seconds):
                waiting_for = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, (yield waiting_for)
        except BaseException as error:
            resume, value = steps.throw, error


def on_main_thread() -> bool:
    """Only this thread gets signals."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Only a signal can interrupt a function. That takes POSIX, the main thread, and a timer that is not in use."""

    def interrupt(*_: object) -> None:
        raise TimeLimit

    if sys.platform == "win32" or not on_main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
