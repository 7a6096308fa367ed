"""One target from a spec and options. Options win over `jevoss.toml`, which wins over a preset."""

from os import PathLike
from typing import Any, TypedDict, Unpack
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from jevoss import urls
from jevoss.backends import BACKENDS, FUNCTION_BACKEND, backend_of
from jevoss.errors import InputError, brief, suggest
from jevoss.target import DEFAULT_BACKEND, DEFAULT_MODEL, DecideFunction, Mode, Price, Reasoning, Secrets, Target
from jevoss.targets.config import FILE, NAME, load_config, place_of
from jevoss.targets.functions import load_function, names_function
from jevoss.targets.keys import check_value, connect, with_secrets
from jevoss.targets.models import refuse_mistyped_backend, split_backend
from jevoss.targets.options import tune
from jevoss.targets.settings import PRESETS, Settings, locate, with_preset
from jevoss.vendors import VENDORS

TargetSpec = str | Target | DecideFunction
MAX_FALLBACKS = 4


class TargetOptions(TypedDict, total=False):
    """The keywords of `resolve`. None is "not given"."""

    endpoint: str | None
    model: str | None
    api_key: str | None
    backend: str | None
    mode: Mode | str | None
    samples: int | None
    reasoning: Reasoning | str | None
    workers: int | None
    rate: float | None
    timeout: float | None
    ipv4: bool | None
    price: str | float | Price | None
    """ "IN" or "IN,OUT", in dollars per million tokens."""
    calibration: str | PathLike[str] | dict[str, Any] | None
    fallback: TargetSpec | None
    """Asked when the answer's probability is under `sure`. It never inherits the key."""
    sure: float | None


def known_targets() -> list[str]:
    """The presets, then the targets of `jevoss.toml`."""
    return [*PRESETS, *load_config().targets]


def resolve(spec: TargetSpec | None = None, **options: Unpack[TargetOptions]) -> Target:
    """The target for a preset, a name in `jevoss.toml`, `BACKEND:MODEL`, a URL, `NAME=URL`, a `Target` or function."""
    for name in options.keys() - TargetOptions.__annotations__.keys():
        raise InputError(f'There is no option "{name}".{suggest(name, TargetOptions.__annotations__)}')
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in ("endpoint", "model", "backend"):
        if name in given and not (isinstance(given[name], str) and given[name].strip()):
            raise InputError(f"{name} must be text, and not empty.")
    return _resolve(spec, given, 0)


def _resolve(spec: TargetSpec | None, given: dict[str, Any], depth: int) -> Target:
    if depth > MAX_FALLBACKS:
        raise InputError(f"The fallbacks form a loop, or are more than {MAX_FALLBACKS} deep.")
    if isinstance(spec, Target):
        target = _from_target(spec, given)
    elif callable(spec):
        target = _from_function(spec, given)
    elif isinstance(spec, str) and names_function(spec):
        short_name, function = load_function(spec)
        target = replace(_from_function(function, given), name=short_name)
    elif spec is None or isinstance(spec, str):
        name, settings = _look_up(spec, given)
        written = {key: value for key, value in asdict(settings).items() if value is not None}
        if names_function(settings.fallback):
            raise InputError(f"{place_of(str(name))} names a function, and a file may not run code. Give --fallback.")
        try:
            target = _from_settings(name, settings, given, typed="endpoint" in given or "://" in (spec or ""))
            target = tune(target, {key: value for key, value in written.items() if key not in given})
        except InputError as error:
            if name != spec or name in (None, *PRESETS) or place_of(str(name)) in str(error):
                raise
            raise InputError(f"With {place_of(str(name))}: {error}") from None
        given = {key: written[key] for key in ("calibration", "fallback") if key in written} | given
    else:
        raise InputError(f"A target is a name, a URL, a Target or a function, not {type(spec).__name__}.")
    target = tune(target, given)
    if "samples" in given and "mode" not in given and target.mode == "single":
        raise InputError("--samples needs --mode sampled or --mode shuffled.")
    if "calibration" in given:
        from jevoss.policy.calibration import load_calibration

        target = replace(target, calibration=load_calibration(given["calibration"]))
    if "fallback" in given:
        # A broken IPv6 route belongs to this machine, not to one target.
        inherited = {"ipv4": True} if target.ipv4 else {}
        target = replace(target, fallback=_resolve(given["fallback"], inherited, depth + 1))
    return target


def _look_up(spec: str | None, given: dict[str, Any]) -> tuple[str | None, Settings]:
    """The name and settings that a spec stands for."""
    if spec is None:
        return None, Settings()
    spec = spec.strip()
    if spec in PRESETS:
        renamed = "model" in given and _names_a_model(PRESETS[spec])
        return None if renamed else spec, with_preset(Settings(preset=spec))
    if parts := split_backend(spec):
        backend, model = parts
        if not model:
            raise InputError(f'The target "{spec}" names no model. Write it as {backend}:MODEL.')
        if given.get("model", model) != model:
            raise InputError(f'The target names the model "{brief(model)}", and --model names another. Give one.')
        return model, Settings(backend=backend, model=model)
    refuse_mistyped_backend(spec)
    if not NAME.fullmatch(spec):
        name, _, url = spec.partition("=")
        named = bool(url and NAME.fullmatch(name.replace(" ", "_")))
        if "endpoint" in given:
            raise InputError("The target is a URL, and there is an endpoint too. Give one.")
        url = url if named else spec
        urls.parse(url, "This target is not a saved run or a known name, and a URL")
        return name if named else None, Settings(endpoint=url)
    configured = load_config().targets
    if spec not in configured:
        known = [*PRESETS, *configured]
        if spec in BACKENDS.names():
            hint = f" That is a backend: use --backend {spec}, or the target {spec}:MODEL."
        else:
            hint = suggest(spec, known) or f" Give a URL, a target of {FILE}, or one of: {', '.join(known)}."
        raise InputError(f'There is no target "{brief(spec)}".{hint}')
    return spec, with_preset(configured[spec])


