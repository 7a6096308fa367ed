"""jevoss beside its peers, on one loopback HTTPS server. Run: python -m benchmarks.speed [CASE ...]

Each tool gets an environment of its own in the user's cache folder. Without a name, the `USUAL` cases run, which
takes about five minutes. It needs `openssl`, and Linux for the tools to trust the server.
"""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from functools import partial
from http.client import HTTPConnection, HTTPSConnection

from benchmarks.commands import time_commands
from benchmarks.inputs import multiply_run, write_intents
from benchmarks.stub import counts, stub
from benchmarks.timing import medians, timed
from benchmarks.tools import (
    QUESTION,
    VERSIONS,
    install_all,
    scratch,
    send_and_score,
    write_items,
    write_lines,
    write_pack,
)
from tests.support.models import make_items

OURS = ("jevoss", "python")
# With any of these set, a tool would not run as its users have it: installed, and with its bytecode cached.
_NOT_PASSED_ON = (
    "PYTHONPATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPYCACHEPREFIX",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
)


def race(programs, n, delay, workers=None, peers=tuple(VERSIONS), scheme="https"):
    with stub(scheme, delay=delay) as url:

        def run(tool, items):
            timing = send_and_score(programs, tool, url, items, workers)
            assert len(counts(url)["accepted"]) == items, f"{tool} did not send every item once"
            return timing

        for tool in (*OURS, *peers):
            run(tool, 10)
        timings = medians({tool: partial(run, tool, n) for tool in (*OURS, *peers)}, seconds=8)
    for tool, timing in timings.items():
        print(f"  {tool}: {timing}")
    for tool in OURS:
        for key, words in (("wall", "wall time"), ("cpu", "CPU")):
            figures = {name: getattr(timing, key) for name, timing in timings.items()}
            best = min(peers, key=figures.get)
            print(f"  => {tool}: {figures[best] / figures[tool]:.2f}x {best}, the best peer in {words}")
    return timings


def small(programs):
    """50 items, 50 ms a call, everyone at their defaults"""
    race(programs, 50, 0.05)


def instant(programs):
    """5,000 items, 0 ms a call"""
    race(programs, 5000, 0)


def plain(programs):
    """`instant` without TLS, as for a model on the same machine"""
    race(programs, 5000, 0, scheme="http")


def defaults(programs):
    """2,000 items, 50 ms a call, at defaults. jev-eval is left out: it sends one at a time, so it needs over 100 s"""
    race(programs, 2000, 0.05, peers=("jevassert", "decguard"))


def equal(programs):
    """2,000 items, 50 ms a call, 32 in flight, which jev-eval cannot be told"""
    timings = race(programs, 2000, 0.05, 32, ("jevassert", "decguard"))
    print(f"  => {timings['jevoss'].wall / (2000 * 0.05 / 32) - 1:.0%} over the ideal time")


def parquet(programs):
    """154 of 3,080 items with 77 options, 0 ms a call, from a hub suite that was read before and from files"""
    with stub() as url, scratch() as folder:

        def run(*suite):
            words = [programs["jevoss"], "eval", *suite, "--limit", 154, "--endpoint", url]
            return timed(folder, words, env={"XDG_CACHE_HOME": str(folder), "HF_HUB_OFFLINE": "1"})

        runs = {name: partial(run, *suite) for name, suite in write_intents(folder).items()}
        print(f"  hub suite, the first time: {runs['hub suite']()}")
        timings = medians(runs, seconds=4)
    for name, timing in timings.items():
        print(f"  {name}: {timing} => {timing.wall - timings['JSON Lines'].wall:+.2f} s")


def million(programs):
    """`report` of a million decisions: a real run of 10,000, a hundred times over with other ids and states"""
    with stub() as url, scratch() as folder:
        write_items(folder, 10_000)
        timed(folder, [programs["jevoss"], "eval", "items.jsonl", "--endpoint", url, "--run", "run"])
        multiply_run(folder / "run", 100)
        report = partial(timed, folder, [programs["jevoss"], "report", "run"])
        print(f"  {medians({'report': report}, seconds=20, most=3)['report']}")


def limited(programs):
    """500 items, a server that allows 20 requests a second"""
    for burst, options in ((20, []), (2, []), (20, ["--rate", 20])):
        with stub(delay=0.05, limit=20, burst=burst) as url, scratch() as folder:
            write_items(folder, 500)
            timed(folder, [programs["jevoss"], "eval", "items.jsonl", "--endpoint", url, *options])
            seen = counts(url)
        last, failed = seen["accepted"][-100:], 500 - len(seen["accepted"])
        share = (len(last) - 1) / (last[-1] - last[0]) / 20
        print(f"  burst {burst} {options}: {failed} failed, {seen['refused']} refused, ends at {share:.0%}")


def early(programs):
    """400 items, a serial server with 1% noise and weaknesses on 30% of the items, five seeds"""
    for weak in (("injection", "distractors"), ("injection", "distractors", "permutation")):
        models = [{"accuracy": 0.9, "noise": 0.01, "weak": dict.fromkeys(weak, 0.3), "seed": s} for s in range(5)]
        pairs = [[_probed(programs, model, *options) for options in ([], ["--stop-early"])] for model in models]
        shares = [f"{stopped[0] / full[0]:.0%}" for full, stopped in pairs]
        same = sum(full[1] == stopped[1] for full, stopped in pairs)
        print(f"  weak to {', '.join(weak)}: {', '.join(shares)} of the requests; the same verdicts in {same} of 5")
        for full, stopped in pairs:
            for name in (name for name in full[1] if full[1][name] != stopped[1][name]):
                print(f"    {name} is {full[1][name]} in full, and {stopped[1][name]} when stopped early")


