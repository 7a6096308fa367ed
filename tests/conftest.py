import gc
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from jevoss.cli import main
from tests.support.comparing import jsonl, nouls, saved  # noqa: F401

# Many tests start jevoss, which would otherwise compile its source each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# As on the command line: idle BLAS threads spin, and most objects never become garbage.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")

# A shell ignores Ctrl-C for jobs in the background, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

REPO = Path(__file__).parent.parent
_OUTSIDE = ("TYPESAFE_", "ANTHROPIC_", "OPENAI_", "OPENROUTER_", "JEVOSS_", "KEV_", "JEVALT_", "LAYA_")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test runs in its own folder, without the developer's keys and addresses."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
        monkeypatch.delenv(name)


@pytest.fixture
def shared_data():
    """Public data that may not be shipped."""
    path = REPO.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the development data is absent")
    return path


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. The result has `code`, `out` and `err`."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run
