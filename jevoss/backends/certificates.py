"""Reading the system's trusted certificates only when a secure connection needs them."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_unread: list[ssl.SSLContext] = []


@contextmanager
def read_when_needed() -> Iterator[None]:
    """TLS contexts that this thread makes inside read the certificates at their first use. Until then they trust none.

    aiohttp makes two as it is imported, which is half of the time that its import takes.
    """
    thread, before = threading.current_thread(), ssl.SSLContext.set_default_verify_paths

    def put_off(context: ssl.SSLContext) -> None:
        if threading.current_thread() is not thread:
            before(context)
        elif context.verify_mode != ssl.CERT_NONE:
            _unread.append(context)

            def wrap_bio(*args: Any, **kwargs: Any) -> ssl.SSLObject:
                read_now()
                return ssl.SSLContext.wrap_bio(context, *args, **kwargs)

            context.wrap_bio = wrap_bio  # type: ignore[method-assign]

    ssl.SSLContext.set_default_verify_paths = put_off  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        ssl.SSLContext.set_default_verify_paths = before  # type: ignore[method-assign]


def read_now() -> None:
    for context in _unread.copy():
        context.set_default_verify_paths()
    _unread.clear()
