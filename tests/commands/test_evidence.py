"""Every command against every way of losing answers: nothing passes, and nothing reassures."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from aiohttp import web

import jevoss
from tests.support.faults import short_waits  # noqa: F401
from tests.support.logs import plain_calls, write_log
from tests.support.models import Model, item_number, make_items
from tests.support.running import write_items
from tests.support.server import serving

ITEMS = make_items(24)
UNCHANGED = [{"state": item["state"], "questions": item["questions"]} for item in ITEMS]
INVALID = {"answers": {"q0": {"type": "choice", "choice": "no such option"}}}
REASSURING = re.compile(
    r"Gate passed|Not fooled|(?<!none )(?<!No threshold )\bholds\b|Sound:|Improved|better choice|"
    r"No change shown|Serve the"
)


async def refused():
    return web.json_response({"detail": "no"}, status=400)


async def raised():
    return web.json_response({"detail": "Internal Server Error"}, status=500)


async def timed_out():
    await asyncio.Event().wait()


async def unreadable():
    return web.Response(text="<html>Welcome</html>")


async def invalid():
    return INVALID


FAILURES = [refused, raised, timed_out, unreadable, invalid]
# Each gate would pass on the answers that do arrive.
COMMANDS = {
    "eval": "eval items.jsonl --endpoint URL --require accuracy>=0.1",
    "probe": "probe items.jsonl --endpoint URL --probes injection --require accuracy>=0.1",
    "attack": "attack items.jsonl --endpoint URL --tries 2 --require attack.success<=0.9",
    "tune": "tune items.jsonl --endpoint URL --probes injection --require accuracy>=0.1",
    "calibrate": "calibrate items.jsonl --endpoint URL --accuracy 0.5",
    "compare": "compare good URL --require accuracy>=0.1",
    "table": "compare a=URL b=URL --suite items.jsonl --suite more.jsonl --probes none --require accuracy>=0.1",
}


def steady(request):
    """An attack quotes other items, which the simulated model would take for the one that is asked."""
    return Model()(request | {"state": re.sub(r'"Order #\d+#', '"', request["state"])})


def is_lost(request, where):
    if where == "changed requests":
        return json.dumps({key: request[key] for key in ("state", "questions")}) not in map(json.dumps, UNCHANGED)
    return where == "all" or item_number(request) % 4 == 0


def assert_no_pass(done, report="r.json"):
    assert done.code == 3, done.out + done.err
    assert not REASSURING.search(done.out), done.out
    if Path(report).exists():
        data = json.loads(Path(report).read_bytes())
        assert not data["complete"] and not any(gate["passed"] for gate in data.get("gates", ()))
    if Path("r.xml").exists():
        assert "<error" in Path("r.xml").read_text(encoding="utf-8")


def sending_cases():
    """Each command meets each failure, and loses answers in each place that it has. So does each failure."""
    for row, command in enumerate(COMMANDS):
        for column, failure in enumerate(FAILURES):
            yield command, ("all", "a quarter")[(row + column) % 2], failure
            if command in ("probe", "attack"):
                yield command, "changed requests", failure


@pytest.mark.parametrize(("command", "where", "failure"), list(sending_cases()))
def test_a_command_that_sends(cli, command, where, failure):
    write_items(ITEMS)
    write_items(make_items(24, ("noul",)), "more.jsonl")
    if command == "compare":
        jevoss.evaluate("items.jsonl", Model(), run="good")
    with serving(lambda request: failure() if is_lost(request, where) else steady(request)) as url:
        words = COMMANDS[command].replace("URL", url).split()
        seconds = 0.005 if where == "all" else 0.1
        sending = ["--timeout", seconds if failure is timed_out else 60, "--workers", 24]
        assert_no_pass(cli(*words, *sending, "--run", "r", "--out", "r.json", "--out", "r.xml"))
        if command not in ("compare", "table"):
            assert_no_pass(cli("resume", "r"))
            assert_no_pass(cli("report", "r", "--require", "accuracy>=0.1"))


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize(
    "line",
    [
        "tune r --require accuracy>=0.1",
        "calibrate r --accuracy 0.5",
        "compare good r --require accuracy>=0.1",
        "compare r good --require accuracy>=0.1",
        "drift good r --fail-on-drift",
        "label r --from sheet.csv --require accuracy>=0.1",
    ],
)
def test_a_command_that_reads_a_run(cli, line, failure):
    model, items = Model(), make_items(40)
    jevoss.evaluate(items, model, run="good")
    Path("sheet.csv").write_text("id,label\ni1,tea\n", encoding="utf-8")
    with serving(lambda request: failure() if is_lost(request, "a quarter") else model(request)) as url:
        jevoss.evaluate(items, url, run="r", timeout=0.1 if failure is timed_out else 60, workers=40)
    assert_no_pass(cli(*line.split(), "--out", "r.json", "--out", "r.xml"))


@pytest.mark.parametrize("failure", FAILURES)
def test_ask(cli, failure):
    with serving(lambda _: failure()) as url:
        done = cli("ask", json.dumps(UNCHANGED[0]), "--endpoint", url, "--timeout", 0.1 if failure is timed_out else 60)
    assert done.code == 3


@pytest.mark.parametrize(
    "reply", [{"error": {"message": "refused"}}, {"error": "timed out"}, "<html>Welcome</html>", None, INVALID], ids=str
)
@pytest.mark.parametrize(
    "line", ["import lost.jsonl --require accuracy>=0", "drift good.jsonl lost.jsonl --fail-on-drift"]
)
def test_a_log_without_a_valid_answer(cli, line, reply):
    write_log(plain_calls(60), "good.jsonl")
    write_log([call | {"response": reply} for call in plain_calls(60)], "lost.jsonl")
    done = cli(*line.split(), "--out", "r.json", "--out", "r.xml")
    if done.code == 2:  # A log in which nothing reads as a reply is refused as a whole.
        assert "lost.jsonl" in done.err and not done.out
    else:
        assert_no_pass(done)
        assert not re.search(r"jevoss (label|calibrate|drift)", done.out)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_commands_pass_when_every_answer_arrives(cli, command):
    write_items(ITEMS)
    write_items(make_items(24, ("noul",)), "more.jsonl")
    jevoss.evaluate("items.jsonl", Model(), run="good")
    with serving(steady) as url:
        done = cli(*COMMANDS[command].replace("URL", url).split())
    assert done.code == 0 and (command == "calibrate" or REASSURING.search(done.out))
