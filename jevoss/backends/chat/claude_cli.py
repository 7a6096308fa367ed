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

from jevoss.backends import prompt
from jevoss.backends.base import Backend, CallError, Sent
from jevoss.backends.claude import ClaudeUsage, effort, stopped
from jevoss.backends.http import MAX_REPLY_BYTES, classify
from jevoss.errors import InputError, brief
from jevoss.protocol import Answer, NoAnswer, Request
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
    *("--system-prompt", prompt.SYSTEM),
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


class ClaudeCli(Backend):
    one_question = True
    concurrency = 4  # Each call is a process of some hundreds of megabytes.

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not re.fullmatch(r"\w[\w.:/@\[\]-]{0,300}", target.model):
            raise InputError(f'"{brief(target.model)}" is not the name of a model.')
        self._program = ""
        self._environment = {**os.environ, **_ENVIRONMENT}
        if not target.thinks and "haiku" in target.model:
            self._environment["MAX_THINKING_TOKENS"] = "0"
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
        found = shutil.which("claude")
        # Windows looks in the working directory first, and that may be someone else's clone.
        if found is None or not Path(found).is_absolute():
            raise InputError("The claude program is not on PATH. Install Claude Code, or use --backend anthropic.")
        if found.lower().endswith((".cmd", ".bat")):
            raise InputError(
                "The claude on PATH is a batch file, which would pass option names through a shell. "
                "Install Claude Code's native program, or use --backend anthropic."
            )
        self._program = found

    async def send(self, request: Request) -> Sent:
        arguments = [
            *_FLAGS,
            *("--model", self.target.model),
            *("--effort", effort(self.target)),
            *("--json-schema", msgspec.json.encode(prompt.schema(request)).decode()),
        ]
        status, raw, complaint = await self._run(arguments, prompt.build(request).text().encode())
        for key in self._keys:
            raw, complaint = (text.replace(key.encode(), b"[hidden]") for text in (raw, complaint))
        try:
            result = msgspec.json.decode(raw, type=_Result)
        except (ValueError, RecursionError):
            raise _failure(f"claude gave no result (exit status {status})", complaint or raw) from None
        # The program can call a small model on the side.
        model = max(result.models, key=lambda name: result.models[name].cost, default=self.target.model)
        usage = result.usage.total(result.total_cost_usd)
        try:
            return Sent(prompt.reply(request, _answer(result, request), model, usage), raw)
        except CallError as error:
            error.usage, error.model = usage, model
            raise

    async def _run(self, arguments: list[str], text: bytes) -> tuple[int, bytes, bytes]:
        # An empty working directory has no hooks, settings or CLAUDE.md.
        with TemporaryDirectory(prefix="jevoss-", ignore_cleanup_errors=True) as folder:
            try:
                process = await asyncio.create_subprocess_exec(
                    self._program,
                    *arguments,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    cwd=folder,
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
    if type(status) is int:
        return CallError(*classify(status), detail)
    if _LOGGED_OUT.search(detail):
        return CallError("denied", "claude is not logged in, or has no credit", detail)
    if "unknown option" in detail:
        return CallError("denied", "this version of claude is too old; update it", detail)
    return CallError("broken", message, detail)
