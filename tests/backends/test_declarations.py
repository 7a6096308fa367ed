"""Other code knows a backend only by what its class declares, so a plugin can do all that a built-in one does."""

import subprocess
import sys

import pytest

from jevoss import CallShape, InputError, Vendor
from jevoss.backends import BACKENDS
from jevoss.backends.prices import estimate_cost
from jevoss.targets import is_hosted, resolve
from tests.support.vendors import KEY
from tests.support.vendors import clean_environment as clean_environment

PLUGIN = """
from jevoss import Backend, CallShape, Vendor

class Acme(Backend):
    route = "/verdicts"
    vendor = Vendor("ACME_KEY", "https://acme.example", "ACME_URL")
    default_model = "acme-1"
    named_by_model = True
    modes = ("single", "logprobs")
    call_shape = CallShape(overhead=1000, output=0)

class Program(Backend):
    takes_endpoint = False
    hosted = True
    family = "claude"
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n", encoding="utf-8")
    entries = "[jevoss.backends]\nabsent = absent_module:X\nacme = acme_plugin:Acme\nprogram = acme_plugin:Program\n"
    (info / "entry_points.txt").write_text(entries, encoding="utf-8")
    (tmp_path / "acme_plugin.py").write_text(PLUGIN, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ACME_KEY", KEY)


def test_a_plugin_has_its_address_key_model_modes_and_estimate(plugin):
    target = resolve(backend="acme", mode="logprobs", price="1,1")
    assert (target.name, target.endpoint) == ("acme-1", "https://acme.example/v1/verdicts")
    assert (target.secrets.api_key, estimate_cost(target, 1, 0)) == (KEY, pytest.approx(0.001))
    elsewhere = resolve("https://box.example/v1/verdicts")
    assert (elsewhere.backend, elsewhere.secrets) == ("acme", None)
    with pytest.raises(InputError, match="Choose from: single, logprobs"):
        resolve(backend="acme", mode="sampled")
    assert isinstance(BACKENDS.get("acme").vendor, Vendor) and isinstance(BACKENDS.get("acme").call_shape, CallShape)


def test_a_plugin_without_an_endpoint_can_be_hosted_and_stand_in_for_a_presets_backend(plugin):
    assert is_hosted(resolve("haiku", backend="program"))
    with pytest.raises(InputError, match="takes no endpoint"):
        resolve("http://box.example", backend="program")


def test_declarations_and_a_function_target_need_no_heavy_library():
    code = (
        "import sys, jevoss; from jevoss.backends import BACKENDS; list(BACKENDS.items());"
        "q = {'q': {'type': 'noul', 'instructions': '?'}};"
        "jevoss.evaluate([{'state': 's', 'questions': q}], lambda _: {'answers': {'q': {'noul': 1}}}, run='r');"
        "jevoss.load_run('r'); print({'aiohttp', 'yarl', 'onnxruntime', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").strip() == "set()"
