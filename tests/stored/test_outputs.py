"""What 0.3.0 printed, without its sentences and times, and what its policies decided. Never record these again."""

import gzip
import json
import math
from fnmatch import fnmatchcase

import pytest

from tests.stored import commands

RECORDED = json.loads(gzip.decompress((commands.STORED / "outputs-0.3.0.json.gz").read_bytes()))


def corrected_places():
    """Patterns for the places where 0.3.0 was wrong. A comment above each gives the fault."""
    lines = (line for path in commands.STORED.glob("corrected/*.txt") for line in path.read_text("utf-8").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def differences(actual, recorded, place):
    """Later releases may add keys. The last digits of a fit may change."""
    if isinstance(recorded, dict) and isinstance(actual, dict):
        for key, part in recorded.items():
            yield from differences(actual.get(key, "absent"), part, f"{place}.{key}")
    elif isinstance(recorded, list) and isinstance(actual, list) and len(actual) == len(recorded):
        for at, part in enumerate(recorded):
            yield from differences(actual[at], part, f"{place}.{at}")
    elif isinstance(recorded, float) and isinstance(actual, int | float):
        if not math.isclose(actual, recorded, rel_tol=1e-4, abs_tol=1e-5):
            yield place, actual, recorded
    elif actual != recorded:
        yield place, actual, recorded


@pytest.mark.parametrize(
    ("part", "run"), [("stored runs", commands.on_stored_runs), ("tutorial", commands.in_tutorial)]
)
def test_every_command_gives_the_recorded_json_and_exit_code(part, run):
    corrected = corrected_places()
    unexplained = [
        f"{place} is {actual!r:.100}, and was {recorded!r:.100}"
        for place, actual, recorded in differences(run(), RECORDED[part], part)
        if not any(fnmatchcase(place, pattern) for pattern in corrected)
    ]
    assert not unexplained, "\n".join(unexplained[:40])


@pytest.mark.parametrize("path", RECORDED["policies"])
def test_a_stored_policy_makes_the_recorded_decisions(path):
    for decision, recorded in zip(
        commands.decisions_of(commands.STORED / path), RECORDED["policies"][path], strict=True
    ):
        assert decision == pytest.approx(recorded, abs=1e-9)
