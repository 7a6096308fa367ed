"""Addresses: checked, completed for a dialect, and parted from any credentials. Messages never quote a URL."""

import re
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, unquote_to_bytes, urlsplit

from jevoss.errors import InputError, brief

# What follows `/v1` for each backend that uses HTTP.
ROUTES = {
    "systemone": "/systemone",
    "openai-decisions": "/decisions",
    "openai": "/chat/completions",
    "anthropic": "/messages",
}
_PORTS = {"http": 80, "https": 443}
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|pwd|signature|credentials?|authorization|cookie)$"
    r"|(^|[-_.])(auth|sig|code|jwt|pass)$",
    re.I,
)
_SECRET_VALUE = re.compile(r"(sk|pk|hf|ghp|vck)[-_][\w-]{8}|eyJ[\w-]{8}|(bearer|basic) ", re.I)


class Address(NamedTuple):
    url: str
    """Without credentials."""
    basic: str | None
    """The `Authorization` value for a user name and password that the URL held."""


def looks_secret(name: str, value: str = "") -> bool:
    """Whether a header, query parameter or setting seems to hold a credential."""
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.match(value) or _SECRET_VALUE.match(name))


def parse(text: str, what: str = "The endpoint") -> Address:
    """Check an address. `what` names it in messages."""
    text = text.strip()
    if not text.lower().startswith(("http://", "https://")):
        raise InputError(f"{what} must start with http:// or https://, as in http://127.0.0.1:8000.")
    # Parsers disagree about these, and so could disagree about which host gets the key.
    if " " in text or "\\" in text or not text.isprintable():
        raise InputError(f"{what} holds a space, a backslash or a control character.")
    try:
        parts = urlsplit(text)
        host, port = parts.hostname or "", parts.port
        if ":" not in host:
            host = host.encode("idna").decode()
    except ValueError:
        host, port = "", None
    # In `user:123/abc@host` a slash in the password makes its first part look like a port.
    split_password = port is not None and re.search(r"[^/]@", f"{parts.path}?{parts.query}#{parts.fragment}")
    if not re.fullmatch(r"[\w.:-]+", host) or port == 0 or split_password:
        raise InputError(f"{what} has no valid host and port. In a password, write /, ? and # as %2F, %3F and %23.")
    if {".", ".."} & set(unquote(parts.path).split("/")):
        raise InputError(f'{what} holds a "." or ".." step in its path.')
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if looks_secret(name, value):
            where = f'the parameter "{brief(name, 30)}"' if value else "its query"
            raise InputError(
                f"{what} seems to hold a key in {where}, and addresses are saved and shown. "
                "Use --api-key, or key_env or header_env in jevoss.toml."
            )
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    basic = None
    if parts.username or parts.password:
        basic = "Basic " + b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    return Address(SplitResult(parts.scheme, netloc, parts.path, parts.query, "").geturl(), basic)


def complete(url: str, backend: str, *, versioned: bool = False) -> str:
    """The URL to post to, from a bare host, a base that ends in `/v1`, or the full path.

    `versioned` says that any path already stands for `/v1`, which is how OpenAI's SDK reads its base URL.
    """
    if backend not in ROUTES:
        return url
    parts, route = urlsplit(url), ROUTES[backend]
    path = parts.path.rstrip("/")
    if not path.endswith(route):
        path += route if (versioned and path) or re.search(r"/v\d+$", path) else f"/v1{route}"
    return parts._replace(path=path).geturl()


def dialect_of(url: str) -> str | None:
    """The backend whose full path this URL ends in."""
    path = urlsplit(url).path.rstrip("/")
    return next((backend for backend, route in ROUTES.items() if path.endswith(f"/v1{route}")), None)


def origin(url: str | None) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url or "")
    return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)


def is_under(url: str, base: str) -> bool:
    """Whether `url` is at or below `base`. The path counts, because one gateway host serves many customers."""
    prefix = urlsplit(base).path.rstrip("/")
    return origin(url) == origin(base) and f"{urlsplit(url).path}/".startswith(f"{prefix}/")
