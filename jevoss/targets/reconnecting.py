"""A saved target, with the secrets that it would get if it were named today.

The run may come from someone else, so the variable that it names is never read on its word alone: it must be the
usual one for that address, or the one that `jevoss.toml` gives a target of that name at that address.
"""

from contextlib import suppress

from msgspec.structs import replace

from jevoss import urls
from jevoss.backends import FUNCTION_BACKEND, backend_of
from jevoss.errors import InputError, brief
from jevoss.target import DecideFunction, Target
from jevoss.targets.config import FILE, load_config
from jevoss.targets.keys import connect
from jevoss.targets.options import tune
from jevoss.targets.settings import PRESET_VENDORS, PRESETS, SERVER_KEYS, Settings, locate, with_preset


def reconnect(
    saved: Target, *, api_key: str | None = None, function: DecideFunction | None = None, endpoint: str | None = None
) -> Target:
    """`endpoint` gives back a login or a token, to the target or fallback whose address it is."""
    given = None if endpoint is None else Settings(endpoint=endpoint)
    if endpoint is not None:
        urls.parse(endpoint)
        if not any(_address_in(Settings(endpoint=endpoint), link) for link in saved.chain()):
            raise InputError(
                "A run's answers must all come from one endpoint, so --endpoint may only add a user name and "
                f"password, or the hidden parts, to the saved one ({urls.masked(saved.endpoint or 'none')})."
            )
    return _reconnect(saved, api_key, function, given, first=True)


def _reconnect(
    saved: Target, api_key: str | None, function: DecideFunction | None, given: Settings | None, *, first: bool
) -> Target:
    in_memory, fallback = saved.backend == FUNCTION_BACKEND, saved.fallback
    if fallback is not None:
        fallback = _reconnect(fallback, None, None if in_memory else function, given, first=False)
    limits = {
        name: value for name in ("samples", "workers", "rate", "timeout") if (value := getattr(saved, name)) is not None
    }
    target = tune(replace(saved.public(), fallback=fallback), limits)
    if saved.calibration is not None:
        from jevoss.policy.calibration import load_calibration

        target = replace(target, calibration=load_calibration(saved.calibration))
    if in_memory:
        if function is None:
            raise InputError(
                f'"{brief(saved.name)}" is a Python function, which a run cannot name. Give it as --target.'
            )
        return replace(target, function=function)
    if saved.endpoint is None:
        if backend_of(saved).route:
            raise InputError("The saved run has no endpoint.")
        return connect(target, None, Settings(), api_key)
    stored = urls.parse(saved.endpoint, "The saved run's endpoint")
    settings, known = _settings_for(saved)
    typed = given and _address_in(given, saved)
    address = typed or known or stored
    if urls.is_masked(address.url):
        raise InputError(
            f"A part of the address {address.url} may be a token, so it was not saved. Pass the whole address with "
            f"--endpoint (in Python, endpoint=), or make it the endpoint of a target in {FILE}."
        )
    target = connect(target, address, settings, api_key, typed=bool(typed))
    if saved.key_env and target.key_env is None and not (target.secrets and (api_key or target.secrets.headers)):
        raise InputError(
            f"The run took {'its' if first else 'a fallback'} key from {brief(saved.key_env)}, which is not set or "
            f"is not meant for {urls.origin(address.url)[1]}. Set it and resume from the folder with the same {FILE} "
            f"and variables{', or give --api-key' if first else ''}."
        )
    return target


def _address_in(settings: Settings, saved: Target) -> urls.Address | None:
    """The address that `settings` give, if it is the saved one apart from a login and the masked parts."""
    candidates = [settings, replace(settings, url=settings.url or settings.endpoint)]
    for candidate in candidates if saved.endpoint else ():
        with suppress(InputError):  # A broken table or variable matters only to a target that uses it.
            address = locate(candidate, backend_of(saved))
            if address and urls.masked(address.url) == urls.masked(saved.endpoint or ""):
                return address
    return None


def _settings_for(saved: Target) -> tuple[Settings, urls.Address | None]:
    """The settings, and the full address, that this machine holds for a saved target."""
    masked = urls.is_masked(saved.endpoint)
    configured = load_config().targets if masked or saved.name not in PRESETS else {}
    tables = {name: with_preset(table) for name, table in configured.items()}
    if saved.name in tables and (address := _address_in(tables[saved.name], saved)):
        return tables[saved.name], address
    by_key = next((name for name, key in SERVER_KEYS.items() if key == saved.key_env), None)
    # The vendors' base URL variables may hold a login or a token too. Other tables lend only their address.
    sources = [Settings(), *(Settings(preset=name) for name in PRESET_VENDORS), *(tables.values() if masked else ())]
    address = next(filter(None, (_address_in(source, saved) for source in sources)), None)
    return Settings(preset=saved.name if saved.name in PRESET_VENDORS else by_key), address
