"""Files and commands for tests that act as a user would."""

import json
import os
import shlex
from pathlib import Path


def write_items(items, name="items.jsonl"):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items), encoding="utf-8")
    return name


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def pasted(command):
    """The arguments of a command that jevoss printed."""
    program, *words = shlex.split(command, posix=os.name != "nt")
    assert program == "jevoss"
    return [word.strip('"') for word in words] if os.name == "nt" else words
