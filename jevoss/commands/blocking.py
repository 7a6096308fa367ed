"""Plain functions over async ones, which also work where an event loop is already running, as in Jupyter."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

P = ParamSpec("P")
T = TypeVar("T")
_TIDY_SECONDS = 1.0


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end. Ctrl-C cancels it, waits for its clean-up, and raises `KeyboardInterrupt`."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_thread(work)
    from jevoss.backends.function import run_to_end

    runner = asyncio.Runner(loop_factory=new_event_loop)
    task = runner.get_loop().create_task(work)
    with _cancelled_by_ctrl_c(task), runner:
        return run_to_end(task)


@contextmanager
def _cancelled_by_ctrl_c(task: asyncio.Task[Any]) -> Iterator[None]:
    """As in `asyncio.run`, but a quick second Ctrl-C is dropped: raised inside the loop, it prints tracebacks.

    This covers every signal that the process treats as Ctrl-C.
    """
    main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in signal.Signals if main and signal.getsignal(n) is signal.default_int_handler]
    pressed: float | None = None

    def on_ctrl_c(*_: object) -> None:
        nonlocal pressed
        if pressed is None:
            pressed = time.monotonic()
            if task.cancel():
                task.get_loop().call_soon_threadsafe(lambda: None)  # Wakes a loop that is waiting for the network.
        elif time.monotonic() > pressed + _TIDY_SECONDS:
            raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, on_ctrl_c)
    try:
        yield
    except asyncio.CancelledError:
        if pressed is None:
            raise
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    if pressed is not None:
        raise KeyboardInterrupt


def _in_thread(work: Coroutine[Any, Any, T]) -> T:
    from jevoss.backends.function import run_in_background

    loop = new_event_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                return run_in_background(pool, task)
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The plain version of a function whose name ends in `_async`."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(function(*args, **kwargs))

    wrapper.__name__ = wrapper.__qualname__ = function.__name__.removesuffix("_async")
    return wrapper