def _probed(programs, model, *options):
    """The requests sent, and the verdicts."""
    with stub(delay=0.0005, serial=True, model=model) as url, scratch() as folder:
        write_lines(folder / "items.jsonl", make_items(400, ("choice", "noul")))
        probe = ["probe", "items.jsonl", "--limit", 400, "--endpoint", url, "--out", "report.json"]
        timed(folder, [programs["jevoss"], *probe, *options])
        report = json.loads((folder / "report.json").read_bytes())
    return report["requests"]["sent"], {name: probe["verdict"] for name, probe in report["probes"].items()}


def scoring(programs):
    """Scoring a saved run of 100,000 decisions"""
    with stub() as url, scratch() as folder:
        write_items(folder, 100_000)
        write_pack(folder, 100_000)
        timed(folder, [programs["jevoss"], "eval", "items.jsonl", "--endpoint", url, "--run", "run"])
        ours = timed(folder, [programs["jevoss"], "report", "run", "--json"])
        # Recording takes the peer minutes and is not what is timed, so its file is made from our run's replies.
        ids = [json.loads(line)["id"] for line in (folder / "run" / "items.jsonl").read_bytes().splitlines()]
        calls = map(json.loads, (folder / "run" / "calls.jsonl").read_bytes().splitlines())
        write_lines(
            folder / "base.jsonl",
            ({"case_id": ids[c["item"]], "latency_ms": 1, "error": None} | c["reply"] for c in calls),
        )
        theirs = timed(folder, [programs["jevassert"], "check", "pack", "-p", "base.jsonl", "--json"])
    print(f"  jevoss: {ours}\n  jevassert: {theirs}\n  => {theirs.wall / ours.wall:.0f}x")


def scale(programs):
    """Ten times the items, up to a million decisions; and a probe of 3,000 items"""
    before = None
    for n in (10_000, 100_000, 1_000_000):
        with stub() as url, scratch() as folder:
            write_items(folder, n)
            run = timed(folder, [programs["jevoss"], "eval", "items.jsonl", "--endpoint", url, "--run", "run"])
            report = timed(folder, [programs["jevoss"], "report", "run"])
        growth = f" => {run.wall / before[0].wall:.1f}x and {report.wall / before[1].wall:.1f}x" if before else ""
        print(f"  {n:,}: eval {run}; report {report}{growth}")
        before = run, report
    with stub() as url, scratch() as folder:
        write_items(folder, 3000)
        print(
            "  probe:", timed(folder, [programs["jevoss"], "probe", "items.jsonl", "--limit", 3000, "--endpoint", url])
        )


def startup(programs):
    """Start-up, against a bare click program"""
    with scratch() as folder:
        source = "import click\napp = click.Group()\nfor n in 'ab': app.command(n)(lambda: print(1))\napp()\n"
        (folder / "bare.py").write_text(source, encoding="utf-8")
        for ours, bare in (("--help", "--help"), ("cite", "a"), ("suites", "a")):
            commands = ([programs["jevoss"], ours], [programs["python"], "bare.py", bare])
            pairs = [[timed(folder, command).wall for command in commands] for _ in range(15)]
            time_taken, base = map(statistics.median, zip(*pairs, strict=True))
            print(f"  {ours}: {time_taken * 1000:.0f} ms against {base * 1000:.0f} ms => {time_taken / base:.2f}x")


def commands(programs):
    """Every command, from the command line and from Python, on 100 items and on 3,000"""
    with stub() as url:
        for n in (100, 3000):
            time_commands(programs, url, n)


def serve(programs):
    """What `serve` adds in front of a 0 ms server"""
    body = json.dumps({"model": "jev-latest", "state": "About pipes. " * 20, "questions": {"q": QUESTION}})
    with stub() as url:
        words = [programs["jevoss"], "serve", "--endpoint", url, "--port", "0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as front:
            try:
                served = front.stdout.readline().strip()
                ends = [HTTPSConnection(url.removeprefix("https://")), HTTPConnection(served.removeprefix("http://"))]
                pairs = [[_round_trip(end, body) for end in ends] for _ in range(3000)]
            finally:
                front.terminate()
    direct, through = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"  median {direct:.2f} ms direct, {through:.2f} ms through serve => adds {through - direct:.2f} ms")


def _round_trip(connection, body):
    began = time.perf_counter()
    connection.request("POST", "/v1/systemone", body.encode(), {"Content-Type": "application/json"})
    response = connection.getresponse()
    response.read()
    assert response.status == 200
    return time.perf_counter() - began


USUAL = (small, instant, defaults, parquet, million, commands, serve)
CASES = (*USUAL, plain, equal, limited, early, scoring, scale, startup)


def main(names):
    by_name = {case.__name__: case for case in CASES}
    if unknown := set(names) - set(by_name):
        raise SystemExit(f"Unknown case {', '.join(unknown)}. Choose from: {', '.join(by_name)}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in _NOT_PASSED_ON:
        os.environ.pop(name, None)
    programs = install_all()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in names or [case.__name__ for case in USUAL]:
        print(f"{name}: {by_name[name].__doc__}")
        by_name[name](programs)


if __name__ == "__main__":
    main(sys.argv[1:])
