"""Which key and headers a target gets. Neither a `jevoss.toml` nor a saved run is trusted with a vendor's key."""

import re

from msgspec.structs import replace

from jevoss import urls
from jevoss.backends import backend_of
from jevoss.errors import InputError, brief
from jevoss.target import Secrets, Target, is_loopback
from jevoss.targets.config import place_of
from jevoss.targets.settings import PRESET_VENDORS, SERVER_KEYS, Settings
from jevoss.vendors import Vendor, guard, variable, vendor_at

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# These would change where a request goes or how it is framed.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "content-encoding")


def connect(
    target: Target, address: urls.Address | None, settings: Settings, api_key: str | None, *, typed: bool = False
) -> Target:
    """`target` at `address`, with its secrets. `typed` says that the address was given as an option.

    A key that is needed but not set leaves `key_env` without a key. The backend refuses that when it opens, so a
    dry run needs no key.
    """
    place, vendor = place_of(target.name), backend_of(target).vendor
    if api_key is not None:
        api_key = check_value(api_key, "The API key") or None
    if address is None:
        if settings.key_env and not api_key:
            raise InputError(f"{place} has a key_env, but no endpoint to send the key to.")
        return replace(target, key_env=None, secrets=Secrets(api_key) if api_key else None)
    url, basic = address
    headers = _headers(settings, url, place, vendor)
    if basic:
        if api_key or settings.key_env:
            raise InputError("The endpoint holds a user name and password, and there is an API key too. Give one.")
        headers["Authorization"] = basic
    key_env = None
    if not api_key and settings.key_env:
        key_env = settings.key_env
        guard(key_env, url, place, vendor)
    elif not api_key and not headers.keys() & {"Authorization", "X-Api-Key"}:
        key_env = _usual_variable(url, vendor, settings.preset)
    if key_env:
        api_key = check_value(variable(key_env) or "", key_env) or None
    target = replace(target, key_env=key_env, vendor=PRESET_VENDORS.get(settings.preset or ""))
    return with_secrets(target, url, api_key, headers, typed=typed, login=bool(basic))


def with_secrets(
    target: Target, url: str, api_key: str | None, headers: dict[str, str], *, typed: bool, login: bool = False
) -> Target:
    """The one place where an address is masked before it enters a `Target`."""
    shown = urls.masked(url)
    real = None if shown == url else url
    secrets = Secrets(api_key, headers, real, typed and bool(real or login))
    return replace(target, endpoint=shown, secrets=secrets if api_key or headers or real else None)


def check_value(value: object, what: str) -> str:
    """A value that a header can carry. Messages never quote it."""
    if not isinstance(value, str):
        raise InputError(f"{what} must be text.")
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{what} holds a line break or another character that is not plain ASCII. Copy it again.")
    return value


def _usual_variable(url: str, usual: Vendor | None, preset: str | None) -> str | None:
    if is_loopback(url) and variable(SERVER_KEYS.get(preset or "")):
        return SERVER_KEYS[preset or ""]
    vendor = vendor_at(url, usual)
    # A server that the base URL variable names may well need no key.
    if vendor and (variable(vendor.key_env) or urls.is_under(url, vendor.home)):
        return vendor.key_env
    return None


def _headers(settings: Settings, url: str, place: str, vendor: Vendor | None) -> dict[str, str]:
    given = dict(settings.headers or {})
    for header, name in (settings.header_env or {}).items():
        guard(name, url, place, vendor)
        value = variable(name)
        if value is None:
            raise InputError(f'{name} is not set, and {place} takes the header "{brief(header)}" from it.')
        given[header] = value
    for header in given:
        if not _HEADER_NAME.fullmatch(header) or header.lower() in _RESERVED_HEADERS:
            raise InputError(f'{place} may not set a header named "{brief(header)}".')
    # Header names ignore case, so they are normalised for the user's header to replace ours.
    return {name.title(): check_value(value, f'The header "{name}" of {place}') for name, value in given.items()}
