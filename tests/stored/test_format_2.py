"""Runs of format 2, and a policy of format 1. Never regenerate these."""

import json
from pathlib import Path

import pytest

import jevoss
from tests.stored.test_format_1 import assert_holds

STORED = Path(__file__).parent / "format-2"


@pytest.mark.parametrize("name", ["probed", "attacked", "tuned", "decided"])
def test_a_run_opens_to_the_same_figures(name):
    report = jevoss.load_run(STORED / name)
    assert_holds(report.data, json.loads((STORED / f"{name}.expected.json").read_bytes()))
    for extension in ("json", "html", "md", "xml", "csv", "jsonl"):
        report.save(f"report.{extension}")


def test_a_policy_makes_the_same_decisions():
    policy = jevoss.load_policy(STORED / "policy.json")
    rows = [json.loads(line) for line in (STORED / "policy.expected.jsonl").read_bytes().splitlines()]
    decisions = [policy.decide(row["reply"])["q"] for row in rows]
    assert_holds([[d.answer, d.probability, d.action] for d in decisions], [row["decision"] for row in rows])
