"""The routes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from jevoss.backends.calls import Failure, Outcome, Slot
from jevoss.backends.modes import calls_for
from jevoss.backends.prices import check_priced
from jevoss.errors import InputError
from jevoss.logs.recording import Recording
from jevoss.policy.deciding import Policy, policy_for
from jevoss.policy.reading import PolicySource
from jevoss.protocol import Request
from jevoss.scheduler.budget import Budget, OverBudgetError
from jevoss.scheduler.client import Client
from jevoss.serve.access import Access
from jevoss.serve.body import Asked, Uploads, read_body
from jevoss.serve.notices import Notices
from jevoss.serve.recorder import Recorder
from jevoss.serve.refusals import InvalidError, RefusalError, from_failure, json_response, overloaded
from jevoss.serve.replies import model_list, reply_for
from jevoss.settings import FilePath
from jevoss.target import Target

# Modes multiply a request, so one small body could otherwise run up a large bill.
MAX_CALLS = 4096
MAX_PENDING = 512
ID_HEADER = "X-Jevoss-Id"
"""In each reply that is recorded: its id in the run, by which a label can be added later."""

_HUNG_UP = Outcome(failure=Failure("timeout", "a caller that hung up"))
_ROUTES = "this server has POST /v1/systemone, GET /v1/models and GET /health"
_log = logging.getLogger("jevoss.serve")
# aiohttp logs malformed HTTP with a traceback that quotes the offending line, which may hold a key.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


def create_app(
    target: Target,
    *,
    key: str | None = None,
    budget: float | None = None,
    policy: PolicySource | None = None,
    run: FilePath | None = None,
    warn: Callable[[str], None] | None = None,
) -> web.Application:
    """The application. Starting it reaches the target, or raises `RunError`.

    `budget` is the most dollars to spend while it runs. `run` is a folder to record the calls in.
    `warn` hears, once each, of things such as a calibration that was fitted on another model.
    """
    if budget is not None:
        check_priced(target)
    loaded, warn = policy_for(policy, target), warn or _log.warning
    recorder = None if run is None else Recorder(Recording(Path(run), target, loaded), warn)
    service = _Service(target, Access(key), Notices(target, warn, loaded), budget, loaded, recorder)
    app = web.Application(
        middlewares=[service.guard],
        # Bodies are unpacked only once the caller is let in, and only as far as the limit.
        handler_args={"auto_decompress": False, "logger": _log},
    )
    app.cleanup_ctx.append(service.connected)
    app.cleanup_ctx.append(service.recording)
    app.router.add_post("/v1/systemone", service.decide)
    app.router.add_get("/v1/models", service.models)
    app.router.add_get("/health", service.health)
    return app


class _Service:
    def __init__(
        self,
        target: Target,
        access: Access,
        notices: Notices,
        budget: float | None,
        policy: Policy | None,
        recorder: Recorder | None,
    ) -> None:
        self._recorder = recorder
        self._target = target
        self._policy = policy
        self._access = access
        self._notices = notices
        self._client = Client(target, online=True)
        self._budget = None if budget is None else Budget(budget, explicit=True)
        self._uploads = Uploads()
        self._pending = 0

    async def connected(self, _: web.Application) -> AsyncIterator[None]:
        # Each caller holds a connection too.
        async with self._client.connected(self._budget, shared_by=2):
            yield

    async def recording(self, _: web.Application) -> AsyncIterator[None]:
        if self._recorder:
            self._recorder.start()
        yield
        if self._recorder:
            await asyncio.to_thread(self._recorder.close)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._access.check_source(request)
            if request.path != "/health":
                self._access.check_key(request)
            return await handler(request)
        except RefusalError as refusal:
            return refusal.response()
        except web.HTTPNotFound:
            return RefusalError(404, _ROUTES, "not_found_error").response()
        except web.HTTPMethodNotAllowed as error:
            return RefusalError(405, _ROUTES, headers={"Allow": error.headers["Allow"]}).response()
        except Exception:
            _log.exception("A request failed inside jevoss")
            return RefusalError(500, "the request failed inside jevoss; see the server's log", "api_error").response()

    async def decide(self, http: web.Request) -> web.Response:
        # An upload counts only once it has arrived, so that stalled ones cannot keep other callers out.
        asked = await read_body(http, self._uploads)
        if self._pending >= MAX_PENDING:
            raise overloaded(f"{MAX_PENDING} requests are already in progress")
        self._pending += 1
        try:
            return await self._decide(asked)
        finally:
            self._pending -= 1

    async def _decide(self, asked: Asked) -> web.Response:
        sent = self._policy.reworded(asked.request) if self._policy else asked.request
        self._check(sent)
        try:
            outcome = await self._client.ask(sent, Slot(0))
        except OverBudgetError as error:
            self._notices.say([f"Requests that could pass the budget of ${error.cap:g} are being refused."])
            raise RefusalError(
                402, "this request could cost more than is left of the budget", "billing_error"
            ) from None
        except asyncio.CancelledError:
            self._record(sent, _HUNG_UP)
            raise
        recorded = self._record(sent, outcome)
        self._notices.observe(asked.request, outcome)
        self._notices.say(self._client.notes)
        if outcome.failure is not None:
            raise from_failure(outcome.failure)
        assert outcome.reply is not None
        reply, acted = self._policy.apply_for(asked.request, outcome.reply) if self._policy else (outcome.reply, None)
        return json_response(reply_for(self._target, asked, reply, outcome.usage, acted), headers=recorded)

    def _record(self, request: Request, outcome: Outcome) -> dict[str, str] | None:
        """The header that names the call in the run."""
        name = self._recorder and self._recorder.add(request, outcome)
        return {ID_HEADER: name} if name else None

    def _check(self, request: Request) -> None:
        try:
            self._client.check(request)
        except InputError as error:
            raise InvalidError(str(error)) from None
        calls = sum(calls_for(link, request) for link in self._target.chain())
        if calls > MAX_CALLS:
            message = f"this request could take {calls:,} calls to the model; the limit is {MAX_CALLS:,}"
            raise InvalidError(message, "questions")

    async def models(self, _: web.Request) -> web.Response:
        return json_response(model_list(self._target, self._client.models, self._policy))

    async def health(self, _: web.Request) -> web.Response:
        return json_response({"status": "ok"})
