"""What can be said about a target, the presets, and `jevoss.toml`, which also holds the project and its gates."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from jevoss import urls
from jevoss.backends import BACKENDS, backend_of
from jevoss.backends.base import Backend
from jevoss.data.text import read_toml
from jevoss.errors import InputError, brief, suggest, unknown_name
from jevoss.settings import OPTIONS
from jevoss.target import DEFAULT_ENDPOINT, Mode, Price, Reasoning, Target
from jevoss.urls import OPENAI, TYPESAFE, looks_secret

_HOW_TO_ASK = ("mode", "samples", "reasoning", "workers", "rate", "timeout", "ipv4", "sure")

FILE = "jevoss.toml"
PROJECT = f"[project] of {FILE}"
PROJECT_KEYS = ("suite", *(name for name, option in OPTIONS.items() if option.remembered and name != "suite"))
GATED = ("eval", "probe", "attack", "tune", "compare", "report")
NAME = re.compile(r"\w[\w.+-]{0,99}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class TargetTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[targets.NAME]` table. None is "not given"."""

    preset: str | None = None
    backend: str | None = None
    endpoint: str | None = None
    url: str | None = None
    """Like `endpoint`, but posted to exactly as written."""
    model: str | None = None
    key_env: str | None = None
    headers: dict[str, str] | None = None
    header_env: dict[str, str] | None = None
    extra: dict[str, Any] | None = None
    mode: Mode | None = None
    samples: int | None = None
    reasoning: Reasoning | None = None
    workers: int | None = None
    rate: float | None = None
    timeout: float | None = None
    ipv4: bool | None = None
    price: str | float | Price | None = None
    calibration: str | None = None
    fallback: str | None = None
    sure: float | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


PRESETS = {
    "jev": TargetTable(backend="systemone"),
    "kev": TargetTable(backend="systemone", endpoint="http://127.0.0.1:8008"),
    "deem": TargetTable(backend="systemone", endpoint=DEFAULT_ENDPOINT),
    # Left to route by language, Laya could change checkpoint when a probe changes the text.
    "laya": TargetTable(backend="systemone", endpoint=DEFAULT_ENDPOINT, model="english"),
    "haiku": TargetTable(backend="anthropic", model="claude-haiku-5-5"),
    "opus": TargetTable(backend="anthropic", model="claude-opus-5-5"),
    "openai-decisions": TargetTable(backend="openai-decisions"),
    "local": TargetTable(backend="local"),
}
# The variables that these servers read their optional key from. They go only to this machine.
SERVER_KEYS = {"kev": "KEV_API_KEY", "deem": "JEVALT_API_KEY", "laya": "LAYA_API_KEY"}
# Presets that stand for a vendor whose address is not their backend's default.
PRESET_VENDORS = {"jev": TYPESAFE}


def with_preset(settings: TargetTable) -> TargetTable:
    """`settings`, with its preset's values for whatever it leaves out."""
    return replace(PRESETS[settings.preset], **settings.given()) if settings.preset else settings


def locate(settings: TargetTable, backend: type[Backend]) -> urls.Address | None:
    """Where calls are posted: the address given, or else the preset's vendor's, or else the backend's default."""
    if settings.url is not None:
        return urls.parse(settings.url, 'The "url"')
    vendor = PRESET_VENDORS.get(settings.preset or "") or (None if backend.default_endpoint else backend.vendor)
    if settings.endpoint is None and vendor is not None:
        return urls.complete(vendor.base() or urls.parse(vendor.home), backend.route, versioned=vendor is OPENAI)
    written = backend.default_endpoint if settings.endpoint is None else settings.endpoint
    return None if written is None else urls.complete(urls.parse(written), backend.route)


def with_options(target: Target, options: Mapping[str, Any]) -> Target:
    """`target` with those of the options that say how to ask it, and not where. None is "not given"."""
    changes = {name: OPTIONS[name].parse(name, options[name]) for name in _HOW_TO_ASK if options.get(name) is not None}
    if "sure" in changes:
        changes["fallback_below"] = changes.pop("sure")
    if options.get("price") is not None:
        changes["price"] = _price(options["price"])
    if options.get("calibration") is not None:
        from jevoss.policy.calibration import load_calibration

        changes["calibration"] = load_calibration(options["calibration"])
    target = replace(target, **changes)
    if target.mode not in (modes := backend_of(target).modes):
        others = " or ".join(name for name, backend in BACKENDS.items() if target.mode in backend.modes)
        raise InputError(
            f"Mode {target.mode} works with only the {others} backend, not {target.backend}. "
            f"Choose from: {', '.join(modes)}."
        )
    if target.mode == "logprobs" and target.thinks:
        raise InputError("Mode logprobs reads the first token of the reply, so reasoning must be off.")
    return target


def _price(value: object) -> Price:
    parts = str(value).replace("$", "").strip().split(",", 1)
    with suppress(ValueError, TypeError):
        price = value if isinstance(value, Price) else Price(*map(float, parts))
        decimal_comma = parts[0] == "0" and price.output > 0  # "0,042" does not mean 0 for input and 42 for output.
        if not decimal_comma and all(part is None or 0 <= part < 1e6 for part in astuple(price)):
            return price
    raise InputError(
        f'The price "{brief(value)}" is not IN or IN,OUT in dollars per million tokens, with a decimal point, '
        "such as 0.042 or 0.10,0.50."
    )


class _Gates(Struct):
    require: list[str] = []


class Config(Struct, frozen=True):
    targets: dict[str, TargetTable] = {}
    gates: dict[str, list[str]] = {}
    project: dict[str, Any] | None = None
    """As written. `jevoss.project` checks it."""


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


def _target(name: str, value: object) -> TargetTable:
    place = place_of(name)
    if name.casefold() in PRESETS:
        # Otherwise a folder from someone else could decide where `--target jev` sends data.
        raise InputError(
            f'{place} has the name of a preset. Rename it, and build on the preset with: preset = "{name.lower()}"'
        )
    if not NAME.fullmatch(name):
        raise InputError(f"The name of {place} may hold only letters, digits and _ . + -")
    settings: TargetTable = _table(value, TargetTable, place)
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
