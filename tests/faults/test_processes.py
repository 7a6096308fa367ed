"""What happens to a real process: Ctrl-C, kill -9, a full disk, a rival and a closed pipe."""

import asyncio
import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import jevoss
from jevoss.commands import blocking
from jevoss.runs import log
from tests.support.faults import faulty, figures, finish, records, stall, start, steady_model, write_items

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
WORKERS = 4


@pytest.fixture(autouse=True)
def _interruptible():
    """A shell starts a background job with Ctrl-C ignored, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def hold_from(server, n):
    """Stall every call from the `n`th on. The event is set once all workers wait."""
    held, first = threading.Event(), len(server.calls) + n

    def fault(call):
        if call.n == first + WORKERS - 1:
            held.set()
        return stall(call) if call.n >= first else None

    server.fault = fault
    return held


def probe(server, *words, **options):
    return start(
        "probe", "items.jsonl", "--endpoint", server.url, "--workers", WORKERS, "--run", "r", *words, **options
    )


def test_ctrl_c_reports_what_there_is_and_no_second_writer_gets_in(cli):
    whole = jevoss.probe(write_items(8), steady_model())
    with faulty() as server:
        held = hold_from(server, 30)
        process = probe(server)
        assert held.wait(60)
        rival, reader = cli("resume", "r"), cli("report", "r")
        process.send_signal(signal.SIGINT)
        result = finish(process)
        server.fault = None
        assert figures(jevoss.resume("r")) == figures(whole)
    assert rival.code == 2 and "Another process is writing r" in rival.err
    assert reader.code == 3 and "still going" in reader.out
    assert result.code == 130 and "interrupted after 30 of" in result.out and "Right " in result.out
    assert result.err.splitlines()[1:] == ["The run is incomplete. To go on: jevoss resume r --workers 4"]


def test_a_quick_second_ctrl_c_lets_the_first_tidy_up(monkeypatch):
    monkeypatch.setattr(blocking, "_TIDY_SECONDS", 600)
    tidied = []

    async def work():
        signal.raise_signal(signal.SIGINT)
        try:
            await stall(None)
        finally:
            signal.raise_signal(signal.SIGINT)
            tidied.append(True)

    with pytest.raises(KeyboardInterrupt):
        blocking.wait_for(work())
    assert tidied and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_skips_the_report_but_not_the_way_to_go_on(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("jevoss.commands.evaluate.reporting.report_of", interrupt)
    with faulty(lambda call: (os.kill(os.getpid(), signal.SIGINT) or stall(call)) if call.n == 3 else None) as server:
        result = cli("eval", write_items(8), "--endpoint", server.url, "--run", "r")
    assert (result.code, result.out) == (130, "") and "jevoss resume r" in result.err
    assert log.Run("r").header.status == "interrupted" and len(records("r")) == 3


@pytest.mark.parametrize(
    ("options", "moment"),
    [({}, 57), ({"mode": "sampled", "samples": 3}, 100), ({"stop_early": True, "tolerance": 0.2}, 104)],
    ids=["single", "sampled", "stop early"],
)
def test_a_killed_run_resumes_to_the_same_figures_asking_again_only_what_was_in_flight(options, moment):
    words = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    with faulty() as server:
        whole = jevoss.probe(write_items(30 if "stop_early" in options else 8), server.url, **options)
        needed = len(server.calls)
        server.fault = lambda call: process.kill() if call.n == needed + moment else None
        process = probe(server, *words)
        assert finish(process).code == -signal.SIGKILL
        assert figures(jevoss.resume("r")) == figures(whole)
    assert 0 <= len(server.calls) - 2 * needed <= WORKERS


@pytest.mark.parametrize("step", range(4))
def test_a_folder_that_a_crash_left_half_made_can_be_used_again(monkeypatch, step):
    replace, steps = Path.replace, iter(range(4))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda old, new: 1 / 0 if next(steps) == step else replace(old, new))
        jevoss.evaluate(write_items(3), steady_model(), run="r")
    with pytest.raises(jevoss.InputError, match="not a saved run"):
        jevoss.resume("r")
    assert jevoss.evaluate("items.jsonl", steady_model(), run="r").complete


def file_limit(size):
    import resource

    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def test_a_full_disk_stops_the_run_with_its_cause_and_loses_nothing():
    whole = jevoss.probe(write_items(8), steady_model())
    with faulty() as server:
        result = finish(probe(server, **file_limit(20_000)))
        assert not Path("r/calls.jsonl").read_bytes().endswith(b"\n")
        assert figures(jevoss.resume("r")) == figures(whole)
    assert result.code == 3 and "Cannot write to r/calls.jsonl" in result.out and "jevoss resume r" in result.err


def test_a_disk_too_full_to_begin_is_an_error_before_any_request():
    write_items(8)
    with faulty() as server:
        result = finish(probe(server, **file_limit(500)))
    assert (result.code, server.calls) == (3, []) and "Error: Cannot write to r/items.jsonl" in result.err


def test_a_disk_too_full_for_the_header_still_tells_the_cause(monkeypatch):
    def fill(call):
        Path("r/run.json.new").mkdir(exist_ok=True)

    with faulty(fill) as server:
        report = jevoss.evaluate(write_items(3), server.url, run="r")
    assert not report.complete and "Cannot write to r/run.json" in report["warnings"][0]


@pytest.mark.parametrize(("words", "streams"), [([], ["stdout"]), (["--json"], ["stdout", "stderr"])])
def test_a_closed_pipe_changes_neither_the_files_nor_the_exit_code(words, streams):
    write_items(3)
    reader, writer = os.pipe()
    os.close(reader)
    with faulty() as server:
        result = finish(probe(server, "--out", "x.json", *words, **dict.fromkeys(streams, writer)))
    os.close(writer)
    assert result.code == 0 and "Error" not in (result.err or "")
    assert json.loads(Path("x.json").read_bytes())["complete"]


def test_a_run_needs_no_standard_stream():
    write_items(3)
    with faulty() as server:
        assert finish(probe(server, preexec_fn=lambda: os.closerange(0, 3))).code == 0
    assert jevoss.load_run("r").complete


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_cancelled_job_ends_as_on_ctrl_c(name):
    write_items(8)
    with faulty() as server:
        held = hold_from(server, 30)
        process = probe(server, preexec_fn=lambda: signal.signal(getattr(signal, name), signal.SIG_DFL))
        assert held.wait(60)
        process.send_signal(getattr(signal, name))
        result = finish(process)
    assert result.code == 130 and "interrupted after 30 of" in result.out and "jevoss resume r" in result.err
    assert log.Run("r").header.status == "interrupted"


def test_a_low_limit_on_open_files_is_raised():
    import resource

    async def slow(call):
        await asyncio.sleep(0.05)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))

    with faulty(slow) as server:
        words = ["eval", write_items(200), "--endpoint", server.url, "--workers", 200, "--json"]
        result = finish(start(*words, preexec_fn=limit))
    assert (result.code, json.loads(result.out)["requests"]["retries"]) == (0, 0)
