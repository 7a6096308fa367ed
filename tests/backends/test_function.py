import asyncio
import copy
import functools
import itertools
import json
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from typesafe_sdk import SystemOneResponse

import jevoss
from jevoss.protocol import Answer, NoAnswer
from jevoss.targets import resolve
from tests.support.faults import finish, short_waits, start  # noqa: F401
from tests.support.models import Model as Simulated
from tests.support.models import item_number, make_items
from tests.support.running import write_items
from tests.support.vendors import CHOICE, NOUL, QUESTIONS, STATE, ask, attempts, backend_for

REPLY = {"model": "m", "usage": {"input_tokens": 1}, "answers": {"risk": {"type": "noul", "noul": 0.75}}}
YES = {"risk": Answer("yes", (0.25, 0.75), 0.75)}


async def decide(request):
    return REPLY


class Model:
    async def __call__(self, request):
        return REPLY


def together(function, calls):
    async def run():
        backend = backend_for(resolve(function))
        try:
            return await asyncio.wait_for(asyncio.gather(*[backend.send(NOUL) for _ in range(calls)]), 30)
        finally:
            await backend.close()

    return asyncio.run(run())


@pytest.mark.parametrize(
    "function",
    [
        lambda _: REPLY,
        lambda _: json.dumps(REPLY),
        lambda _: SystemOneResponse.model_validate(REPLY),
        lambda request: decide(request),
        decide,
        functools.partial(decide),
        Model(),
    ],
)
def test_any_kind_of_function_and_reply_is_understood(function):
    assert ask(resolve(function), NOUL).answers == YES


def test_the_function_gets_the_wire_request():
    seen = []
    ask(resolve(lambda request: seen.append(request) or REPLY, model="mine"), replace(NOUL, language="en"))
    assert seen == [{"model": "mine", "state": STATE, "questions": NOUL.questions, "language": "en"}]


def test_numpy_numbers_and_names_are_plain_in_the_reply():
    names, chances = np.array(["plumber", "electrician"]), np.array([0.25, 0.75], dtype=np.float32)
    answer = {"type": "choice", "choice": names[1], "probabilities": dict(zip(names, chances, strict=True))}
    reply = ask(resolve(lambda _: {"answers": {"trade": answer}, "usage": {"input_tokens": np.int64(3)}}), CHOICE)
    assert reply.answers["trade"] == Answer("electrician", (0.25, 0, 0.75), 0.75)
    assert reply.usage.input_tokens == 3


def test_nan_is_a_failed_answer():
    reply = ask(resolve(lambda _: {"answers": {"risk": {"noul": np.float64("nan")}}}), NOUL)
    assert isinstance(reply.answers["risk"], NoAnswer)


def test_a_function_that_changes_its_request_does_not_change_the_item():
    request = replace(CHOICE, state={"notes": ["a"]}, questions=copy.deepcopy(QUESTIONS))

    def vandal(given):
        given["state"]["notes"].clear()
        given["questions"]["trade"]["criteria"].clear()
        return REPLY

    ask(resolve(vandal), request)
    assert (request.state, request.questions) == ({"notes": ["a"]}, QUESTIONS)


def as_async(function):
    async def wrapper(request):
        await asyncio.sleep(0)
        return function(request)

    return wrapper


ANYWHERE = [ValueError, TimeoutError, SystemExit, asyncio.CancelledError, GeneratorExit, BaseException]


@pytest.mark.parametrize(
    ("kind", "is_async"),
    [*itertools.product(ANYWHERE, [False, True]), (StopIteration, False), (KeyboardInterrupt, False)],
)
def test_an_exception_fails_one_call_and_is_named(kind, is_async):
    outcomes = [kind("private text"), None]

    def flaky(_):
        if error := outcomes.pop(0):
            raise error
        return REPLY

    failure, sent = attempts(backend_for(resolve(as_async(flaky) if is_async else flaky)), NOUL, NOUL)
    assert (failure.cause, failure.message) == ("rejected", f"the function raised {kind.__name__}")
    assert failure.detail == "private text"
    assert json.loads(sent.reply) == REPLY


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_after_sys_exit_the_run_its_report_and_its_gate_go_on(cli, kind):
    Path("exits.py").write_text(f"""
import sys
from tests.support.models import Model
{kind} decide(request):
    return sys.exit(0) if "#3#" in request["state"] else Model()(request)
""")
    items = write_items(make_items(40))
    done = cli("eval", items, "--target", "exits.py:decide", "--require", "accuracy>=0.99", "--json")
    assert (done.code, json.loads(done.out)["requests"]["failed"]) == (1, 1)


