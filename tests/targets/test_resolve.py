import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyreqwest.http import Url

from jevoss import urls
from jevoss.backends import BACKENDS
from jevoss.errors import InputError
from jevoss.target import Price, Target
from jevoss.targets import is_hosted, resolve
from tests.support.vendors import KEY
from tests.support.vendors import clean_environment as clean_environment


def test_no_options_mean_the_local_server_whatever_the_environment_holds(monkeypatch):
    for name in ("TYPESAFE", "OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
        monkeypatch.setenv(f"{name}_BASE_URL", "not a URL" if name == "TYPESAFE" else "http://127.0.0.1:8000")
    assert resolve(model=None) == Target(name="127.0.0.1:8000", endpoint="http://127.0.0.1:8000/v1/systemone")


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1/systemone", "/v1/systemone/", " \n", "/#top"])
def test_every_usual_way_to_write_an_endpoint_gives_the_same_url(tail):
    assert resolve(endpoint=f"HTTP://Box:81/api{tail}").endpoint == "http://box:81/api/v1/systemone"


@pytest.mark.parametrize(
    ("backend", "route"), [(name, backend.route) for name, backend in BACKENDS.items() if backend.route]
)
def test_a_backend_has_its_path_and_a_full_path_names_its_backend(backend, route):
    url = resolve(endpoint="http://[::1]:81?api-version=2", backend=backend).endpoint
    assert url == f"http://[::1]:81/v1{route}?api-version=2"
    assert (resolve(url).backend, resolve(url).endpoint) == (backend, url)


@pytest.mark.parametrize(
    ("spec", "options", "name", "model"),
    [
        ("new=http://box:81/?a=b", {}, "new", "jev-latest"),
        ("http://box:81/?a=b", {}, "box:81", "jev-latest"),
        ("jev", {"model": "jev-1.14.0"}, "jev", "jev-1.14.0"),
        ("haiku", {"model": "claude-opus-5-5"}, "claude-opus-5-5", "claude-opus-5-5"),
        ("opus", {"backend": "claude-cli"}, "opus", "claude-opus-5-5"),
        ("local", {}, "local", "Xenova/all-MiniLM-L6-v2"),
        (None, {"backend": "local"}, "local", "Xenova/all-MiniLM-L6-v2"),
        (json.dumps, {}, "dumps", "jev-latest"),
    ],
)
def test_a_target_has_a_short_true_name(spec, options, name, model):
    target = resolve(spec, **options)
    assert (target.name, target.model) == (name, model)


def test_options_override_a_resolved_target_and_leave_the_rest():
    first = resolve("http://box:81", api_key=KEY, workers=3, price="$0.10, 0.5")
    assert resolve(first) == first
    second = resolve(first, mode="shuffled", samples=4, rate=2, timeout=5, ipv4=True, sure=0.9)
    assert (second.workers, second.price, second.secrets.api_key) == (3, Price(0.1, 0.5), KEY)
    assert (second.mode, second.samples, second.rate, second.timeout) == ("shuffled", 4, 2, 5)
    assert (second.ipv4, second.fallback_below) == (True, 0.9)


def test_a_calibration_file_is_read_into_the_target():
    Path("c.json").write_text('{"temperatures": {"default": 1.5}}', encoding="utf-8")
    assert resolve(calibration="c.json").calibration == {"temperatures": {"default": 1.5}}


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("hiaku", {}, 'Did you mean "haiku"'),
        ("zzz", {}, "one of: jev, kev"),
        ("anthropic", {}, "use --backend anthropic"),
        ("localhost:8000", {}, "must start with http://"),
        ("", {}, "must start with http://"),
        (7, {}, "not int"),
        ("http://a", {"endpoint": "http://b"}, "Give one"),
        (None, {"endpoint": "ftp://box"}, "must start with http://"),
        (None, {"endpoint": "http://"}, "no valid host"),
        (None, {"endpoint": "http://box:99999"}, "no valid host"),
        (None, {"endpoint": "http://[::1"}, "no valid host"),
        (None, {"endpoint": "http://a b"}, "holds a space"),
        (None, {"endpoint": "http://box/a/%2e%2e/b"}, "step in its path"),
        (None, {"endpoint": "https://api.anthropic.com"}, "Use --backend anthropic"),
        (None, {"endpoint": "http://box/v1/systemone", "backend": "openai"}, "that of the systemone backend"),
        (None, {"backend": "antropic"}, 'Did you mean "anthropic"'),
        (None, {"backend": "function"}, "Name the function"),
        (None, {"backend": "openai"}, "needs --model"),
        ("jev", {"backend": "anthropic"}, "uses the systemone backend"),
        ("local", {"endpoint": "http://box"}, "takes no endpoint"),
        (print, {"api_key": KEY}, "takes no endpoint and no API key"),
        ("haiku", {"mode": "logprobs"}, "only the openai backend"),
        ("http://box/v1/chat/completions", {"mode": "logprobs", "reasoning": "on"}, "reasoning must be off"),
        (None, {"mode": "shufled"}, 'Did you mean "shuffled"'),
        (None, {"samples": 5}, "needs --mode"),
        (None, {"mode": "sampled", "samples": 1}, "from 2 to"),
        (None, {"workers": 0}, "workers must be"),
        (None, {"workers": True}, "workers must be"),
        (None, {"workers": 10**400}, "workers must be"),
        (None, {"rate": float("nan")}, "rate must be"),
        (None, {"timeout": "5"}, "timeout must be"),
        (None, {"sure": 80}, "from 0 to 1"),
        (None, {"model": " "}, "not empty"),
        (None, {"modl": "m"}, 'Did you mean "model"'),
        (None, {"calibration": "missing.json"}, "missing.json"),
        *[(None, {"price": price}, "per million") for price in ("free", "-1", "nan", "0,042", "1,2,3", Price(-1))],
    ],
)
def test_bad_input_is_explained(spec, options, message):
    with pytest.raises(InputError, match=message):
        resolve(spec, **options)


@pytest.mark.parametrize(
    ("spec", "options", "hosted"),
    [
        (None, {}, False),
        ("http://localhost:1", {}, False),
        ("local", {}, False),
        (print, {}, False),
        ("jev", {}, True),
        ("http://192.0.2.1", {}, True),
        (None, {"backend": "claude-cli"}, True),
        ("local", {"fallback": "opus"}, True),
    ],
)
def test_hosted_means_that_data_leaves_this_machine(spec, options, hosted):
    assert is_hosted(resolve(spec, **options)) is hosted


PIECES = ["api.openai.com", "box", "::1", "é", "80", "%2f", "℀", "／", "。", "\\", "\t", *"@:/?#[].=%"]


@settings(derandomize=True, database=None, max_examples=500, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_an_address_is_refused_or_means_the_same_host_to_the_key_rules_and_the_client(pieces):
    try:
        url = resolve(endpoint="https://" + "".join(pieces)).endpoint
    except InputError:
        return
    # The client reads a host that ends in a number as an IP address, or refuses it.
    if not urls.origin(url)[1].rstrip(".").rpartition(".")[2].isdigit() and Url.is_valid(url):
        assert (Url(url).host_str.strip("[]"), Url(url).username) == (urls.origin(url)[1], "")
