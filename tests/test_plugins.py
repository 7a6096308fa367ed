"""The example plugin of the docs, really installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.models import Model, make_items
from tests.support.running import pasted, write_items
from tests.support.server import serving

REPO = Path(__file__).parent.parent
EXAMPLE = REPO / "examples" / "plugin"


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    """Run the command line in a process that has the plugin."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, EXAMPLE], check=True)

    def run(*words):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(REPO)])}
        command = [sys.executable, "-m", "jevoss", *map(str, words)]
        return subprocess.run(command, env=env, capture_output=True, encoding="utf-8")

    return run


def test_the_docs_show_the_example_as_it_is():
    page = (REPO / "docs" / "plugins.md").read_text(encoding="utf-8")
    assert (EXAMPLE / "jevoss_example/sign_off.py").read_text(encoding="utf-8") in page
    assert (EXAMPLE / "pyproject.toml").read_text(encoding="utf-8").split("\n\n", 2)[2] in page


def test_a_plugin_probe_finds_its_weakness_and_the_run_reads_without_it(with_plugin, cli):
    sound, poor = Model(), Model(accuracy=0.3, p=0.6)

    def snob(request):
        return (poor if "phone" in request["state"] else sound)(request | {"state": request["state"].split("\n")[0]})

    with serving(snob) as url:
        words = ["--endpoint", url, "--probes", "sign-off", "--shrink", "--run", "run", "--json"]
        live = json.loads(with_plugin("probe", write_items(make_items(80)), "--limit", "40", *words).stdout)
        probe = live["probes"]["sign-off"]
        assert with_plugin(*pasted(probe["remedy"]["command"])).returncode == 0
    assert probe["verdict"] == "weak"
    assert {name: variant["weak"] for name, variant in probe["variants"].items()} == {"formal": False, "phone": True}
    assert any(finding["shrunk"] for finding in live["findings"] if finding["probe"] == "sign-off")
    assert json.loads(cli("report", "run", "--json").out) == live
    refused = cli("resume", "run")
    assert refused.code == 2
    assert 'no probe "sign-off"' in refused.err


def test_all_includes_a_plugin_probe(with_plugin):
    with serving(Model()) as url:
        words = ["--endpoint", url, "--probes", "all", "--dry-run", "--require", "sign-off.flip_rate<=0.1"]
        assert with_plugin("probe", write_items(make_items(2)), *words).returncode == 0


def test_a_plugin_backend_answers_and_the_run_reads_without_it(with_plugin, cli):
    items = [item | {"state": f"{item['id']} wants {item['targets']['q0']['label']}."} for item in make_items(12)]
    live = json.loads(with_plugin("eval", write_items(items), "--backend", "keywords", "--run", "run", "--json").stdout)
    assert live["target"]["models"] == ["keywords-1"]
    assert live["metrics"]["accuracy"]["value"] == 1
    assert json.loads(cli("report", "run", "--json").out) == live


def test_a_plugin_backend_refuses_what_it_cannot_carry(with_plugin):
    done = with_plugin("eval", write_items(make_items(2, ("noul",))), "--backend", "keywords")
    assert done.returncode == 2
    assert "only choice questions" in done.stderr


def test_a_plugin_that_fails_to_load_is_named_and_spoils_nothing_else(cli, tmp_path, monkeypatch):
    info = tmp_path / "site" / "broken-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[jevoss.probes]\nbroken = absent_module:PROBE\n", encoding="utf-8")
    monkeypatch.syspath_prepend(info.parent)
    with serving(Model()) as url:
        words = ["probe", write_items(make_items(2)), "--endpoint", url]
        assert cli(*words).code == 0
        refused = cli(*words, "--probes", "broken")
    assert refused.code == 2
    assert 'plugin "broken" failed to load' in refused.err
