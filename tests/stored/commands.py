"""The commands whose output under 0.3.0 is recorded in `outputs-0.3.0.json.gz`. They run in turn, in one folder."""

import io
import json
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import jevoss
from jevoss.cli import main
from tests.support.server import serving
from tests.support.tutorial import ticket_router

STORED = Path(__file__).parent
PROJECT = '[project]\nsuite = "tickets"\nendpoint = "{}"\npolicy = "policy.json"\n'

ON_STORED_RUNS = """
report format-1/probed
report format-1/voted
report probed
report probed --sure 0.95 --tolerance 0.1 --require accuracy>=0.9 --require injection.hijack_rate<=0.5
report attacked --require attack.success<=0.1
report tuned
report decided --require policy.automated>=0.1
report labelled
report imported
report served
report probed --no-text --out decisions.jsonl
calibrate format-1/probed --out c1.json
calibrate probed --accuracy 0.6 --out c2.json
calibrate labelled --costs costs.toml --out c3.json
calibrate decided --out c4.json
tune probed --out p1.json
tune tuned --costs costs.toml --out p2.json
tune labelled --out p3.json
compare format-1/probed probed
compare probed decisions.jsonl
compare probed attacked --require diff.accuracy>=-0.5
compare imported served
drift imported served
drift probed attacked --fail-on-drift
drift imported --every hour
label labelled --count 10 --out sheet.csv
label probed --suspects --count 5 --out suspects.csv
resume format-1/voted
"""
BEFORE_SERVING = """
probe --run probed
tune --limit 300 --run tuned
tune --limit 300 --costs costs.toml --protect Fraud<=0.1 --run protected
attack --policy policy.json --skip 300 --limit 40 --run attacked
eval --policy policy.json --skip 300 --require accuracy>=0.35 --run released
eval --run all
calibrate all --accuracy 0.7 --out calibration.json
calibrate all --protect Fraud<=0.2 --accuracy 0.7 --out rule.json
tune all --out corrected.json
eval --calibration calibration.json --limit 100 --run calibrated
compare all released --require diff.recall[Fraud]>=-0.1
compare all --policy corrected.json
compare a={model} b={model} --suite tickets --suite examples.csv --question Which? --limit 30 --probes none --run table
resume probed --limit 120
"""
WHILE_SERVING = """
probe --endpoint {served} --skip 300 --probes distractors --workers 1 --run through
"""
AFTER_SERVING = """
report traffic
drift released traffic
label traffic --count 50 --out sheet.csv
import log.jsonl --run imported
"""


def run(line):
    """The exit code, and the JSON if any."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        try:
            main([*shlex.split(line), "--json"])
        except SystemExit as ended:
            return {"code": ended.code, "json": json.loads(out.getvalue() or "null")}


def run_all(lines, **addresses):
    return {line: run(line.format(**addresses)) for line in lines.strip().splitlines()}


def on_stored_runs():
    shutil.copytree(STORED / "format-2", ".", dirs_exist_ok=True)
    shutil.copytree(STORED / "format-1", "format-1")
    Path("costs.toml").write_text("review = 1\nmistake = 3\n", encoding="utf-8")
    return run_all(ON_STORED_RUNS)


@contextmanager
def served_with_policy():
    command = [sys.executable, "-m", "jevoss", "serve", "--run", "traffic", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def in_tutorial():
    rows = (STORED.parents[1] / "suites" / "tickets.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    Path("examples.csv").write_text("".join([rows[0], *rows[201:]]), encoding="utf-8")
    shutil.copy(STORED / "log.jsonl", "log.jsonl")
    Path("costs.toml").write_text("review = 1\nmistake = 3\n", encoding="utf-8")
    router = ticket_router()

    def decide(request):
        (name, question), *_ = request["questions"].items()
        reply = router({"state": request["state"], "questions": {"team": question}})
        return reply | {"answers": {name: reply["answers"]["team"]}}

    with serving(decide) as model:
        Path("jevoss.toml").write_text(PROJECT.format(model), encoding="utf-8")
        outputs = run_all(BEFORE_SERVING, model=model)
        with served_with_policy() as served:
            outputs |= run_all(WHILE_SERVING, served=served)
    return outputs | run_all(AFTER_SERVING)


def decisions_of(path):
    """What a stored policy decides for replies that sweep the probabilities of its one question."""
    policy = jevoss.load_policy(path)
    ((name, question),) = policy.questions.items()
    options, decisions = list(question["criteria"]), []
    for at in range(400):
        weights = [1 + (at * (7 + 11 * place) + place * place) % 23 for place in range(len(options))]
        weights[at % len(options)] *= 1 + at
        shares = {option: weight / sum(weights) for option, weight in zip(options, weights, strict=True)}
        answer = {"type": "choice", "choice": max(shares, key=shares.get), "probabilities": shares}
        decision = policy.decide({"answers": {name: answer}})[name]
        decisions.append([decision.answer, decision.probability, decision.action])
    return decisions
