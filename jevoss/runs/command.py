"""The command lines that repeat a run, or put another request to its target."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jevoss.errors import flag
from jevoss.runs.log import ITEMS
from jevoss.runs.records import Header, LogInfo
from jevoss.settings import OPTIONS
from jevoss.settings.data import DataSettings

_MAY_BE_FILES = ("target", "fallback")


def shell_line(*words: object) -> str:
    """A command for this machine's shell."""
    if os.name == "nt":
        from subprocess import list2cmdline

        # That leaves alone what only the shell reads, such as the > of a gate.
        parts = (list2cmdline([str(word)]) for word in words)
        return " ".join(f'"{part}"' if part[0] != '"' and set(part) & set("<>|&^") else part for part in parts)
    return shlex.join(map(str, words))


def repeat(header: Header, path: str | Path, command: str | None = None, /, **changes: Any) -> str | None:
    """The command that makes the run at `path` again, with `changes` to its options. None if no command can.

    `command` replaces the run's, for the same data and target.
    """
    if header.log:
        return None if command or changes else _log_command(header.log, path)
    if not header.repeatable:
        return None
    source = header.source
    data = {name: getattr(source, name, None) for name in DataSettings.__struct_fields__}
    options = header.settings.explicit() | (header.tuning.options.explicit() if header.tuning else {}) | data | changes
    # A change to how the model is asked is what a remedy is about, so it goes last, where a reader sees it.
    added = [name for name in changes if name not in header.settings.given]
    last = [name for name in added if name != "sure" and OPTIONS[name].is_for("serve")]
    ordered = {name: options[name] for name in [*(n for n in OPTIONS if n in options and n not in last), *last]}
    suite = source.name if source else str(Path(path, ITEMS))
    return shell_line("jevoss", command or header.command, short_path(suite), *flags(ordered))


def _log_command(log: LogInfo, path: str | Path) -> str:
    """Traffic cannot be made again, so without a file to import there is only the report."""
    if log.file is None:
        return shell_line("jevoss", "report", short_path(str(path)))
    return shell_line("jevoss", "import", short_path(log.file), *flags(log.options.explicit()))


def asking(header: Header, command: str, *words: object) -> str | None:
    """Another command for the run's target."""
    if not header.repeatable:
        return None
    # One request needs neither a rate nor a price.
    unused = ("rate", "price") if command == "ask" else ()
    names = [name for name, option in OPTIONS.items() if option.is_for("serve") and name not in unused]
    return shell_line("jevoss", command, *words, *flags(header.settings.explicit(*names)))


def flags(options: Mapping[str, Any]) -> Iterator[str]:
    """The words that give `options` on a command line."""
    for name, value in options.items():
        if value is True:
            yield flag(name)
        elif isinstance(value, tuple):
            # One word is split at its commas, so values that hold any are given one by one.
            joined = OPTIONS[name].commas and value and not any("," in part for part in value)
            for part in [",".join(value)] if joined else value:
                yield from (flag(name), part)
        elif value is not None and value is not False and value != "":
            yield from (
                flag(name),
                short_path(str(value)) if OPTIONS[name].reads or name in _MAY_BE_FILES else str(value),
            )


def short_path(name: str) -> str:
    """A file under the working folder by its relative name, which must not look like an option."""
    path = Path(name)
    if not (path.is_absolute() and path.is_relative_to(Path.cwd())):
        return name
    short = path.relative_to(Path.cwd())
    return os.path.join(os.curdir, short) if str(short).startswith("-") else str(short)  # noqa: PTH118
