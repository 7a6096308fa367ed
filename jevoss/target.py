"""A target: the model under test and how to reach it."""

from collections.abc import Callable
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

DEFAULT_BACKEND = "systemone"
DEFAULT_ENDPOINT = "http://127.0.0.1:8000"
DEFAULT_MODEL = "jev-latest"
DEFAULT_SURE = 0.8

Mode = Literal["single", "sampled", "shuffled", "logprobs"]
Reasoning = Literal["off", "on", "auto"]
DecideFunction = Callable[[dict[str, Any]], Any]
"""A model in memory: from a `/v1/systemone` request to its reply. It may be async."""


class Price(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: float
    output: float = 0.0
    cache_read: float | None = None
    cache_write: float | None = None


class Secrets:
    """Values that must never be saved or shown. Not a Struct, so that encoding one by mistake fails."""

    def __init__(
        self,
        api_key: str | None = None,
        headers: dict[str, str] | None = None,
        url: str | None = None,
        typed_address: bool = False,
    ) -> None:
        self.api_key = api_key
        self.headers = headers or {}
        self.url = url
        """The real address, when `Target.endpoint` masks a part of it."""
        self.typed_address = typed_address
        """Whether an address given as an option held a login or a token, so that no file or variable has it."""

    def __repr__(self) -> str:
        return "Secrets(…)"


class Target(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A fully resolved target. `jevoss.targets.resolve` builds one from names, options and the environment."""

    name: str
    backend: str = DEFAULT_BACKEND
    endpoint: str | None = None
    """The URL that calls are posted to, without a login and with tokens masked. None for backends without HTTP."""
    model: str = DEFAULT_MODEL
    mode: Mode = "single"
    samples: int = 10
    reasoning: Reasoning | None = None
    extra: dict[str, Any] = {}
    """Further fields for every request body, such as Laya's `max_len`."""
    calibration: dict[str, Any] | None = None
    """The content of a calibration file, applied to every answer."""
    fallback: "Target | None" = None
    """Asked when this target's answer is under `fallback_below`."""
    fallback_below: float = DEFAULT_SURE
    workers: int | None = None
    rate: float | None = None
    timeout: float = 120.0
    ipv4: bool = False
    price: Price | None = None
    key_env: str | None = None
    """The variable that the key came from."""
    secrets: Any = None
    """A `Secrets`, or None. Never saved."""
    function: Any = None
    """The `DecideFunction` of the `function` backend. Never saved."""

    @property
    def url(self) -> str | None:
        """The endpoint with nothing masked. Never save or show it."""
        return (self.secrets and self.secrets.url) or self.endpoint

    @property
    def api_key(self) -> str | None:
        return self.secrets.api_key if self.secrets else None

    @property
    def needs_endpoint(self) -> bool:
        """Whether `resume` must be given its or a fallback's endpoint again, because it held a login or a token."""
        return any(link.secrets and link.secrets.typed_address for link in self.chain())

    @property
    def thinks(self) -> bool:
        """Whether the model is allowed to reason before it answers."""
        return self.reasoning in ("on", "auto")

    def chain(self) -> list["Target"]:
        """This target and its fallbacks, in the order that they are asked."""
        return [self, *(self.fallback.chain() if self.fallback else ())]

    def public(self) -> "Target":
        """This target without anything that must not, or cannot, be written to a file."""
        fallback = self.fallback and self.fallback.public()
        return replace(self, secrets=None, function=None, fallback=fallback)


def is_loopback(url: str | None) -> bool:
    """Whether a URL names this machine."""
    host = urlsplit(url or "").hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
