"""A server that others wrote: the mock of jevcompat."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def mock(*options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [Path(sys.executable).parent / "jevcompat", "mock", "--host", "127.0.0.1", "--port", str(port), *options]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with socket.socket() as attempt:
                    if attempt.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_every_reply_is_read_and_its_noise_is_measured(cli):
    with mock("--noise", "0.1") as url:
        done = cli("probe", "starter", "--endpoint", url, "--probes", "permutation", "--json")
    report = json.loads(done.out)
    assert (done.code, report["requests"]["failed"], report["suite"]["unanswered"]) == (0, 0, 0)
    assert report["probes"]["permutation"]["noise"]["value"] > 0


def test_a_missing_key_stops_the_run_and_the_right_one_works(cli):
    with mock("--key", "open-sesame") as url:
        words = ("eval", "starter", "--limit", 5, "--endpoint", url)
        assert (cli(*words).code, cli(*words, "--api-key", "open-sesame").code) == (3, 0)
