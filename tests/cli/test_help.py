import re
import subprocess
import sys

import pytest

from jevoss.commands import COMMANDS, load_command
from jevoss.errors import flag


def flags_in(text):
    return re.findall(r"^  (--[a-z0-9-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_common_options_come_first_and_each_option_is_listed_once(cli, command):
    done, common = cli(command, "--help"), [*map(flag, load_command(command).common)]
    real = [*map(flag, load_command(command).options)]
    assert flags_in(done.out)[: len(common)] == common
    assert sorted(flags_in(done.out)) == sorted([*real, "--help"])
    assert 0 < len(common) <= 15 or len(real) < 5
    assert not re.search(r"<(bool|str|int|float)", done.out)


def test_only_an_option_with_a_value_shows_one(cli):
    shown = cli("probe", "--help").out
    assert re.search(r"^  --limit N  +Use", shown, re.MULTILINE)
    assert re.search(r"^  --dry-run  +Print", shown, re.MULTILINE)


def test_the_commands_are_in_the_order_of_the_loop(cli):
    listed = re.findall(r"^  ([a-z]+)  ", cli("--help").out, re.MULTILINE)
    assert listed[:10] == "eval probe attack compare tune calibrate serve import drift label".split()  # noqa: SIM905
    assert sorted(listed) == sorted(COMMANDS)
    bare = cli()
    assert "1. Measure" in bare.out + bare.err


def test_help_fits_the_terminal(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    assert max(map(len, cli("probe", "--help").out.splitlines())) <= 60


def test_help_is_drawn_without_importing_rich():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jevoss", "--help"], capture_output=True, text=True
    )
    assert "Usage" in done.stdout and " rich.console\n" not in done.stderr
