import json
import subprocess
import sys

import jevoss
from tests.support.models import Model, make_items
from tests.support.running import write_items


def test_nothing_heavy_is_imported_before_the_first_call(cli):
    words = [
        "eval",
        write_items(make_items(3)),
        "--limit",
        "2",
        "--rate",
        "1.5",
        "--endpoint",
        "http://127.0.0.1:1",
        "--dry-run",
    ]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jevoss", *words, "--json"], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["plans"][0]["items"] == 2
    assert [name for name in ("pydantic", "numpy", "rich", "aiohttp") if f" {name}\n" in done.stderr] == []


def test_a_value_that_is_no_plain_number_is_still_checked(cli):
    done = cli("eval", write_items(make_items(3)), "--limit", "two", "--dry-run")
    assert done.code == 2 and "--limit" in done.err


def test_a_report_imports_nothing_that_sends(cli):
    jevoss.evaluate(make_items(3), Model(), run="r")
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "jevoss", "report", "r"], capture_output=True)
    assert done.returncode == 0 and b" asyncio\n" not in done.stderr