@pytest.mark.parametrize("line", ["raise SystemExit(0)", "raise GeneratorExit"])
def test_a_file_that_exits_while_it_is_imported_is_refused(cli, line):
    Path("exits.py").write_text(line)
    done = cli("eval", write_items(make_items(1)), "--target", "exits.py:decide")
    assert done.code == 2 and "exits.py:1" in "".join(done.err.split())


def test_keyboard_interrupt_on_the_main_thread_is_ctrl_c(cli):
    Path("stops.py").write_text("async def decide(request): raise KeyboardInterrupt")
    assert cli("eval", write_items(make_items(3)), "--target", "stops.py:decide").code == 130


@pytest.mark.parametrize("returned", [None, "yes", REPLY["answers"], {"answers": {"risk": object()}}])
def test_something_other_than_a_reply_is_explained_and_not_retried(returned):
    failure = ask(resolve(lambda _: returned), NOUL)
    assert failure.cause == "rejected" and '{"answers"' in failure.message


def test_a_sync_function_runs_on_one_thread_off_the_loop_which_ends_with_the_backend():
    threads = []
    together(lambda _: threads.append(threading.current_thread()) or REPLY, 20)
    (thread,) = set(threads)
    assert len(threads) == 20 and thread is not threading.current_thread()
    thread.join(30)
    assert not thread.is_alive()


def test_async_calls_overlap():
    barrier = asyncio.Barrier(5)

    async def meet(_):
        await barrier.wait()
        return REPLY

    assert len(together(meet, 5)) == 5


def test_a_call_that_was_cancelled_while_waiting_never_runs():
    release, states = threading.Event(), []

    def slow(request):
        states.append(request["state"])
        release.wait(30)
        return REPLY

    async def run():
        backend = backend_for(resolve(slow))
        first, second, third = (asyncio.create_task(backend.send(replace(NOUL, state=s))) for s in "abc")
        await asyncio.sleep(0)
        second.cancel()
        await asyncio.wait([second])
        release.set()
        await asyncio.gather(first, third)
        await backend.close()

    asyncio.run(run())
    assert states == ["a", "c"]


def test_a_lone_surrogate_in_an_unused_field_is_kept_out_of_the_way():
    assert ask(resolve(lambda _: REPLY | {"echo": "cut \ud83c", "n": np.int64(1)}), NOUL).answers == YES


def in_notebook(function):
    async def cell():
        return function()

    loop = asyncio.new_event_loop()
    with closing(loop):
        return loop.run_until_complete(cell())


CALLERS = {
    "script": lambda *args, **options: jevoss.evaluate(*args, **options),
    "async": lambda *args, **options: asyncio.run(jevoss.evaluate_async(*args, **options)),
    "notebook": lambda *args, **options: in_notebook(lambda: jevoss.evaluate(*args, **options)),
}


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("bound", ["sqlite3", "wrapped", "local"])
def test_a_function_may_use_an_object_that_is_bound_to_the_callers_thread(caller, bound, database):
    model, local = Simulated(), threading.local()
    local.ready = True

    def function(request):
        try:
            if "#0#" not in request["state"]:  # It may need the object only for later requests.
                assert local.ready if bound == "local" else database.execute("select 1")
        except sqlite3.Error as error:
            if bound == "wrapped":
                raise LookupError("no row") from error
            raise
        return model(request)

    report = CALLERS[caller](make_items(5), function)
    assert (report["metrics"]["accuracy"]["value"], len(model.requests)) == (1, 5)


