"""Listening: the address, its safety, and starting and stopping."""

import asyncio
import errno
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from jevoss.errors import InputError, brief
from jevoss.policy.reading import PolicySource
from jevoss.serve.app import create_app
from jevoss.settings import FilePath
from jevoss.target import Target, is_loopback
from jevoss.urls import origin

DEFAULT_HOST = "127.0.0.1"
# Not 8000, where the model behind the server usually is.
DEFAULT_PORT = 8080
SHUTDOWN_SECONDS = 5.0

_EVERY_ADDRESS = ("0.0.0.0", "::")
_LOCALHOST = {"localhost", "127.0.0.1", "::1"}


def serve(
    target: Target,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    key: str | None = None,
    budget: float | None = None,
    policy: PolicySource | None = None,
    run: FilePath | None = None,
    ready: Callable[[str], None] | None = None,
    warn: Callable[[str], None] | None = None,
) -> None:
    """Serve `target` until interrupted or terminated. `ready` gets the URL; port 0 picks a free port."""

    async def main() -> None:
        stop = asyncio.Event()
        async with running(
            target, host=host, port=port, key=key, budget=budget, policy=policy, run=run, warn=warn
        ) as url:
            # Not on Windows, nor outside the main thread.
            with suppress(NotImplementedError, RuntimeError):
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            if ready is not None:
                ready(url)
            await stop.wait()

    asyncio.run(main())


@asynccontextmanager
async def running(
    target: Target,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    key: str | None = None,
    budget: float | None = None,
    policy: PolicySource | None = None,
    run: FilePath | None = None,
    warn: Callable[[str], None] | None = None,
) -> AsyncIterator[str]:
    """`serve` inside an event loop of the caller's. Yields the server's URL."""
    host = host.strip("[] ").lower()
    if not host or not 0 <= port <= 65535:
        raise InputError("The server needs a host, such as 127.0.0.1, and a port from 0 to 65535.")
    if key is None and not _is_local(host):
        raise InputError(
            f"Other machines could reach {brief(host)} and use the model at your expense. "
            f"Set a key with JEVOSS_SERVE_KEY or --serve-key, or serve on {DEFAULT_HOST}."
        )
    _refuse_itself(target, host, port)
    app = create_app(target, key=key, budget=budget, policy=policy, run=run, warn=warn)
    # A caller that hangs up stops the calls that were still to be made for it.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_SECONDS)
    # Bound first, so that a port in use is found before a model is downloaded.
    with _listen(host, port) as listener:
        try:
            await runner.setup()
            await web.SockSite(runner, listener, backlog=1024).start()
            yield _url(host, listener.getsockname()[1])
        finally:
            await runner.cleanup()


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_local(host: str) -> bool:
    try:
        return is_loopback(_url(host, 0)) and not set(host) & set("/@?#")
    except ValueError:
        return False


def _refuse_itself(target: Target, host: str, port: int) -> None:
    for link in target.chain():
        _, its_host, its_port = origin(link.endpoint)
        everywhere = host in _EVERY_ADDRESS and is_loopback(link.endpoint)
        if its_port == port and (its_host == host or {its_host, host} <= _LOCALHOST or everywhere):
            raise InputError(
                f"The model's address, {_url(its_host or host, port)}, is this server's own, so it would ask itself. "
                "Choose another --port, or name the model with --endpoint or --target."
            )


def _listen(host: str, port: int) -> socket.socket:
    try:
        # "localhost" is not looked up, since a resolver could give it any address.
        address = DEFAULT_HOST if host == "localhost" else host
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(f"Port {port} on {brief(host)} is in use. Choose another with --port.") from None
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot listen on {brief(host)}, port {port}: {brief(cause, 200)}") from None
