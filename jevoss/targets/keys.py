"""Which key and headers a target gets. Neither a `jevoss.toml` nor a saved run is trusted with a vendor's key."""

import re

from msgspec.structs import replace

from jevoss import urls
from jevoss.errors import InputError, brief
from jevoss.target import DecideFunction, Secrets, Target, is_loopback
from jevoss.targets.config import load_config, place_of
from jevoss.targets.options import tune
from jevoss.targets.settings import PRESETS, SERVER_KEYS, Settings, locate, with_preset
from jevoss.vendors import guard, variable, vendor_at

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# These would change where a request goes or how it is framed.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "content-encoding")


def connect(target: Target, settings: Settings, api_key: str | None, basic: str | None = None) -> Target:
    """`target` with its secrets.

    A key that is needed but not set leaves `key_env` without a key. The backend refuses that when it opens, so a
    dry run needs no key.
    """
    url, place = target.endpoint, place_of(target.name)
    if api_key is not None:
        api_key = check_value(api_key, "The API key") or None
    if url is None:
        if settings.key_env and not api_key:
            raise InputError(f"{place} has a key_env, but no endpoint to send the key to.")
        return replace(target, key_env=None, secrets=Secrets(api_key) if api_key else None)
    headers = _headers(settings, url, place)
    if basic:
        if api_key or settings.key_env:
            raise InputError("The endpoint holds a user name and password, and there is an API key too. Give one.")
        headers["Authorization"] = basic
    key_env = None
    if not api_key and settings.key_env:
        key_env = settings.key_env
        guard(key_env, url, place)
    elif not api_key and not headers.keys() & {"Authorization", "X-Api-Key"}:
        key_env = _usual_variable(url, target.backend, settings.preset)
    if key_env:
        api_key = check_value(variable(key_env) or "", key_env) or None
    return replace(target, key_env=key_env, secrets=Secrets(api_key, headers) if api_key or headers else None)


def check_value(value: object, what: str) -> str:
    """A value that a header can carry. Messages never quote it."""
    if not isinstance(value, str):
        raise InputError(f"{what} must be text.")
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{what} holds a line break or another character that is not plain ASCII. Copy it again.")
    return value


def _usual_variable(url: str, backend: str, preset: str | None) -> str | None:
    if is_loopback(url) and variable(SERVER_KEYS.get(preset or "")):
        return SERVER_KEYS[preset or ""]
    vendor = vendor_at(url, backend)
    # A server that the base URL variable names may well need no key.
    if vendor and (variable(vendor.key_env) or urls.is_under(url, vendor.home)):
        return vendor.key_env
    return None


def _headers(settings: Settings, url: str, place: str) -> dict[str, str]:
    given = dict(settings.headers or {})
    for header, name in (settings.header_env or {}).items():
        guard(name, url, place)
        value = variable(name)
        if value is None:
            raise InputError(f'{name} is not set, and {place} takes the header "{brief(header)}" from it.')
        given[header] = value
    for header in given:
        if not _HEADER_NAME.fullmatch(header) or header.lower() in _RESERVED_HEADERS:
            raise InputError(f'{place} may not set a header named "{brief(header)}".')
    # One spelling a name, so that a header of the user's replaces ours.
    return {name.title(): check_value(value, f'The header "{name}" of {place}') for name, value in given.items()}


def reconnect(saved: Target, *, api_key: str | None = None, function: DecideFunction | None = None) -> Target:
    """A saved target, with the secrets that it would get if it were named today.

    The run may come from someone else, so the variable that it names is never read on its word alone: it must be
    the usual one for that address, or the one that `jevoss.toml` gives a target of that name at that address.
    """
    fallback = saved.fallback
    if fallback is not None:
        fallback = reconnect(fallback, function=None if saved.backend == "function" else function)
    limits = {
        name: value for name in ("samples", "workers", "rate", "timeout") if (value := getattr(saved, name)) is not None
    }
    target = tune(replace(saved.public(), fallback=fallback), limits)
    if saved.calibration is not None:
        from jevoss.calibration import load_calibration

        target = replace(target, calibration=load_calibration(saved.calibration))
    if saved.backend == "function":
        if function is None:
            raise InputError(f'"{brief(saved.name)}" is a Python function. Resume from Python, and pass it again.')
        return replace(target, function=function)
    if saved.endpoint is None:
        if saved.backend in urls.ROUTES:
            raise InputError("The saved run has no endpoint.")
        return connect(target, Settings(), api_key)
    address = urls.parse(saved.endpoint, "The saved run's endpoint")
    settings, basic = _settings_for(saved, address.url)
    target = connect(replace(target, endpoint=address.url), settings, api_key, address.basic or basic)
    if saved.key_env and target.key_env is None and target.secrets is None:
        raise InputError(
            f"The run took its key from {brief(saved.key_env)}, which is not set or is not meant for "
            f"{urls.origin(address.url)[1]}. Set it and resume from the folder with the same jevoss.toml and "
            "variables, or give --api-key."
        )
    return target


def _settings_for(saved: Target, url: str) -> tuple[Settings, str | None]:
    """The settings, and the login in an address, that this machine holds for a saved target."""
    own = None if saved.name in PRESETS else load_config().targets.get(saved.name)
    if own is not None:
        own = with_preset(own)
        address = locate(own, saved.backend)
        if address and urls.complete(address.url, saved.backend) == urls.complete(url, saved.backend):
            return own, address.basic
    preset = next((name for name, key in SERVER_KEYS.items() if key == saved.key_env), None)
    vendor = vendor_at(url, saved.backend)
    base = vendor.base() if vendor else None
    return Settings(preset=preset), base.basic if base and urls.is_under(url, base.url) else None