@pytest.mark.parametrize("caller", CALLERS)
def test_a_function_may_run_an_event_loop(caller):
    model = Simulated()
    report = CALLERS[caller](make_items(2), lambda request: asyncio.run(asyncio.sleep(0, model(request))))
    assert report["metrics"]["accuracy"]["value"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
@pytest.mark.parametrize("caller", CALLERS)
def test_a_thread_bound_function_that_hangs_times_out(caller, database):
    model, waits = Simulated(), [600]

    def function(request):
        database.execute("select 1")
        time.sleep(waits.pop() if waits else 0)
        return model(request)

    report = CALLERS[caller](make_items(3), function, timeout=0.3)
    assert (report["requests"]["failed"], report["requests"]["retries"]) == (0, 1)
    assert signal.getsignal(signal.SIGALRM) == signal.SIG_DFL


@pytest.mark.parametrize("caller", ["script", "notebook"])
def test_ctrl_c_stops_a_thread_bound_function_and_the_run_resumes(caller, database):
    model = Simulated()

    def function(request):
        database.execute("select 1")
        reply = model(request)
        if len(model.requests) == 3:
            signal.raise_signal(signal.SIGINT)
        return reply

    with pytest.raises(KeyboardInterrupt):
        CALLERS[caller](make_items(50), function, run="r")
    assert len(model.requests) <= 4
    assert jevoss.resume("r", function).complete


@pytest.mark.parametrize("caller", ["script", "notebook"])
def test_sys_exit_in_a_task_of_the_function_fails_one_request(caller):
    model = Simulated()
    inner = as_async(lambda request: sys.exit(0) if item_number(request) == 1 else model(request))

    async def function(request):
        return await asyncio.create_task(inner(request))

    assert CALLERS[caller](make_items(30), function)["requests"]["failed"] == 1


@pytest.mark.usefixtures("short_waits")
def test_a_plain_function_that_hangs_stops_the_run_which_can_resume():
    model, release = Simulated(), threading.Event()

    def function(request):
        reply = model(request)
        if len(model.requests) == 3:
            release.wait(60)
        return reply

    report = jevoss.evaluate(make_items(30), function, timeout=0.1, run="r")
    assert not report.complete and "has not returned" in str(report)
    assert len(model.requests) == 3 and report["requests"]["failed"] <= 1
    release.set()
    assert jevoss.resume("r", function).complete


MISBEHAVING = {
    "blocks": "time.sleep(600)",
    "ignores_cancellation": """
        while True:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(600)""",
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
@pytest.mark.parametrize("how", MISBEHAVING)
def test_an_async_function_that_hangs_fails_one_request_and_the_process_ends(how):
    Path("hangs.py").write_text(f"""
import asyncio, time
from contextlib import suppress
hung = []
async def decide(request):
    if "#1#" in request["state"] and not hung:
        hung.append(request)
        {MISBEHAVING[how]}
    return {{"answers": {{"q0": {{"noul": 1}}}}}}
""")
    items = write_items(make_items(5, ["noul"]))
    done = finish(start("eval", items, "--target", "hangs.py:decide", "--timeout", 0.2, "--workers", 1, "--json"))
    requests = json.loads(done.out)["requests"]
    assert (done.code, requests["failed"], requests["retries"]) == (0, 0, 1)


def test_an_async_function_may_clean_up_after_a_time_out_and_have_time_outs_of_its_own():
    model, cleaned = Simulated(), []

    async def function(request):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.sleep(600)
        try:
            await asyncio.sleep(0 if cleaned else 600)
        finally:
            await asyncio.sleep(0)
            cleaned.append(request)
        return model(request)

    report = jevoss.evaluate(make_items(1), function, timeout=0.1)
    assert (report["requests"]["failed"], len(cleaned)) == (0, 2)


def test_ask_refuses_media_that_the_target_would_not_get():
    with pytest.raises(jevoss.InputError, match='"images" cannot be passed on'):
        jevoss.ask({"state": "x", "questions": NOUL.questions, "images": ["AA=="]}, decide)
