"""Checking `[project]`: its values, and what a file from someone else may choose.

Its keys are the options whose definitions say that they are remembered.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from jevoss import urls
from jevoss.atomic import is_hidden, is_inside
from jevoss.backends.prices import estimate_cost
from jevoss.data import builtin_manifests
from jevoss.data.items import Source
from jevoss.data.manifest import option_files, source_files
from jevoss.data.request import is_json
from jevoss.errors import InputError, as_json, brief, flag
from jevoss.settings import OPTIONS, Option
from jevoss.settings.option import Remembered
from jevoss.target import Target
from jevoss.targets import is_hosted
from jevoss.targets.config import PRESETS, PROJECT, PROJECT_KEYS, SERVER_KEYS, TargetTable, check_keys, load_config
from jevoss.targets.specs import names_function
from jevoss.urls import VENDORS, variable

Project = Mapping[str, Any]
"""Checked values, by the names of their options."""

_ADDRESSES = ("target", "endpoint", "fallback")


def checked_project(table: Mapping[str, Any]) -> Project:
    project: dict[str, Any] = {}
    for key, value in table.items():
        name = _option_name(key)
        if name in project:
            raise InputError(f"{PROJECT} sets {name} twice.")
        try:
            project[name] = _checked(name, OPTIONS[name], value)
        except InputError as error:
            raise InputError(f"In {PROJECT}: {error}") from None
    if "suite" not in project and (names := list(part_of(project, "data", "goal"))):
        raise InputError(f'{PROJECT} sets {names[0]}, but names no data. Add a line such as: suite = "cases.csv"')
    return {name: project[name] for name in PROJECT_KEYS if name in project}


def part_of(values: Project, *parts: Remembered) -> dict[str, Any]:
    return {name: value for name, value in values.items() if OPTIONS[name].remembered in parts}


def names_file(name: str, value: Any) -> bool:
    return OPTIONS[name].reads and not (name == "questions" and is_json(value))


def masked(values: Project) -> dict[str, Any]:
    """Without the parts of addresses that could be tokens."""
    return {
        name: urls.masked(value) if name in _ADDRESSES and "://" in value else value for name, value in values.items()
    }


def _option_name(key: str) -> str:
    name = key.replace("-", "_")
    if name in PROJECT_KEYS:
        return name
    if name == "require":
        advice = "Put it under the name of its command, such as [probe]."
    elif name == "data":
        advice = 'The data is called "suite".'
    elif name in OPTIONS and not urls.looks_secret(name):
        advice = f"Give {flag(name)} on the command line."
    elif name in TargetTable.__struct_fields__:
        advice = 'Put it under [targets.NAME], and write here: target = "NAME"'
    else:
        check_keys([key], PROJECT_KEYS, PROJECT)
    raise InputError(f'{PROJECT} cannot set "{brief(key)}". {advice}')


def _checked(name: str, option: Option, value: Any) -> Any:
    if option.repeatable and name != "suite":
        values = option.split([value]) if isinstance(value, str) else value
        if not (isinstance(values, list) and values and all(_is_text(each) or type(each) is int for each in values)):
            raise InputError(f"{name} must be text in quotes, or a list of such texts, not {as_json(value)}.")
        return option.parse(name, values)
    if not option.metavar:
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {as_json(value)}.")
    elif option.cli_type in (int, float):
        if type(value) not in (int, float):
            raise InputError(f"{name} must be a number, without quotes, not {as_json(value)}.")
    elif name == "price" and type(value) in (int, float):
        value = str(value)
    elif not _is_text(value):
        # An address in the wrong form may still hold a password.
        shown = "" if name in _ADDRESSES else f", not {as_json(value)}"
        raise InputError(f"{name} must be text in quotes{shown}.")
    elif name in _ADDRESSES:
        _check_address(name, value)
    elif name == "suite" or names_file(name, value):
        value = _checked_path(name, value)
    return option.parse(name, value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _check_address(name: str, value: str) -> None:
    if names_function(value):
        raise InputError(f"{name} names a function, and a file may not run code. Give it with {flag(name)}.")
    if name == "endpoint" or "://" in value:
        named = name != "endpoint" and "=" in value.partition("://")[0]
        address = urls.parse(value.partition("=")[2] if named else value, name)
        if address.basic or any(urls.looks_secret(*pair) for pair in parse_qsl(urlsplit(address.url).query)):
            raise InputError(
                f"{name} holds a password or a key, and this file gets shared. "
                "Put that in a variable, and name it as key_env or header_env under [targets.NAME]."
            )


def _checked_path(name: str, value: str) -> str:
    if any(character < " " for character in value):
        raise InputError(f"{name} holds a control character: {as_json(value)}. Write / in a path, not a backslash.")
    path = os.path.expanduser(value)  # noqa: PTH111 (never raises)
    if name == "policy" and not (Path(path).suffix.lower() == ".json" and is_inside(path)):
        raise InputError(f"policy must be a .json file inside this folder, since tune writes it, not {as_json(value)}.")
    return path


def as_toml(name: str, value: Any, encoding: str = "utf-8") -> str:
    """What `encoding` cannot show is escaped. Raises `UnicodeError` for a file's name that is not text."""
    if isinstance(value, tuple):
        items = ", ".join(as_toml(name, each, encoding) for each in value)
        # A lone text would be split at its commas and trimmed, as on the command line.
        return items if len(value) == 1 and OPTIONS[name].split([value[0]]) == [value[0]] else f"[{items}]"
    if not isinstance(value, str):
        return str(value).lower()
    return f'"{"".join(_escaped(character, encoding) for character in value.encode().decode())}"'


