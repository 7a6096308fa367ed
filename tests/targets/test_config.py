from pathlib import Path

import pytest

from jevoss.errors import InputError
from jevoss.target import Price
from jevoss.targets import known_targets, resolve
from jevoss.targets.config import load_config
from tests.support.vendors import clean_environment as clean_environment

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "targets").glob("*.toml"))


def write(text, encoding="utf-8"):
    Path("jevoss.toml").write_text(text, encoding=encoding)


def test_without_a_file_there_are_only_presets_and_no_gates():
    assert known_targets() == ["jev", "kev", "deem", "laya", "haiku", "opus", "openai-decisions", "local"]
    assert load_config().gates["eval"] == []


def test_gates_belong_to_their_command_and_a_byte_order_mark_is_harmless():
    write('[probe]\r\nrequire = ["accuracy>=0.9"]\r\n', "utf-8-sig")
    assert [load_config().gates[command] for command in ("probe", "eval")] == [["accuracy>=0.9"], []]


def test_options_beat_the_file_which_beats_its_preset():
    write(
        '[targets."wähler"]\npreset = "laya"\nmode = "shuffled"\nsamples = 4\nworkers = 2\nextra = { max_len = 2048 }\n'
        'price = { input = 1, cache_read = 0.1 }\nfallback = "opus"\nsure = 0.7'
    )
    target = resolve("wähler", workers=9)
    assert (target.name, target.model, target.mode, target.samples) == ("wähler", "english", "shuffled", 4)
    assert (target.workers, target.extra, target.price) == (9, {"max_len": 2048}, Price(1, cache_read=0.1))
    assert (target.fallback.name, target.fallback_below) == ("opus", 0.7)


def test_a_url_is_posted_to_as_written():
    write('[targets.g]\nurl = "https://box.example/api/v1/decisions?v=2"')
    assert (resolve("g").endpoint, resolve("g").backend) == ("https://box.example/api/v1/decisions?v=2", "systemone")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[targets.t\n", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "nested too deeply|not valid TOML"),
        ("[target.t]", 'Did you mean "targets"'),
        ("targets = 1", "must be a table"),
        ("[eval]\nrequires = []", r'\[eval\].*Did you mean "require"'),
        ('[eval]\nrequire = "accuracy>0"', "Expected `array`.*`require`"),
        ("[targets.Jev]", "name of a preset"),
        ('[targets."http://box"]', "may hold only"),
        ('[targets.t]\nendpiont = "x"', r'\[targets.t\].*Did you mean "endpoint"'),
        ('[targets.t]\nkeyenv = "X"', 'Did you mean "key_env"'),
        ('[targets.t]\nworkers = "4"', r"\[targets.t\].*`workers`"),
        ("[targets.t]\nworkers = 0", r"\[targets.t\].*workers must be"),
        ('[targets.t]\nendpoint = "box"', r"\[targets.t\].*must start with http"),
        ('[targets.t]\nbackend = "opnai"', r'\[targets.t\].*Did you mean "openai"'),
        ('[targets.t]\npreset = "jevv"', 'Did you mean "jev"'),
        ('[targets.t]\nurl = "http://a"\nendpoint = "http://a"', "Keep one"),
        ('[targets.t]\nfallback = "t"', "form a loop"),
        ('[targets.t]\nextra = { state = "x" }', 'may not set "state"'),
        ('[targets.t]\nheaders = { Host = "x" }', 'may not set a header named "Host"'),
        ('[targets.t]\nheaders = { X = "a\\r\\nb" }', "line break"),
        ('[targets.t]\nheader_env = { X = "NOT_SET_ANYWHERE" }', "NOT_SET_ANYWHERE is not set"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_explained_with_its_place(text, message):
    write(text)
    with pytest.raises(InputError, match=message):
        resolve("t")


def test_a_file_that_is_not_utf8_is_named():
    write("[targets.t]", "utf-16")
    with pytest.raises(InputError, match=r"jevoss\.toml is not UTF-8"):
        load_config()


@pytest.mark.parametrize(
    "setting",
    [
        'api_key = "hunter2"',
        'key = "hunter2"',
        'key_env = "sk-hunter2"',
        'key_env = "ts_hunter2a8f3k2m9x7q1"',
        'headers = { Authorization = "hunter2" }',
        'headers = { X-Api-Key = "hunter2" }',
        'headers = { X-Pass-Through = "Bearer hunter2" }',
        'header_env = { Authorization = "Bearer hunter2" }',
        'extra = { api_key = "hunter2" }',
    ],
)
def test_a_key_written_in_the_file_is_refused_and_not_repeated(setting):
    write(f"[targets.t]\n{setting}")
    with pytest.raises(InputError, match="key") as raised:
        load_config()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_target_resolves_with_no_key_set(example):
    write(example.read_text(encoding="utf-8"))
    names = list(load_config().targets)
    assert names and [resolve(name).name for name in names] == names
