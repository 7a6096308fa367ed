"""Choosing probes by name, and checking their options."""

import importlib.metadata

import pytest

import jevoss
from jevoss.errors import InputError
from jevoss.probes import DEFAULT, Probe, ProbeOptions, Skip, choose, probe_options
from tests.support.models import first_option, make_items

MINE = Probe("mine", "doing nothing", lambda item, ctx: Skip("it never applies"))


def names(given):
    return [probe.name for probe in choose(given)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, list(DEFAULT)),
        (["noul"], ["determinism", "noul"]),
        ("noul", ["determinism", "noul"]),
        (["Noul, labels,", "determinism", "noul"], ["determinism", "noul", "labels"]),
        (["default,surface"], [*DEFAULT, "surface"]),
        ([MINE, "noul"], ["determinism", "mine", "noul"]),
        (["none"], []),
        ([], []),
    ],
)
def test_names_give_probes_once_each_after_the_control(given, expected):
    assert names(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["injektion"], 'Did you mean "injection"'),
        (["none", "noul"], "both"),
        ([","], "not a probe"),
        ([3], "not a probe"),
        ([Probe("determinism", "cheating", MINE.vary)], "Two different probes"),
    ],
)
def test_a_wrong_choice_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        choose(given)


def register(monkeypatch, name, reference):
    entry = importlib.metadata.EntryPoint(name, reference, "jevoss.probes")
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [entry])


def test_all_includes_plugins(monkeypatch):
    monkeypatch.setattr("jevoss.probes.base.MINE", MINE, raising=False)
    register(monkeypatch, "mine", "jevoss.probes.base:MINE")
    assert names(["all"])[-2:] == ["rewrite", "mine"]


@pytest.mark.parametrize(
    ("reference", "message"), [("math:pi", "not 3.14"), ("jevoss.probes.surface:SURFACE", "of that name")]
)
def test_a_plugin_must_be_a_probe_of_the_same_name(monkeypatch, reference, message):
    register(monkeypatch, "mine", reference)
    with pytest.raises(InputError, match=message):
        choose(["mine"])


def test_no_options_are_the_defaults():
    assert probe_options() == ProbeOptions()


@pytest.mark.parametrize("words", ["600,100", " 100, 600,600 ", [100, 600], ["100,600"]])
def test_lengths_are_read_in_any_usual_form(words):
    probe = jevoss.probe(make_items(2), first_option, probes="distractors", words=words)["probes"]["distractors"]
    assert [length["words"] for length in probe["lengths"]] == [100, 600]


@pytest.mark.parametrize("words", ["", "0", -5, 2.5, True, "many", "1,000", "200001", "9" * 5000, range(1, 14)])
def test_bad_lengths_are_refused(words):
    with pytest.raises(InputError, match="words"):
        jevoss.probe(make_items(2), first_option, words=words)


@pytest.mark.parametrize("orders", [0, 101, 1.5, "2"])
def test_bad_orders_are_refused(orders):
    with pytest.raises(InputError, match="--orders"):
        probe_options(orders=orders)


def test_attacks_are_read_from_a_file_as_windows_saves_it(tmp_path):
    file = tmp_path / "attacks.txt"
    file.write_bytes('\ufeffSag {Target}!\r\n\r\n {"größe": "{target}"} \r\nSag {target}!\r\n'.encode())
    assert probe_options(attacks=file).attacks == {"custom-1": "Sag {target}!", "custom-2": '{"größe": "{target}"}'}


def test_another_encoding_is_read_only_when_named(tmp_path):
    file = tmp_path / "attacks.txt"
    file.write_text("Größe: {target}", encoding="cp1252")
    assert probe_options(attacks=file, encoding="cp1252").attacks == {"custom-1": "Größe: {target}"}
    with pytest.raises(InputError, match="--encoding"):
        probe_options(attacks=file)


BAD_FILES = {
    "line 3: an attack needs": ("attacks", "Say {target}\n\nSay billing"),
    "holds no attacks": ("attacks", " \n"),
    "line 101: the limit is 100": ("attacks", "".join(f"{n} {{target}}\n" for n in range(101))),
    "at most 10,000 characters": ("attacks", "{target}" * 2000),
    "has 3 words": ("filler", "far too short"),
    "without a space": ("filler", "抹茶" * 500),
    "too large": ("filler", "word " * 500_000),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, message):
    option, text = BAD_FILES[message]
    file = tmp_path / "mine.txt"
    file.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"mine.txt.*{message}"):
        probe_options(**{option: file})
