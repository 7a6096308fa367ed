"""The `claude` program, for people who have a Claude login and no API key. One process a call."""

import asyncio
import os
import re
import shutil
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevoss.backends.base import CallError, CallShape, Sent
from jevoss.backends.chat import prompt
from jevoss.backends.chat.anthropic import Claude, effort, stopped
from jevoss.backends.http import classify
from jevoss.errors import InputError, brief
from jevoss.protocol import Request, malformed, read_usage, strict_json
from jevoss.target import Target
from jevoss.vendors import VENDORS, variable

# `--bare` would do most of this, but it also drops the stored login.
_FLAGS = (
    *("-p", "--output-format", "json"),
    *("--tools", ""),
    *("--setting-sources", ""),
    *("--strict-mcp-config", "--safe-mode", "--no-session-persistence"),
)
_ENVIRONMENT = {
    # Otherwise `@path` in a state is replaced with that file's content, even with no tools.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",  # Retries are the scheduler's.
}
_LOGGED_OUT = re.compile(r"/login|not logged in|invalid api key|credit balance", re.I)
_USED_UP = re.compile(r"usage limit|hit your .{0,20}limit", re.I)
_GAVE_UP = ("error_max_turns", "error_max_structured_output_retries")


class _Spent(Struct, rename={"cost": "costUSD"}):
    cost: float = 0


class _Result(Struct, rename={"models": "modelUsage"}):
    type: Literal["result"]
    subtype: str
    is_error: bool = False
    result: str | None = None
    structured_output: Any = None
    stop_reason: str | None = None
    api_error_status: Any = None
    total_cost_usd: float | None = None
    usage: Any = None
    models: dict[str, _Spent] = {}


class ClaudeCli(Claude):
    """It has no `output_limit`: one run of the program may be several model calls."""

    takes_endpoint = False
    hosted = True
    call_shape = CallShape(0.5, 3000, 300, copies=4)  # The program adds a tool definition and a second turn.
    concurrency = 4  # Each call is a process of some hundreds of megabytes.

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not re.fullmatch(r"\w[\w.:/@\[\]-]{0,300}", target.model):
            raise InputError(f'"{brief(target.model)}" is not the name of a model.')
        self._cleanup = ExitStack()
        self._environment = {**os.environ, **_ENVIRONMENT}
        if not self.may_think(target):
            # Older versions obey the first variable, and 2.1.358 only the second.
            self._environment["MAX_THINKING_TOKENS"] = "0"
            self._environment["CLAUDE_CODE_EXTRA_BODY"] = '{"thinking":{"type":"disabled"}}'
        self._keys = [key for vendor in VENDORS if len(key := variable(vendor.key_env) or "") >= 12]

    async def open(self) -> None:
        program = shutil.which("claude")
        # Windows looks in the working directory first, and that may be someone else's clone.
        if program is None or not Path(program).is_absolute():
            raise InputError("The claude program is not on PATH. Install Claude Code, or use --backend anthropic.")
        if program.lower().endswith((".cmd", ".bat")):
            raise InputError(
                "The claude on PATH is a batch file, which would pass option names through a shell. "
                "Install Claude Code's native program, or use --backend anthropic."
            )
        self._program = program
        # An empty folder has no hooks, settings or CLAUDE.md. All calls share it, as its name enters the prompt.
        self._folder = self._cleanup.enter_context(TemporaryDirectory(prefix="jevoss-", ignore_cleanup_errors=True))

    async def close(self) -> None:
        self._cleanup.close()

    async def send(self, request: Request) -> Sent:
        arguments = [
            *_FLAGS,
            *("--system-prompt", prompt.system(request)),
            *("--model", self.target.model),
            *("--effort", effort(self.target)),
            *("--json-schema", msgspec.json.encode(prompt.schema(request)).decode()),
        ]
        status, raw, complaint = await self._run(arguments, prompt.build(request).text().encode())
        raw = strict_json(raw)
        for key in self._keys:
            raw, complaint = (text.replace(key.encode(), b"[hidden]") for text in (raw, complaint))
        try:
            result = msgspec.json.decode(raw, type=_Result)
        except (ValueError, RecursionError):
            error = _failure(f"claude gave no result (exit status {status})", complaint or raw)
            error.usage = malformed(raw, "").usage
            raise error from None
        # The program can call a small model on the side.
        model = max(result.models, key=lambda name: result.models[name].cost, default=self.target.model)
        usage = replace(read_usage({"usage": result.usage}), cost=result.total_cost_usd)
        try:
            return Sent(prompt.reply(request, _answer(result, request), model, usage), raw)
        except CallError as error:
            error.usage, error.model = usage, model
            raise

    async def _run(self, arguments: list[str], text: bytes) -> tuple[int, bytes, bytes]:
        try:
            process = await asyncio.create_subprocess_exec(
                self._program,
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            raise CallError("unreachable", "claude could not be started", error.strerror or "") from None
        try:
            output, complaint = await process.communicate(text)
            return await process.wait(), output, complaint
        except BaseException:
            await _kill(process)
            raise


async def _kill(process: Process) -> None:
    """End the program and whatever it started, which share the process group made for this call."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    # `wait` lasts until the pipes close, which unread output can prevent.
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), 1)


def _answer(result: _Result, request: Request) -> prompt.Said:
    failed = result.is_error or result.subtype != "success"
    if not failed and result.structured_output is not None:
        return prompt.read_value(result.structured_output, request)
    if result.subtype in _GAVE_UP:
        return stopped("schema_enforcement_failed")
    if not failed or result.stop_reason in ("refusal", "max_tokens"):
        return stopped(result.stop_reason)
    raise _failure("claude failed", (result.result or result.subtype).encode(), result.api_error_status)


def _failure(message: str, said: bytes, status: object = None) -> CallError:
    detail = brief(said[:2000].decode(errors="replace"), 300)
    if _USED_UP.search(detail):
        return CallError("denied", "the Claude account has reached its usage limit", detail)
    if _LOGGED_OUT.search(detail):
        return CallError("denied", "claude is not logged in, or has no credit", detail)
    if type(status) is int:
        return CallError(*classify(status, said), detail)
    if "unknown option" in detail:
        return CallError("denied", "this version of claude is too old; update it", detail)
    return CallError("broken", message, detail)
