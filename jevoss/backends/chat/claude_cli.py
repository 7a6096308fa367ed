"""The `claude` program, for people who have a Claude login and no API key. One process a call."""

import asyncio
import os
import re
import shutil
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from jevoss.backends.base import MAX_REPLY_BYTES, CallError, CallShape, Sent
from jevoss.backends.chat import prompt
from jevoss.backends.chat.anthropic import Claude, ClaudeUsage, effort, stopped
from jevoss.backends.http import classify
from jevoss.errors import InputError, brief
from jevoss.protocol import Answer, NoAnswer, Request, Usage, malformed, strict_json
from jevoss.target import Target
from jevoss.vendors import VENDORS, variable

MAX_PROMPT_BYTES = 10_000_000
MAX_SCHEMA_BYTES = 24_000  # A Windows command line ends at 32,767 characters, quoting included.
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
    usage: ClaudeUsage = field(default_factory=ClaudeUsage)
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
        self._program = ""
        self._environment = {**os.environ, **_ENVIRONMENT}
        if not self.may_think(target):
            # Older versions obey the first variable, and 2.1.358 only the second.
            self._environment["MAX_THINKING_TOKENS"] = "0"
            self._environment["CLAUDE_CODE_EXTRA_BODY"] = '{"thinking":{"type":"disabled"}}'
        self._folder: TemporaryDirectory[str] | None = None
        self._keys = [key for vendor in VENDORS if len(key := variable(vendor.key_env) or "") >= 12]

    def check(self, request: Request) -> None:
        for name, question in request.questions.items():
            single = msgspec.structs.replace(request, questions={name: question})
            if len(msgspec.json.encode(prompt.schema(single))) > MAX_SCHEMA_BYTES:
                raise InputError(
                    f'The options of question "{brief(name)}" are too long for a command line. Use --backend anthropic.'
                )
            if len(prompt.build(single).text().encode()) > MAX_PROMPT_BYTES:
                raise InputError("A state is larger than the 10 MB that the claude program reads.")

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
        self._folder = self._folder or TemporaryDirectory(prefix="jevoss-", ignore_cleanup_errors=True)

    async def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()
            self._folder = None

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
            error.usage = malformed(raw, "", _usage_of).usage
            raise error from None
        # The program can call a small model on the side.
        model = max(result.models, key=lambda name: result.models[name].cost, default=self.target.model)
        usage = result.usage.total(result.total_cost_usd)
        try:
            return Sent(prompt.reply(request, _answer(result, request), model, usage), raw)
        except CallError as error:
            error.usage, error.model = usage, model
            raise

    async def _run(self, arguments: list[str], text: bytes) -> tuple[int, bytes, bytes]:
        assert self._folder is not None
        try:
            process = await asyncio.create_subprocess_exec(
                self._program,
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self._folder.name,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            raise CallError("unreachable", "claude could not be started", error.strerror or "") from None
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(text)
            process.stdin.close()  # Once what is buffered has been written.
            output, complaint = await asyncio.gather(_read(process.stdout), _read(process.stderr))
            return await process.wait(), output, complaint
        except BaseException:
            await _kill(process)
            raise


def _usage_of(result: dict[str, Any]) -> Usage:
    cost = msgspec.convert(result.get("total_cost_usd"), float | None)
    return msgspec.convert(result.get("usage") or {}, ClaudeUsage).total(cost)


async def _read(stream: asyncio.StreamReader) -> bytes:
    try:
        await stream.readexactly(MAX_REPLY_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise CallError("rejected", f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")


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


def _answer(result: _Result, request: Request) -> Answer | NoAnswer:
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
