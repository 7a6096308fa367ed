"""From names, options, `jevoss.toml` and the environment to a `Target`. Nothing here touches the network.

Options win over `jevoss.toml`, which wins over a preset.
"""

from collections.abc import Mapping
from typing import Any, get_args
from urllib.parse import urlsplit

from msgspec.structs import replace

from jevoss import urls
from jevoss.backends import BACKENDS, FUNCTION_BACKEND, backend_of
from jevoss.errors import InputError, brief, suggest, unknown_name
from jevoss.protocol import check_no_media
from jevoss.settings import Settings
from jevoss.settings.groups import ASKING
from jevoss.target import DEFAULT_BACKEND, DEFAULT_MODEL, DecideFunction, Reasoning, Target, is_loopback
from jevoss.targets.config import (
    FILE,
    NAME,
    PRESETS,
    TargetTable,
    load_config,
    locate,
    place_of,
    with_options,
    with_preset,
)
from jevoss.targets.keys import connect
from jevoss.targets.keys import reconnect as reconnect
from jevoss.targets.specs import load_function, names_function, split_backend
from jevoss.urls import ANTHROPIC, OPENAI

TargetSpec = str | Target | DecideFunction
MAX_FALLBACKS = 4


TARGET_OPTIONS = ("endpoint", *ASKING, "calibration", "fallback")
"""The keywords of `resolve`."""


def known_targets() -> list[str]:
    """The presets, then the targets of `jevoss.toml`."""
    return [*PRESETS, *load_config().targets]


