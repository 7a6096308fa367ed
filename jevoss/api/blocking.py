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
    """Run `work` to its end. Ctrl-C cancels it, waits for it to tidy up, and raises `KeyboardInterrupt`."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_thread(work)
    runner = asyncio.Runner(loop_factory=new_event_loop)
    task = runner.get_loop().create_task(work)
    with _cancelled_by_ctrl_c(task), runner:
        return runner.get_loop().run_until_complete(task)


@contextmanager
def _cancelled_by_ctrl_c(task: asyncio.Task[Any]) -> Iterator[None]:
    """As in `asyncio.run`, but a quick second Ctrl-C is dropped: raised inside the loop, it prints tracebacks."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed: float | None = None

    def on_ctrl_c(*_: object) -> None:
        nonlocal pressed
        if pressed is None:
            pressed = time.monotonic()
            if task.cancel():
                task.get_loop().call_soon_threadsafe(lambda: None)  # Wakes a loop that is waiting for the network.
        elif time.monotonic() > pressed + _TIDY_SECONDS:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        yield
    except asyncio.CancelledError:
        if pressed is None:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed is not None:
        raise KeyboardInterrupt


def _in_thread(work: Coroutine[Any, Any, T]) -> T:
    from jevoss.backends.threads import run_in_background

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
    """The twin of a function whose name ends in `_async`."""

    @wraps(function)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = function.__name__.removesuffix("_async")
    return twin
