"""Which key and headers a target gets. Neither a `jevoss.toml` nor a saved run is trusted with a vendor's key."""

import re
from contextlib import suppress

from msgspec.structs import asdict, replace

from jevoss import urls
from jevoss.backends import FUNCTION_BACKEND, backend_of
from jevoss.errors import InputError, brief
from jevoss.target import DecideFunction, Secrets, Target, is_loopback
from jevoss.targets.config import (
    FILE,
    PRESET_VENDORS,
    PRESETS,
    SERVER_KEYS,
    TargetTable,
    load_config,
    locate,
    with_options,
    with_preset,
)
from jevoss.urls import Vendor, guard, variable, vendor_at

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# These would change where a request goes or how it is framed.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "content-encoding")


def connect(
    target: Target, address: urls.Address | None, settings: TargetTable, api_key: str | None, typed: bool = False
) -> Target:
    """`target` at `address`, with its secrets. `typed` says that the address was given as an option.

    This is the one place where an address is masked before it enters a `Target`. A key that is needed but not set
    leaves `key_env` without a key. The backend refuses that when it opens, so a dry run needs no key.
    """
    key = _header_value(str(api_key or ""), "The API key")
    if address is None:
        if settings.key_env and not key:
            raise InputError("There is a key_env, but no endpoint to send the key to.")
        return replace(target, secrets=Secrets(key) if key else None)
    url, vendor = address.url, backend_of(target).vendor
    headers = _headers(settings, url, vendor)
    if address.basic:
        if key or settings.key_env:
            raise InputError("The endpoint holds a user name and password, and there is an API key too. Give one.")
        headers["Authorization"] = address.basic
    if not key and (key_env := _key_variable(settings, url, vendor, headers)):
        target, key = replace(target, key_env=key_env), _header_value(variable(key_env) or "", key_env)
    shown = urls.masked(url)
    hidden = None if shown == url else url
    secrets = Secrets(key or None, headers, hidden, typed and bool(hidden or "Authorization" in headers))
    return replace(target, endpoint=shown, secrets=secrets if key or headers or hidden else None)


def _key_variable(settings: TargetTable, url: str, usual: Vendor | None, headers: dict[str, str]) -> str | None:
    if settings.key_env:
        guard(settings.key_env, url, usual)
        return settings.key_env
    if headers.keys() & {"Authorization", "X-Api-Key"}:
        return None
    server_key = SERVER_KEYS.get(settings.preset or "")
    if is_loopback(url) and variable(server_key):
        return server_key
    vendor = vendor_at(url, usual)
    # A server that the base URL variable names may well need no key.
    return vendor.key_env if vendor and (variable(vendor.key_env) or urls.is_under(url, vendor.home)) else None


def _headers(settings: TargetTable, url: str, usual: Vendor | None) -> dict[str, str]:
    given = dict(settings.headers or {})
    for header, name in (settings.header_env or {}).items():
        guard(name, url, usual)
        given[header] = variable(name) or ""
        if not given[header]:
            raise InputError(f'{name} is not set, and the header "{brief(header)}" is taken from it.')
    for header in given:
        if not _HEADER_NAME.fullmatch(header) or header.lower() in _RESERVED_HEADERS:
            raise InputError(f'A target may not set a header named "{brief(header)}".')
    # Header names ignore case, so they are normalised for the user's header to replace ours.
    return {name.title(): _header_value(value, f'The header "{name}"') for name, value in given.items()}


def _header_value(value: str, what: str) -> str:
    """Messages never quote it."""
    if not re.fullmatch("[ -~]*", value.strip()):
        raise InputError(f"{what} must be text in plain ASCII, with no line break. Copy it again.")
    return value.strip()


def reconnect(
    saved: Target, *, api_key: str | None = None, function: DecideFunction | None = None, endpoint: str | None = None
) -> Target:
    """A saved target, with the secrets that it would get if it were named today.

    `endpoint` gives back a login or a token, to the target or fallback whose address it is. The run may come from
    someone else, so the variable that it names is never read on its word alone: it must be the usual one for that
    address, or the one that `jevoss.toml` gives a target of that name at that address.
    """
    if endpoint is not None and not any(_address_in(TargetTable(endpoint=endpoint), link) for link in saved.chain()):
        raise InputError(
            "A run's answers must all come from one endpoint, so --endpoint may only add a user name and "
            f"password, or the hidden parts, to the saved one ({urls.masked(saved.endpoint or 'none')})."
        )
    return _reconnect(saved, api_key, function, endpoint)


def _reconnect(saved: Target, api_key: str | None, function: DecideFunction | None, endpoint: str | None) -> Target:
    in_memory = saved.backend == FUNCTION_BACKEND
    fallback = saved.fallback and _reconnect(saved.fallback, None, None if in_memory else function, endpoint)
    target = with_options(replace(saved.public(), fallback=fallback, key_env=None), asdict(saved))
    if in_memory:
        if function is None:
            raise InputError(
                f'"{brief(saved.name)}" is a Python function, which a run cannot name. Give it as --target.'
            )
        return replace(target, function=function)
    if saved.endpoint is None and not backend_of(saved).route:
        return connect(target, None, TargetTable(), api_key)
    settings, known = _settings_for(saved)
    typed = _address_in(TargetTable(endpoint=endpoint), saved) if endpoint else None
    address = typed or known or urls.parse(saved.endpoint or "", "The saved run's endpoint")
    if urls.is_masked(address.url):
        raise InputError(
            f"A part of the address {address.url} may be a token, so it was not saved. Pass the whole address with "
            "--endpoint (in Python, endpoint=)."
        )
    target = connect(target, address, settings, api_key, typed=bool(typed))
    if saved.key_env and not (target.key_env or target.api_key or (target.secrets and target.secrets.headers)):
        raise InputError(
            f"The run took the key of {brief(saved.name)} from {brief(saved.key_env)}, which is not set or is not "
            f"meant for {urls.origin(address.url)[1]}. Set it and resume from the folder with the same {FILE} and "
            "variables. Or, unless that is a fallback, give --api-key."
        )
    return target


def _address_in(settings: TargetTable, saved: Target) -> urls.Address | None:
    """The address that `settings` give, if it is the saved one apart from a login and the masked parts."""
    for candidate in (settings, replace(settings, url=settings.url or settings.endpoint)):
        with suppress(InputError):  # A broken table or variable matters only to a target that uses it.
            address = locate(candidate, backend_of(saved))
            if address and urls.masked(address.url) == urls.masked(saved.endpoint or ""):
                return address
    return None


def _settings_for(saved: Target) -> tuple[TargetTable, urls.Address | None]:
    """The settings, and the full address, that this machine holds for a saved target."""
    table = None if saved.name in PRESETS else load_config().targets.get(saved.name)
    if table and (address := _address_in(with_preset(table), saved)):
        return with_preset(table), address
    by_key = next((name for name, key in SERVER_KEYS.items() if key == saved.key_env), None)
    settings = TargetTable(preset=saved.name if saved.name in PRESET_VENDORS else by_key)
    # A vendor's base URL variable may hold a login or a token too.
    return settings, _address_in(settings, saved)
