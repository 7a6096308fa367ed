"""A real HTTP server on loopback, in a thread."""

import asyncio
import inspect
import threading
from contextlib import contextmanager

from aiohttp import web


@contextmanager
def serving(decide, models=None):
    """Yield the base URL of a `/v1/systemone` server.

    `decide` takes the request body, may be async, and returns a reply or a whole `web.Response`.
    `models` returns the body of `GET /v1/models`.
    """

    async def systemone(request):
        reply = decide(await request.json())
        reply = await reply if inspect.isawaitable(reply) else reply
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)

    async def listing(_):
        return web.json_response(models())

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/systemone", systemone)
    if models:
        app.router.add_get("/v1/models", listing)
    with running(app) as url:
        yield url


@contextmanager
def running(app):
    """Yield the base URL of any aiohttp application."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
