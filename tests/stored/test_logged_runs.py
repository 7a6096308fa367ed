"""Runs that `import` and `serve --run` saved in format 2. Never make them again or edit them."""

from pathlib import Path

import jevoss
from jevoss.runs.log import Run
from tests.support import policies
from tests.support.models import Model

STORED = Path(__file__).parent / "format-2"


def test_an_imported_run_opens_whole():
    report = jevoss.load_run(STORED / "imported")
    assert report["log"].items() >= {
        "origin": "import",
        "lines": 9,
        "calls": 8,
        "failed": 1,
        "broken_lines": [{"cause": "no reply", "count": 1, "lines": [8]}],
        "ignored_parts": [{"cause": "the time cannot be read", "count": 1, "lines": [6]}],
        "repeated_ids": 1,
        "without_state": 1,
        "without_questions": 1,
        "start": "2026-09-21T14:13:20+00:00",
        "end": "2026-09-21T21:13:20+00:00",
    }.items()  # fmt: skip
    assert (report["metrics"]["accuracy"]["value"], report["suite"]["groups"]) == (0.875, 4)
    assert [(each["value"], each["accuracy"]["value"]) for each in report["by"]["region"]] == [("a", 0.75), ("b", 1)]
    assert (report["latency"]["p50"], report["cost"]["input_tokens"]) == (0.104, 700)
    times = [record.time for _, record in Run(STORED / "imported").records()]
    assert times == [None if at == 6 else 1_790_000_000 + 3600 * at for at in range(8)]
    assert jevoss.evaluate(STORED / "imported", Model())["suite"]["items"] == 7


def test_a_run_that_serve_recorded_opens_whole():
    report, run = jevoss.load_run(STORED / "served"), Run(STORED / "served")
    assert (report.complete, report["log"]["origin"], report["log"]["calls"]) == (True, "serve", 6)
    assert round(report["policy"]["automated"]["value"] * 12) == 11
    assert [item.state for item in run.items] == [f"Case #{at}# came in. It has two sentences." for at in range(6)]
    assert all(record.time for _, record in run.records())
    jevoss.evaluate(run.path, model := policies.Leaning())
    assert [request["questions"] for request in model.requests] == [policies.QUESTIONS] * 6
