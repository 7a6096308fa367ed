"""Install jevoss as users do, with no extras and outside the checkout, and run its main jobs against a server."""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPO))

from tests.support.models import first_option  # noqa: E402
from tests.support.server import serving  # noqa: E402
from tests.support.tutorial import run_tutorial  # noqa: E402


def check(requirement, folder):
    def jevoss(*words, code=0):
        done = subprocess.run([scripts / "jevoss", *words], cwd=folder, capture_output=True, encoding="utf-8")
        assert done.returncode == code, f"jevoss {words} exited with {done.returncode}:\n{done.stderr}"
        return done

    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.run([scripts / "python", "-m", "pip", "install", "--quiet", requirement], cwd=folder, check=True)
    assert "banking77" in jevoss("suites").stdout
    (folder / "fancyzhx" / "ag_news").mkdir(parents=True)
    with serving(first_option) as url:
        report = json.loads(jevoss("probe", "starter", "--endpoint", url, "--json", "--out", "report.html").stdout)
        assert "[suites]" in jevoss("eval", "agnews", "--endpoint", url, "--data-dir", ".", code=2).stderr
    assert report["probes"]["permutation"]["verdict"] == "weak"
    assert "<svg" in (folder / "report.html").read_text(encoding="utf-8")
    assert "[local]" in jevoss("eval", "starter", "--backend", "local", code=2).stderr
    assert "[transformers]" in jevoss("eval", "starter", "--target", "transformers:model", code=2).stderr
    run_tutorial([scripts / "jevoss"], folder)
    log = REPO / "tests" / "logs" / "data" / "otlp.jsonl"
    assert json.loads(jevoss("import", log, "--run", "imported", "--json").stdout)["log"]["calls"]
    jevoss("label", "traffic", "--count", "5", "--out", "sheet.xlsx")
    print(f"{requirement} installs and runs")


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    subprocess.run([sys.executable, "-m", "build", "--outdir", root, REPO], check=True, stdout=subprocess.DEVNULL)
    check(str(next(root.glob("*.whl"))), root / "wheel")
    check(f"git+{REPO.as_uri()}", root / "git")
