"""Other people's clients against the server."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import typesafe_sdk
from typesafe_sdk import TypeSafeClient

QUESTIONS = {
    "drink": {"type": "choice", "instructions": "Which?", "criteria": {"tea": None, "milk": "cold"}},
    "heat": {"type": "score", "instructions": "How hot?", "criteria": ["cold", "hot"]},
    "full": {"type": "noul", "instructions": "Is it full?"},
}


@pytest.mark.parametrize("compression", ["zstd", False])
def test_the_official_sdk_reads_every_type_of_answer(served, compression):
    sent = []
    http = httpx2.Client(event_hooks={"request": [sent.append]}, trust_env=False)
    url = served(key="s3cret", mode="shuffled")
    with TypeSafeClient(api_key="s3cret", base_url=url, compression=compression, http_client=http) as client:
        reply = client.system_one("A cup. " * 500, QUESTIONS)
        assert "jev-latest" in [model.name for model in client.models.list().models]
    assert sent[0].headers.get("content-encoding", False) == compression
    assert (reply.model, reply.usage.input_tokens) == ("steady-1", 24)
    assert reply.answers["drink"].choice == "milk"
    assert reply.answers["heat"].score == pytest.approx(1 / 3)
    assert reply.answers["full"].noul == pytest.approx(1 / 3)


def test_the_official_sdk_understands_a_refused_key(served):
    client = TypeSafeClient(api_key="wrong", base_url=served(key="s3cret"))
    with client, pytest.raises(typesafe_sdk.TypeSafeAuthenticationError, match="needs its own key"):
        client.system_one("A cup.", QUESTIONS)


@pytest.mark.parametrize(
    "options", [{}, {"key": "s3cret", "mode": "shuffled", "calibration": {"temperatures": {"default": 1.5}}}]
)
def test_jevcompat_finds_every_must_met(served, tmp_path, options):
    program = shutil.which("jevcompat", path=Path(sys.executable).parent) or "jevcompat"
    key = ["--key", options["key"]] if options else []
    report = tmp_path / "report.json"
    command = [program, "test", served(**options), "--json", str(report), *key]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout
    results = json.loads(report.read_text(encoding="utf-8"))["results"]
    unmet = [result["id"] for result in results if result["level"] == "MUST" and result["status"] != "pass"]
    # One requirement is about servers with a key and one about those without, so each run leaves one untried.
    assert unmet == ["auth.ignored-when-off" if options else "auth.bearer"]