def _escaped(character: str, encoding: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable() and character.encode(encoding, "ignore"):
        return character
    return {"\n": "\\n", "\t": "\\t"}.get(character, f"\\U{ord(character):08X}")


def objection_to(target: Target, data: Project, *, price_given: bool = False) -> str | None:
    """Why the file alone may not choose this target. `data` is what it says about the data to send."""
    return next(_objections(target, data, price_given), None)


def _objections(target: Target, data: Project, price_given: bool) -> Iterator[str]:
    tables = load_config().targets
    for link in target.chain():
        table = tables.get(link.name, TargetTable())
        for name in filter(None, (link.key_env, *(table.header_env or {}).values())):
            if link.url and not _is_meant_for(name, link.url, any_path=table.url is not None):
                address = "/".join(str(link.endpoint).split("/")[:3])
                yield f"it would send {name} to {address}, and the variable {name}_URL is not set to that address"
        if link.price and not (price_given and link is target) and _has_known_price(link):
            yield f"it sets the price of {brief(link.name)}, which could hide what a run costs"
    if is_hosted(target):
        for path in _files(data):
            if not is_inside(path):
                yield f"it would send {brief(path, 200)}, which is outside this folder, to another machine"
            # A link or a manifest could lead to the user's .env or .git/config.
            elif is_hidden(path):
                yield f"it would send the hidden file {brief(path, 200)} to another machine"


def _is_meant_for(name: str, url: str, *, any_path: bool) -> bool:
    """With `any_path`, the address could be a part of the vendor's API that does something other than answer."""
    if (allowed := variable(f"{name}_URL")) and urls.is_under(url, urls.parse(allowed, f"{name}_URL").url):
        return True
    if any(key == name and urls.is_under(url, str(PRESETS[preset].endpoint)) for preset, key in SERVER_KEYS.items()):
        return True
    return not any_path and any(vendor.key_env == name and vendor.serves(url) for vendor in VENDORS)


def _has_known_price(link: Target) -> bool:
    is_vendor = any(vendor.key_env == link.key_env for vendor in VENDORS)
    return is_vendor or bool(estimate_cost(replace(link, price=None), 1, 0))


def _files(data: Project) -> tuple[str, ...]:
    source = Source(data.get("suite", ""), questions=data.get("questions"), data_dir=data.get("data_dir"))
    return source_files(source) if source.name and source.name not in builtin_manifests() else option_files(source)
