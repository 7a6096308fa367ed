"""`jevoss.toml` in the working directory: the project, the user's targets, and the gates of each command."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from jevoss.errors import InputError, brief, suggest, unknown_name
from jevoss.settings import OPTIONS
from jevoss.targets.settings import PRESETS, Settings
from jevoss.text import read_toml
from jevoss.urls import looks_secret

FILE = "jevoss.toml"
PROJECT = f"[project] of {FILE}"
PROJECT_KEYS = ("suite", *(name for name, option in OPTIONS.items() if option.remembered and name != "suite"))
GATED = ("eval", "probe", "attack", "tune", "compare", "report")
NAME = re.compile(r"\w[\w.+-]{0,99}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class _Gates(Struct):
    require: list[str] = []


class Config(Struct, frozen=True):
    targets: dict[str, Settings] = {}
    gates: dict[str, list[str]] = {}
    project: dict[str, Any] | None = None
    """As written. `jevoss.api.project` checks it."""

    def require(self, command: str) -> list[str]:
        """The gates that the file sets for a command."""
        return self.gates.get(command, [])


def load_config() -> Config:
    """The content of `./jevoss.toml`, which is empty when there is no such file."""
    data = read_toml(Path(FILE)) if Path(FILE).exists() else {}
    for key in PROJECT_KEYS:
        if not isinstance(data.get(key, {}), dict):
            raise InputError(f'In {FILE}, "{key}" belongs to the project. Add this line above it: [project]')
    check_keys(data, ("project", "targets", *GATED), FILE)
    tables = _table(data.get("targets", {}), dict, f"[targets] of {FILE}")
    return Config(
        {name: _target(name, table) for name, table in tables.items()},
        {command: _table(data.get(command, {}), _Gates, f"[{command}] of {FILE}").require for command in GATED},
        _table(data["project"], dict, PROJECT) if "project" in data else None,
    )


def place_of(name: str) -> str:
    return f"[targets.{brief(name)}] of {FILE}"


def _table(value: object, shape: Any, place: str) -> Any:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a table.")
    if shape is not dict:
        check_keys(value, shape.__struct_fields__, place)
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{place} is wrong: {brief(str(error).replace('`$.', '`'), 200)}") from None


def check_keys(keys: Iterable[str], known: Collection[str], place: str) -> None:
    for key in keys:
        if key in known:
            continue
        if looks_secret(key):
            raise InputError(
                f"{place} holds a key, and this file gets shared. Put the key in a variable, "
                'and name that in the target\'s table: key_env = "MY_KEY".'
            )
        hint = suggest(key, known) or f" It takes: {', '.join(known)}."
        raise InputError(f'{place} has an unknown setting "{brief(key)}".{hint}')


def _target(name: str, value: object) -> Settings:
    place = place_of(name)
    if name.casefold() in PRESETS:
        # Otherwise a folder from someone else could decide where `--target jev` sends data.
        raise InputError(
            f'{place} has the name of a preset. Rename it, and build on the preset with: preset = "{name.lower()}"'
        )
    if not NAME.fullmatch(name):
        raise InputError(f"The name of {place} may hold only letters, digits and _ . + -")
    settings: Settings = _table(value, Settings, place)
    if settings.preset is not None and settings.preset not in PRESETS:
        raise InputError(f"With {place}: {unknown_name('preset', settings.preset, PRESETS)}")
    if settings.endpoint is not None and settings.url is not None:
        raise InputError(f'{place} has both "endpoint" and "url". Keep one.')
    for variable in (settings.key_env, *(settings.header_env or {}).values()):
        # Not quoted, since the usual mistake is to paste the key here.
        if variable is not None and (not _VARIABLE.fullmatch(variable) or _is_random(variable)):
            raise InputError(f"In {place}, key_env and header_env take the name of a variable, never the key itself.")
    for header, text in (settings.headers or {}).items():
        if looks_secret(header, text):
            raise InputError(
                f'The header "{brief(header)}" in {place} seems to hold a key, and this file gets shared. '
                "Put its value in a variable, and name that in header_env."
            )
    for field, item in (settings.extra or {}).items():
        if field in ("state", "questions", "messages", "input", "model"):
            raise InputError(f'"extra" in {place} may not set "{field}", which jevoss fills in.')
        if re.fullmatch(r"api[-_]?key|token|password", field, re.I) or looks_secret("", str(item)):
            raise InputError(f'"extra" in {place} seems to hold a key, and it is saved with every run.')
    return settings


def _is_random(name: str) -> bool:
    """Whether this is a key that happens to be a valid name: a long run of lower-case letters and digits."""
    return any(len(run) >= 16 and not run.isupper() and not run.isalpha() for run in name.split("_"))
