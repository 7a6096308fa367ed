"""The same job for each tool: send N items with one four-option choice to a server, and score the answers."""

import json
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.timing import timed

VERSIONS = {"jevassert": "0.2.1", "decguard": "0.1.1", "jev-eval": "1.2.0"}
OPTIONS = {"pipes": "Water", "wires": "Power", "roof": "Tiles", "unknown": "Other"}
QUESTION = {"type": "choice", "instructions": "Which trade?", "criteria": OPTIONS}
MODEL = "jev-1.14.0"


def installed(name, *requirements):
    """The bin folder of an environment that holds only this tool. jevoss is reinstalled from this checkout."""
    home = user_cache_path("jevoss") / "benchmark" / name
    if name == "jevoss" or not (home / "bin" / name).exists():
        if not home.exists():
            venv.create(home, with_pip=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
    return home / "bin"


def install_all():
    programs = {name: installed(name, f"{name}=={version}") / name for name, version in VERSIONS.items()}
    ours = installed("jevoss", f"{Path(__file__).parent.parent}[suites]")
    return programs | {"jevoss": ours / "jevoss", "python": ours / "python"}


def notes(n):
    """Id, text and gold label. The stub gets one in ten wrong."""
    trades = list(OPTIONS)[:3]
    for i in range(n):
        yield str(i), f"Note {i} is about {trades[i % 3]}", trades[(i + (i % 10 == 0)) % 3]


def write_lines(path, rows):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def write_items(folder, n):
    rows = ({"id": i, "state": s, "questions": {"q": QUESTION}, "targets": {"q": {"label": g}}} for i, s, g in notes(n))
    write_lines(folder / "items.jsonl", rows)


def write_pack(folder, n):
    (folder / "pack").mkdir()
    question = {"type": "choice", "instructions": QUESTION["instructions"], "options": OPTIONS}
    pack = {"spec": 0, "id": "pack", "version": "1.0.0", "license": "CC0-1.0", "tested": None, "description": "Bench"}
    pack |= {"state": {"description": "A note", "fields": ["text"]}, "questions": {"q": question}}
    write_lines(folder / "pack" / "pack.yaml", [pack])
    cases = ({"id": i, "state": {"text": s}, "expect": {"q": g}} for i, s, g in notes(n))
    write_lines(folder / "pack" / "cases.jsonl", cases)


def _jevoss(programs, folder, url, n, workers):
    write_items(folder, n)
    pinned = ["--workers", workers] if workers else []
    return timed(folder, [programs["jevoss"], "eval", "items.jsonl", "--endpoint", url, *pinned])


def _python(programs, folder, url, n, workers):
    write_items(folder, n)
    code = f"import jevoss; assert jevoss.evaluate('items.jsonl', {url!r}, workers={workers}).complete"
    return timed(folder, [programs["python"], "-c", code])


def _jevassert(programs, folder, url, n, workers):
    write_pack(folder, n)
    record = ["record", "pack", "-o", "base.jsonl", "--base-url", url, *(["--concurrency", workers] if workers else [])]
    check = ["check", "pack", "-p", "base.jsonl", "--json"]
    return timed(folder, [programs["jevassert"], *record], [programs["jevassert"], *check])


def _decguard(programs, folder, url, n, workers):
    decision = {"name": "q", "type": "choice", "description": QUESTION["instructions"], "options": list(OPTIONS)}
    backend = {"provider": "systemone", "url": f"{url}/v1/systemone", "model": MODEL, "bearer_token_env": "KEY"}
    contract = {"schema_version": "0.1", "decision": decision, "backend": backend, "dataset": "cases.jsonl"}
    write_lines(folder / "contract.yaml", [contract])
    write_lines(folder / "cases.jsonl", ({"id": i, "input": s, "expected": g} for i, s, g in notes(n)))
    pinned = ["--max-concurrency", workers] if workers else []
    return timed(folder, [programs["decguard"], "test", "contract.yaml", "-o", "report.json", *pinned])


def _jev_eval(programs, folder, url, n, _):
    write_lines(folder / "config.json", [{"model": MODEL, "questions": {"q": QUESTION}}])
    write_lines(folder / "data.jsonl", ({"state": s, "labels": {"q": g}} for _, s, g in notes(n)))
    run = [programs["jev-eval"], "run", "--data", "data.jsonl", "--config", "config.json", "--cache", "run.jsonl"]
    report = [programs["jev-eval"], "report", "--cache", "run.jsonl"]
    return timed(folder, run, report, env={"TYPESAFE_AI_BASE_URL": f"{url}/v1"})


JOBS = {"jevoss": _jevoss, "python": _python, "jevassert": _jevassert, "decguard": _decguard, "jev-eval": _jev_eval}


def send_and_score(programs, tool, url, n, workers=None):
    with scratch() as folder:
        return JOBS[tool](programs, folder, url, n, workers)
