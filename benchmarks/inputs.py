"""Made-up inputs for the speed benchmark that only jevoss reads."""

import json

import msgspec
import pyarrow
from pyarrow import parquet

from benchmarks.tools import MODEL, OPTIONS, QUESTION, notes, write_lines

_MANIFEST = """[source]
{source}

[questions.intent]
type = "choice"
instructions = "What does the customer want?"
criteria = {criteria}
label = "label"
"""


def write_intents(folder):
    """One table of the shape of Banking77, in three forms. Returns the words that name each as a suite."""
    names = [f"intent_{number:02}" for number in range(77)]
    rows = [{"text": f"Message {i} is about {names[i % 77]}", "label": names[i % 77]} for i in range(3080)]
    (folder / "data/bank/intents").mkdir(parents=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "data/bank/intents/test.parquet")
    write_lines(folder / "rows.jsonl", rows)
    sources = {
        "JSON Lines": 'file = "rows.jsonl"',
        "hub suite": 'hub = "bank/intents"\nsplit = "test"',
        "Parquet file": 'file = "data/bank/intents/test.parquet"',
    }
    for at, source in enumerate(sources.values()):
        (folder / f"{at}.toml").write_text(_MANIFEST.format(source=source, criteria=json.dumps(names)), "utf-8")
    return {name: [f"{at}.toml", "--data-dir", "data"] for at, name in enumerate(sources)}


def write_log(path, n, month):
    """Unlabelled calls in the plain layout, spread over four weeks."""

    def call(number, state, label):
        top = 0.55 + int(number) * 7 % 40 / 100
        shares = {option: top if option == label else (1 - top) / 3 for option in OPTIONS}
        answer = {"type": "choice", "choice": label, "probabilities": shares}
        return {
            "id": number,
            "time": f"2026-{month:02}-{1 + 28 * int(number) // n:02}T12:00:00Z",
            "request": {"state": f"{state}, in month {month}", "questions": {"q": QUESTION}},
            "response": {"model": MODEL, "answers": {"q": answer}},
        }

    write_lines(path, (call(*note) for note in notes(n)))


def multiply_run(run, times):
    """Make a saved `eval` so many times as large. No two items have the same id or state."""
    header = json.loads((run / "run.json").read_bytes())
    size = header["items"]
    changes = {
        "items.jsonl": lambda row, copy: {"id": f"{copy}-{row['id']}", "state": f"{row['state']} ({copy})"},
        "calls.jsonl": lambda row, copy: {"item": row["item"] + copy * size},
    }
    encoder = msgspec.json.Encoder()
    for name, change in changes.items():
        rows = msgspec.json.Decoder().decode_lines((run / name).read_bytes())
        with (run / name).open("wb") as file:
            for copy in range(times):
                file.write(encoder.encode_lines([row | change(row, copy) for row in rows]))
    header["items"] = header["planned"] = header["suite"]["size"] = size * times
    (run / "run.json").write_text(json.dumps(header), encoding="utf-8")
