"""`jevoss.toml` in the working directory: the project, the user's targets, and the gates of each command."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from jevoss.errors import InputError, brief, suggest
from jevoss.settings import OPTIONS
from jevoss.targets.settings import PRESETS, Settings
from jevoss.text import read_toml
from jevoss.urls import looks_secret

FILE = "jevoss.toml"
PROJECT = f"[project] of {FILE}"
PROJECT_KEYS = ("suite", *(name for name, option in OPTIONS.items() if option.remembered and name != "suite"))
MAX_BYTES = 2**20
GATED = ("eval", "probe", "attack", "tune", "compare", "report")
NAME = re.compile(r"\w[\w.+-]{0,99}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Config(Struct, frozen=True):
    targets: dict[str, Settings] = {}
    gates: dict[str, list[str]] = {}
    project: dict[str, Any] | None = None
    """As written. `jevoss.api.project` checks it."""

    def require(self, command: str) -> list[str]:
        """The gates that the file sets for a command."""
        return list(self.gates.get(command, ()))


def load_config() -> Config:
    """The content of `./jevoss.toml`, which is empty when there is no such file."""
    data = _read()
    for key in (key for key in data if key in PROJECT_KEYS and not isinstance(data[key], dict)):
        raise InputError(f'In {FILE}, "{key}" belongs to the project. Add this line above it: [project]')
    check_keys(data, ("project", "targets", *GATED), FILE)
    tables = _table(data.get("targets", {}), f"[targets] of {FILE}")
    return Config(
        {name: _target(name, table) for name, table in tables.items()},
        {command: _gates(command, data[command]) for command in GATED if command in data},
        _table(data["project"], PROJECT) if "project" in data else None,
    )


def place_of(name: str) -> str:
    return f"[targets.{brief(name)}] of {FILE}"


def _read() -> dict[str, Any]:
    path = Path(FILE)
    if not path.exists():
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{FILE} is larger than {MAX_BYTES >> 20} MiB.")
    return read_toml(path)


def _table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a table.")
    return value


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


def _gates(command: str, value: object) -> list[str]:
    place = f"[{command}] of {FILE}"
    table = _table(value, place)
    check_keys(table, ("require",), place)
    gates = table.get("require", [])
    if not isinstance(gates, list) or not all(isinstance(gate, str) for gate in gates):
        raise InputError(f'{place} needs a list of gates, as in: require = ["accuracy>=0.9"]')
    return gates


def _target(name: str, value: object) -> Settings:
    place = place_of(name)
    if name.casefold() in PRESETS:
        # Otherwise a folder from someone else could decide where `--target jev` sends data.
        raise InputError(
            f'{place} has the name of a preset. Rename it, and build on the preset with: preset = "{name.lower()}"'
        )
    if not NAME.fullmatch(name):
        raise InputError(f"The name of {place} may hold only letters, digits and _ . + -")
    table = _table(value, place)
    check_keys(table, Settings.__struct_fields__, place)
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"{place} is wrong: {brief(str(error).replace('`$.', '`'), 200)}") from None
    if settings.preset is not None and settings.preset not in PRESETS:
        hint = suggest(settings.preset, PRESETS) or f" Choose from: {', '.join(PRESETS)}."
        raise InputError(f'{place} names an unknown preset "{brief(settings.preset)}".{hint}')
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
