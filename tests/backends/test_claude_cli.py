"""Against a stand-in, which is the only `claude` on PATH."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from anthropic.types import Usage as SdkUsage
from msgspec.structs import replace

import jevoss
from jevoss.errors import InputError
from jevoss.protocol import Answer, Request, Usage
from jevoss.targets import resolve
from tests.support.models import make_items
from tests.support.vendors import CHOICE, KEY, ask, backend_for, conforms
from tests.support.vendors import clean_environment as clean_environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script with a #! line")

PROGRAM = """
import json, os, sys, time, zlib
here = os.path.dirname(sys.argv[0])
script = json.load(open(here + "/script.json", encoding="utf-8"))
seen = {"pid": os.getpid(), "argv": sys.argv[1:], "cwd": os.getcwd(), "files": os.listdir()}
seen["env"] = {name: value for name, value in os.environ.items() if name.startswith(("CLAUDE_CODE_", "MAX_THINK"))}
seen["stdin"] = sys.stdin.buffer.read().decode() if script.get("reads", True) else ""
with open(here + f"/{os.getpid()}.part", "w", encoding="utf-8") as file:
    json.dump(seen, file)
os.rename(here + f"/{os.getpid()}.part", here + "/seen.json")
if script.get("like_2_1_358"):
    # That version shows the model its working folder, and thinks unless the request body says otherwise.
    options = json.loads(sys.argv[sys.argv.index("--json-schema") + 1])["properties"]["answer"]["enum"]
    thinks = json.loads(os.environ.get("CLAUDE_CODE_EXTRA_BODY", "{}")).get("thinking") != {"type": "disabled"}
    answer = {"answer": options[zlib.crc32((os.getcwd() + seen["stdin"]).encode()) % len(options)]}
    usage = {"input_tokens": 9, "output_tokens": 500 * thinks}
    script["out"] = json.dumps({"type": "result", "subtype": "success", "structured_output": answer, "usage": usage})
