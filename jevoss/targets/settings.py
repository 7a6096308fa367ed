"""What can be said about a target, in `jevoss.toml` or as options, and the presets."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from jevoss import urls
from jevoss.backends.base import Backend
from jevoss.target import DEFAULT_ENDPOINT, Mode, Price, Reasoning
from jevoss.vendors import OPENAI, TYPESAFE


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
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


PRESETS = {
    "jev": Settings(backend="systemone"),
    "kev": Settings(backend="systemone", endpoint="http://127.0.0.1:8008"),
    "deem": Settings(backend="systemone", endpoint=DEFAULT_ENDPOINT),
    # Left to route by language, Laya could change checkpoint when a probe changes the text.
    "laya": Settings(backend="systemone", endpoint=DEFAULT_ENDPOINT, model="english"),
    "haiku": Settings(backend="anthropic", model="claude-haiku-5-5"),
    "opus": Settings(backend="anthropic", model="claude-opus-5-5"),
    "openai-decisions": Settings(backend="openai-decisions"),
    "local": Settings(backend="local"),
}
# The variables that these servers read their optional key from. They go only to this machine.
SERVER_KEYS = {"kev": "KEV_API_KEY", "deem": "JEVALT_API_KEY", "laya": "LAYA_API_KEY"}
# Presets that stand for a vendor whose address is not their backend's default.
PRESET_VENDORS = {"jev": TYPESAFE}


def with_preset(settings: Settings) -> Settings:
    """`settings`, with its preset's values for whatever it leaves out."""
    if settings.preset is None:
        return settings
    return replace(PRESETS[settings.preset], **{k: v for k, v in asdict(settings).items() if v is not None})


def locate(settings: Settings, backend: type[Backend]) -> urls.Address | None:
    """Where calls are posted: the address given, or else the preset's vendor's, or else the backend's default."""
    if settings.url is not None:
        return urls.parse(settings.url, 'The "url"')
    vendor = PRESET_VENDORS.get(settings.preset or "") or (None if backend.default_endpoint else backend.vendor)
    if settings.endpoint is not None:
        address = urls.parse(settings.endpoint)
    elif vendor is not None:
        address = vendor.base() or urls.parse(vendor.home)
    elif backend.default_endpoint is not None:
        address = urls.parse(backend.default_endpoint)
    else:
        return None
    versioned = vendor is OPENAI and settings.endpoint is None
    return address._replace(url=urls.complete(address.url, backend.route, versioned=versioned))