def resolve(spec: TargetSpec | None = None, **options: Any) -> Target:
    """The target for a preset, a name in `jevoss.toml`, `BACKEND:MODEL`, a URL, `NAME=URL`, a `Target` or function."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in options:
        if name not in TARGET_OPTIONS:
            raise unknown_name("option", name, TARGET_OPTIONS)
    for name in given.keys() & {"endpoint", "model", "backend"}:
        if not (isinstance(given[name], str) and given[name].strip()):
            raise InputError(f"{name} must be text, and not empty.")
    target = _resolve(spec, given, 0)
    if "samples" in given and "mode" not in given and target.mode == "single":
        raise InputError("--samples needs --mode sampled or --mode shuffled.")
    return target


def _resolve(spec: TargetSpec | None, given: dict[str, Any], depth: int) -> Target:
    if depth > MAX_FALLBACKS:
        raise InputError(f"The fallbacks form a loop, or are more than {MAX_FALLBACKS} deep.")
    if isinstance(spec, Target):
        if fixed := given.keys() & {"endpoint", "model", "backend", "api_key"}:
            raise InputError(f'The target "{spec.name}" is resolved already. Give {min(fixed)} to resolve().')
        target, options = with_options(spec, given), given
    else:
        target, settings = _starting_point(spec, given)
        options = settings.given() | given
        try:
            if names_function(settings.fallback):
                raise InputError("The fallback names a function, and a file may not run code. Give --fallback.")
            typed = "endpoint" in given or "://" in str(spec)
            target = with_options(_connected(target, settings, given, typed), options)
        except InputError as error:
            if spec != target.name or spec in PRESETS:
                raise
            raise InputError(f"With {place_of(target.name)}: {error}") from None
    if "fallback" in options:
        # A broken IPv6 route belongs to this machine, not to one target.
        inherited = {"ipv4": True} if target.ipv4 else {}
        target = replace(target, fallback=_resolve(options["fallback"], inherited, depth + 1))
    return target


def _starting_point(spec: object, given: dict[str, Any]) -> tuple[Target, TargetTable]:
    """What a spec stands for before any option applies. The name is empty where it follows from the rest."""
    if callable(spec):
        name = getattr(spec, "__name__", type(spec).__name__)
        return Target(name=str(name).strip("<>"), function=spec), TargetTable(backend=FUNCTION_BACKEND)
    if spec is None:
        return Target(name=""), TargetTable()
    if not isinstance(spec, str):
        raise InputError(f"A target is a name, a URL, a Target or a function, not {type(spec).__name__}.")
    if names_function(spec):
        name, function = load_function(spec)
        return Target(name=name, function=function), TargetTable(backend=FUNCTION_BACKEND)
    name, settings = _look_up(spec.strip(), given)
    return Target(name=name, extra=settings.extra or {}), with_preset(settings)


def _look_up(spec: str, given: dict[str, Any]) -> tuple[str, TargetTable]:
    if spec in PRESETS:
        preset = PRESETS[spec]
        # A name such as `haiku` would be wrong for another model.
        renamed = "model" in given and preset.model and BACKENDS.get(str(preset.backend)).named_by_model
        return "" if renamed else spec, TargetTable(preset=spec)
    if parts := split_backend(spec):
        backend, model = parts
        if not model:
            raise InputError(f'The target "{spec}" names no model. Write it as {backend}:MODEL.')
        if given.get("model", model) != model:
            raise InputError(f'The target names the model "{brief(model)}", and --model names another. Give one.')
        return model, TargetTable(backend=backend, model=model)
    if not NAME.fullmatch(spec):
        if "endpoint" in given:
            raise InputError("The target is a URL, and there is an endpoint too. Give one.")
        name, _, url = spec.partition("=")
        if not (url and NAME.fullmatch(name.replace(" ", "_"))):
            name, url = "", spec
        urls.parse(url, "This target is not a saved run or a known name, and a URL")
        return name, TargetTable(endpoint=url)
    if spec in (configured := load_config().targets):
        return spec, configured[spec]
    if spec in BACKENDS.names():
        raise InputError(f'"{spec}" is a backend: use --backend {spec}, or the target {spec}:MODEL.')
    known = known_targets()
    hint = suggest(spec, known) or f" Give a URL, a target of {FILE}, or one of: {', '.join(known)}."
    raise InputError(f'There is no target "{brief(spec)}".{hint}')


def _connected(target: Target, settings: TargetTable, given: dict[str, Any], typed: bool) -> Target:
    """`target` with its backend, model, name, address and secrets."""
    chosen = _backend_name(target, settings, given)
    backend = BACKENDS.get(chosen)
    if "endpoint" in given:
        if settings.key_env or settings.headers or settings.header_env:
            before = locate(settings, backend)
            if not before or urls.origin(before.url) != urls.origin(urls.parse(given["endpoint"]).url):
                # The secrets were meant for that host.
                settings = replace(settings, key_env=None, headers=None, header_env=None)
        settings = replace(settings, endpoint=given["endpoint"], url=None)
    address = locate(settings, backend)
    if not backend.takes_endpoint and (address or given.get("api_key")):
        raise InputError(f"The {chosen} backend takes no endpoint and no API key.")
    if backend.route and not address:
        raise InputError(f"The target has no endpoint, which the {chosen} backend needs.")
    url, model = address.url if address else "", given.get("model", settings.model or backend.default_model).strip()
    if chosen == DEFAULT_BACKEND and any(urls.is_under(url, vendor.home) for vendor in (OPENAI, ANTHROPIC)):
        raise InputError("That service has no /v1/systemone. Use --backend anthropic, openai or openai-decisions.")
    if not model and backend.vendor and urls.is_under(url, backend.vendor.home):
        raise InputError(f"The {chosen} backend needs --model. For another server, give --endpoint.")
    name = target.name or (backend.named_by_model and model) or urlsplit(url).netloc or chosen
    target = replace(target, name=name, backend=chosen, model=model)
    return connect(target, address, settings, given.get("api_key"), typed)


def _backend_name(target: Target, settings: TargetTable, given: dict[str, Any]) -> str:
    """The backend given, or else the one whose route a full path ends in."""
    chosen: str | None = given.get("backend", settings.backend)
    if chosen == FUNCTION_BACKEND and not target.function:
        raise InputError("Name the function itself as the target, as in --target model.py:decide.")
    if settings.backend and chosen != settings.backend:
        family = BACKENDS.get(settings.backend).family
        if family is None or family != BACKENDS.get(given["backend"]).family:
            raise InputError(f'The target "{target.name}" uses the {settings.backend} backend, not {brief(chosen)}.')
    written = given.get("endpoint", None if settings.url else settings.endpoint)
    url = urls.parse(written).url if written else ""
    _, versioned, rest = urlsplit(url).path.rstrip("/").rpartition("/v1/")
    if not versioned or (chosen and BACKENDS.get(chosen).route in (f"/{rest}", None)):
        return chosen or DEFAULT_BACKEND
    named = next((name for name, backend in BACKENDS.items() if backend.route == f"/{rest}"), None)
    if named and chosen:
        raise InputError(f"The endpoint's path is that of the {named} backend, but the backend is {chosen}.")
    return chosen or named or DEFAULT_BACKEND


def is_hosted(target: Target) -> bool:
    """Whether asking this target, or its fallback, sends data off this machine."""
    return any(
        backend_of(link).hosted or (link.endpoint is not None and not is_loopback(link.endpoint))
        for link in target.chain()
    )


def resolve_target(settings: Settings) -> Target:
    return resolve(settings.target, **settings.explicit(*TARGET_OPTIONS))


def with_request_fields(target: Target, fields: Mapping[str, Any], settings: Settings) -> Target:
    """A request's own `model` and further fields apply unless an option or a named target says otherwise."""
    if target.fallback is not None or not backend_of(target).forwards_fields:
        check_no_media(fields)
    if not backend_of(target).forwards_fields:
        return target
    extra = dict(fields)
    model = extra.pop("model", None)
    if isinstance(model, str) and target.model == DEFAULT_MODEL and settings.model is None:
        target = replace(target, model=model)
    if target.reasoning is not None or extra.get("reasoning") in get_args(Reasoning):
        reasoning = extra.pop("reasoning", None)
        target = replace(target, reasoning=target.reasoning or reasoning)
    return replace(target, extra=extra | target.extra)
