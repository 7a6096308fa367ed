"""The time of every command, and of the Python function that does the same, start-up included."""

import shlex
import shutil
from functools import partial

from benchmarks.inputs import write_log
from benchmarks.timing import medians, timed
from benchmarks.tools import QUESTION, scratch, write_items, write_lines

# Each is the words after `jevoss`, and the code after `import jevoss`.
SIZED = {
    "eval": ("eval items.jsonl --endpoint {url}", "jevoss.evaluate('items.jsonl', '{url}')"),
    "probe": ("probe items.jsonl --endpoint {url} --limit {n}", "jevoss.probe('items.jsonl', '{url}', limit={n})"),
    "attack, of at most 1,000": (
        "attack items.jsonl --endpoint {url} --limit 1000",
        "jevoss.attack('items.jsonl', '{url}', limit=1000)",
    ),
    "tune": ("tune items.jsonl --endpoint {url}", "jevoss.tune('items.jsonl', '{url}')"),
    "calibrate": ("calibrate a", "jevoss.calibrate('a')"),
    "compare": ("compare a b", "jevoss.compare('a', 'b')"),
    "report": ("report a", "jevoss.load_run('a')"),
    "report, HTML": ("report a --out a.html", "jevoss.load_run('a').save('a.html')"),
    "import": ("import may.jsonl", "jevoss.import_log('may.jsonl')"),
    "drift": ("drift may.jsonl june.jsonl", "jevoss.drift('may.jsonl', 'june.jsonl')"),
    "label": ("label may --count 50 --out sheet.csv", "jevoss.label('may', count=50, out='sheet.csv')"),
    "label, suspects": (
        "label a --suspects --count 5 --out sheet.csv",
        "jevoss.label('a', suspects=True, count=5, out='sheet.csv')",
    ),
}
UNSIZED = {
    "ask": ("ask request.json --endpoint {url}", "jevoss.ask('request.json', '{url}')"),
    "--help": ("--help", "pass"),
    "probe --help": ("probe --help", "jevoss.probe"),
}


def prepare(folder, jevoss, url, n):
    """Items, two probed runs of them, two logs, and a run of one log."""
    write_items(folder, n)
    write_lines(folder / "request.json", [{"state": "About pipes", "questions": {"q": QUESTION}}])
    write_log(folder / "may.jsonl", n, 5)
    write_log(folder / "june.jsonl", n, 6)
    probe = [jevoss, "probe", "items.jsonl", "--endpoint", url, "--limit", n, "--run", "a"]
    timed(folder, probe, [jevoss, "import", "may.jsonl", "--run", "may"])
    shutil.copytree(folder / "a", folder / "b")


def time_commands(programs, url, n):
    with scratch() as prepared:
        prepare(prepared, programs["jevoss"], url, n)

        def run(*words):
            with scratch() as folder:  # A command may add to a run, or refuse to replace a file.
                return timed(shutil.copytree(prepared, folder, dirs_exist_ok=True), words)

        for name, forms in (SIZED | UNSIZED if n <= 100 else SIZED).items():
            words, code = (form.format(url=url, n=n) for form in forms)
            measures = {
                "command": partial(run, programs["jevoss"], *shlex.split(words)),
                "Python": partial(run, programs["python"], "-c", f"import jevoss; {code}"),
            }
            timings = medians(measures, seconds=1.5, most=3)
            print(f"  {n:,} {name}: {timings['command']}; Python {timings['Python']}")