def _names_a_model(preset: Settings) -> bool:
    """Whether the preset's name would be wrong for another model."""
    return bool(preset.model and BACKENDS.get(preset.backend or DEFAULT_BACKEND).named_by_model)


def _from_settings(name: str | None, settings: Settings, given: dict[str, Any], *, typed: bool) -> Target:
    chosen = given.get("backend", settings.backend)
    if settings.backend and chosen != settings.backend:
        family = BACKENDS.get(settings.backend).family
        if family is None or family != BACKENDS.get(given["backend"]).family:
            raise InputError(f'The target "{name}" uses the {settings.backend} backend, not {brief(chosen)}.')
    written = given.get("endpoint") or (settings.endpoint if settings.url is None else None)
    chosen = _backend_for(chosen, urls.parse(written).url if written else None)
    backend = BACKENDS.get(chosen)
    if "endpoint" in given:
        moved = replace(settings, endpoint=given["endpoint"], url=None)
        if settings.key_env or settings.headers or settings.header_env:
            before = locate(settings, backend)
            if not before or urls.origin(before.url) != urls.origin(urls.parse(given["endpoint"]).url):
                moved = replace(moved, key_env=None, headers=None, header_env=None)  # They were meant for that host.
        settings = moved
    address = locate(settings, backend)
    url = address and address.url
    _check_fit(chosen, url, given)
    model = given.get("model", settings.model or backend.default_model).strip()
    if not model and url and backend.vendor and urls.is_under(url, backend.vendor.home):
        moving = f" or set {backend.vendor.base_env}" if backend.vendor.base_env else ""
        raise InputError(f"The {chosen} backend needs --model. For another server, give --endpoint{moving}.")
    if name is None:
        name = model if backend.named_by_model and model else urlsplit(url).netloc if url else chosen
    target = Target(name=name, backend=chosen, model=model, extra=settings.extra or {})
    return connect(target, address, settings, given.get("api_key"), typed=typed)


def _backend_for(chosen: str | None, url: str | None) -> str:
    """The backend given, or else the one whose route a full path ends in."""
    if chosen == FUNCTION_BACKEND:
        raise InputError("Name the function itself as the target, as in --target model.py:decide.")
    _, versioned, rest = urlsplit(url or "").path.rstrip("/").rpartition("/v1/")
    route, expected = f"/{rest}", chosen and BACKENDS.get(chosen).route
    if not versioned or (chosen and expected in (route, None)):
        return chosen or DEFAULT_BACKEND
    named = next((name for name, backend in BACKENDS.items() if backend.route == route), None)
    if named and chosen:
        raise InputError(f"The endpoint's path is that of the {named} backend, but the backend is {chosen}.")
    return chosen or named or DEFAULT_BACKEND


def _check_fit(name: str, url: str | None, given: dict[str, Any]) -> None:
    backend = BACKENDS.get(name)
    if not backend.takes_endpoint and (url or given.get("api_key")):
        raise InputError(f"The {name} backend takes no endpoint and no API key.")
    if backend.route and not url:
        raise InputError(f"The target has no endpoint, which the {name} backend needs.")
    host = next((vendor for vendor in VENDORS if url and urls.is_under(url, vendor.home)), None)
    if name == DEFAULT_BACKEND and host and host != backend.vendor:
        fitting = [other for other, declared in BACKENDS.items() if declared.vendor == host]
        if fitting:
            raise InputError(f"{host.home} has no /v1{backend.route}. Use --backend {' or '.join(sorted(fitting))}.")


def _from_function(function: DecideFunction, given: dict[str, Any]) -> Target:
    if given.get("backend", FUNCTION_BACKEND) != FUNCTION_BACKEND:
        raise InputError(f"The target is a function, so it cannot use the {brief(given['backend'])} backend.")
    _check_fit(FUNCTION_BACKEND, given.get("endpoint"), given)
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    return Target(name=name, backend=FUNCTION_BACKEND, model=given.get("model", DEFAULT_MODEL), function=function)


def _from_target(target: Target, given: dict[str, Any]) -> Target:
    """A resolved target stays as it is, apart from what the options say."""
    if given.get("backend", target.backend) != target.backend:
        raise InputError(f'The target "{target.name}" uses the {target.backend} backend, not {given["backend"]}.')
    target = replace(target, model=given.get("model", target.model))
    written, secrets = given.get("endpoint", target.url), target.secrets or Secrets()
    _check_fit(target.backend, written, given)
    if written is None:
        return connect(target, None, Settings(), given["api_key"]) if given.get("api_key") else target
    url, basic = urls.parse(written)
    if "endpoint" in given:
        url = urls.complete(url, backend_of(target).route)
    if basic or urls.origin(url) != urls.origin(target.endpoint):
        return connect(target, urls.Address(url, basic), Settings(), given.get("api_key"), typed=True)
    key = secrets.api_key
    if given.get("api_key"):
        target, key = replace(target, key_env=None), check_value(given["api_key"], "The API key")
    elif url == target.url and urls.masked(url) == target.endpoint:
        return target
    typed = secrets.typed_address or url != secrets.url
    return with_secrets(target, url, key, secrets.headers, typed=typed, login=secrets.typed_address)
