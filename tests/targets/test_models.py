import json
import shlex
from pathlib import Path

import pytest

from jevoss import InputError
from jevoss.targets import resolve
from jevoss.targets.specs import names_function

MINILM = "Xenova/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("backend", "model"),
    [("transformers", "gpt2"), ("transformers", r"C:\runs\a=1"), ("local", MINILM), ("openai", "qwen3:8b")],
)
def test_a_backend_and_a_model_name_a_target(backend, model):
    target = resolve(f"{backend}:{model}")
    assert (target.name, target.backend, target.model) == (model, backend, model)
    assert target.endpoint == resolve(backend=backend, model=model).endpoint


def test_it_takes_options_and_may_be_a_configured_fallback():
    assert resolve("openai:m", endpoint="http://box.example").endpoint == "http://box.example/v1/chat/completions"
    Path("jevoss.toml").write_text('[targets.mine]\nfallback = "transformers:gpt2"')
    assert resolve("mine").fallback.model == "gpt2"


def test_a_backends_name_wins_over_a_modules():
    assert [names_function(spec) for spec in ("local:decide", "local.py:decide", "mine:decide")] == [False, True, True]


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("transformers:", {}, "names no model"),
        ("transformers:a", {"model": "b"}, "--model names another"),
        ("transformers:a", {"backend": "local"}, "uses the transformers backend, not local"),
        ("transformers", {}, "transformers:MODEL"),
    ],
)
def test_mistakes_are_named(spec, options, message):
    with pytest.raises(InputError, match=message):
        resolve(spec, **options)


def test_compare_takes_it_and_its_runs_repeat_and_resume(cli):
    words = [f"local:{MINILM}", f"again=local:{MINILM}", "--suite", "starter", "--limit", 4, "--probes", "none"]
    reports = json.loads(cli("compare", *words, "--run", "runs", "--json").out)["targets"]
    assert [each["target"]["name"] for each in reports] == [MINILM, "again"]
    assert f"--target local:{MINILM}" in reports[0]["settings"]["command"]
    assert cli(*shlex.split(reports[0]["settings"]["command"])[1:]).code == 0
    assert cli("resume", "runs/again", "--limit", 6).code == 0