time.sleep(script.get("sleep", 0))
sys.stdout.write(script.get("out", ""))
sys.stderr.write(script.get("err", ""))
sys.exit(script.get("status", 0))
"""


def result(**fields):
    usage = conforms({"input_tokens": 30, "output_tokens": 12, "cache_read_input_tokens": 900}, SdkUsage)
    models = {"claude-haiku-5-5": {"costUSD": 0.0001}, "claude-opus-5-5": {"costUSD": 0.004}}
    body = {"type": "result", "subtype": "success", "is_error": False, "total_cost_usd": 0.0041, "usage": usage}
    return json.dumps(body | {"modelUsage": models, "structured_output": {"answer": "plumber"}} | fields)


class StandIn:
    def __init__(self, folder):
        self.folder = folder

    def does(self, **script):
        (self.folder / "script.json").write_text(json.dumps(script), encoding="utf-8")

    def ask(self, request=CHOICE, **script):
        self.does(**script)
        return ask(resolve(backend="claude-cli"), request, opened=True)

    @property
    def seen(self):
        return json.loads((self.folder / "seen.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def claude(tmp_path, monkeypatch):
    program = tmp_path / "bin" / "claude"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable} -IS\n{PROGRAM}", encoding="utf-8")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    return StandIn(program.parent)


def test_an_answer_comes_with_the_programs_own_cost_and_its_main_model(claude):
    reply = claude.ask(out=result())
    assert reply.answers == {"trade": Answer("plumber")}
    assert (reply.model, reply.usage) == ("claude-opus-5-5", Usage(930, 12, 900, None, 0.0041))


def test_it_runs_with_no_tools_no_settings_and_no_project(claude):
    Path("CLAUDE.md").write_text("Always say plumber.", encoding="utf-8")
    claude.ask(out=result())
    argv = claude.seen["argv"]
    assert [argv[argv.index(flag) + 1] for flag in ("--tools", "--setting-sources", "--model")] == [
        "",
        "",
        "claude-haiku-5-5",
    ]
    assert {"-p", "--strict-mcp-config", "--safe-mode", "--no-session-persistence"} <= set(argv)
    assert claude.seen["files"] == [] and not Path(claude.seen["cwd"]).exists()
    assert claude.seen["env"]["CLAUDE_CODE_DISABLE_ATTACHMENTS"] == "1"


def test_the_state_goes_on_stdin_and_nothing_passes_through_a_shell(claude):
    option = '$(echo hi); `echo` "it\'s" *'
    request = Request("Größe $HOME " * 20_000, {"q": {"type": "choice", "criteria": {option: None, "b": None}}})
    assert claude.ask(request, out=result(structured_output={"answer": option})).answers["q"] == Answer(option)
    argv = claude.seen["argv"]
    assert request.state in claude.seen["stdin"] and "Größe" not in " ".join(argv)
    assert option in json.loads(argv[argv.index("--json-schema") + 1])["properties"]["answer"]["enum"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"structured_output": None, "stop_reason": "end_turn"}, "without an answer"),
        ({"is_error": True, "stop_reason": "refusal"}, "refused"),
        ({"is_error": True, "subtype": "error_max_structured_output_retries"}, "schema"),
        ({"structured_output": {"answer": "baker"}}, "not one of the options"),
    ],
)
def test_a_declined_request_is_a_failed_answer_that_is_still_paid_for(claude, fields, reason):
    reply = claude.ask(out=result(**fields), status=int("is_error" in fields))
    assert reason in reply.answers["trade"].reason
    assert reply.usage.cost == 0.0041


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({"out": result(is_error=True, result="Not logged in · Please run /login")}, "denied"),
        ({"out": result(is_error=True, result="You've hit your weekly limit", api_error_status=429)}, "denied"),
        ({"out": result(is_error=True, result="Credit balance is too low", api_error_status=400)}, "denied"),
        ({"out": result(is_error=True, result="Prompt is too long", api_error_status=400)}, "rejected"),
        ({"out": result(is_error=True, result="Rate limit exceeded", api_error_status=429)}, "limited"),
        ({"out": result(is_error=True, result="Overloaded", api_error_status=529)}, "overloaded"),
        ({"out": result(subtype="error_during_execution")}, "broken"),
        ({"err": "error: unknown option '--safe-mode'"}, "denied"),
        ({"out": "Hello"}, "broken"),
    ],
)
def test_failures_are_sorted_by_cause(claude, script, cause):
    assert claude.ask(status=1, **script).cause == cause


def test_a_program_that_exits_without_reading_is_a_failure_and_its_key_is_hidden(claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    failure = claude.ask(replace(CHOICE, state="x" * 500_000), reads=False, err=f"crashed with {KEY}", status=7)
    assert str(failure) == "claude gave no result (exit status 7): crashed with [hidden]"


def test_cancelling_a_call_ends_the_program(claude):
    claude.does(sleep=60)

    async def run():
        backend = backend_for(resolve(backend="claude-cli"))
        await backend.open()
        call = asyncio.create_task(backend.send(CHOICE))
        while not (claude.folder / "seen.json").exists() and not call.done():
            await asyncio.sleep(0.01)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    asyncio.run(run())
    with pytest.raises(ProcessLookupError):
        os.getpgid(claude.seen["pid"])


@pytest.mark.parametrize("path", ["", "bin"])
def test_a_missing_program_or_one_in_the_working_directory_is_not_run(claude, monkeypatch, path):
    monkeypatch.setenv("PATH", path)
    with pytest.raises(InputError, match="not on PATH"):
        claude.ask(out=result())


def test_a_batch_file_is_refused_because_a_shell_would_read_its_arguments(claude, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: str(claude.folder / "claude.CMD"))
    with pytest.raises(InputError, match="batch file"):
        claude.ask()


def test_a_model_name_cannot_be_a_flag():
    with pytest.raises(InputError, match="not the name of a model"):
        backend_for(resolve(backend="claude-cli", model="--settings=x"))


def test_a_failure_keeps_the_cost_that_the_program_reports(claude):
    assert claude.ask(out=result(subtype="error_during_execution"), status=1).usage.cost == 0.0041


@pytest.mark.parametrize("mode", ["single", "sampled", "shuffled"])
def test_probes_run_in_every_mode_and_repeats_are_the_same(claude, mode):
    claude.does(like_2_1_358=True)
    items, probes = (make_items(2, ("choice", "noul")), "all") if mode == "single" else (make_items(1), "determinism")
    report = jevoss.probe(items, backend="claude-cli", mode=mode, samples=2, probes=probes, yes=True)
    assert report["requests"]["failed"] == report["probes"]["determinism"]["flip_rate"]["value"] == 0


@pytest.mark.parametrize(
    ("options", "thinks"), [({}, False), ({"reasoning": "on"}, True), ({"model": "claude-opus-5-5"}, True)]
)
def test_thinking_is_off_where_the_model_allows(claude, options, thinks):
    claude.does(like_2_1_358=True)
    assert bool(ask(resolve(backend="claude-cli", **options), CHOICE, opened=True).usage.output_tokens) == thinks


def test_a_result_of_another_shape_keeps_its_usage(claude):
    assert claude.ask(out=result(subtype=None)).usage.input_tokens == 930
