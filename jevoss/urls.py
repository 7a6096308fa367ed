"""Addresses: checked, completed for a dialect and parted from credentials; and where each vendor's key may go.

Messages quote only masked addresses.
"""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, unquote_to_bytes, urlsplit

from jevoss.errors import InputError

_PORTS = {"http": 80, "https": 443}
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|pwd|signature|credentials?|authorization|cookie)$"
    r"|(^|[-_.])(auth|sig|code|jwt|pass)$",
    re.I,
)
_SECRET_VALUE = re.compile(r"(sk|pk|hf|ghp|vck)[-_][\w-]{8}|eyJ[\w-]{8}|(bearer|basic) ", re.I)
_MASK = re.compile(r"\[hidden-[0-9a-f]{4}\]")
_VERSION = re.compile(r"v\d{1,2}((alpha|beta)\d?)?")
_WORD = re.compile(r"(?!.*([^aeiouy]{5}|secret|token|key|pass))[A-Z]?[a-z]{1,12}|gpt|llms?|ml|cf")
# Parts of a model's name or a date: 3, 70b, 4o, llama3, 2026.
_NUMBERED = re.compile(r"\d{1,2}|\d{1,3}[bBmko]|[A-Z]?[a-z]{1,7}\d|20\d\d(\d{4})?")
_KEY_PREFIXES = ("sk", "pk", "rk", "hf", "ghp", "vck", "tok", "pat")
# An account's id is no credential there, as the token goes in a header.
_CLOUDFLARE_ACCOUNT = re.compile(r"https://api\.cloudflare\.com/client/v4/accounts/\w+")


class Address(NamedTuple):
    url: str
    """Without a login. It may still hold a token: see `masked`."""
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
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    basic = None
    if parts.username or parts.password:
        basic = "Basic " + b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    return Address(SplitResult(parts.scheme, netloc, parts.path, parts.query, "").geturl(), basic)


def masked(url: str) -> str:
    """`url` with a digest in place of each part of its path and query that could be a token. Idempotent."""
    return _replace_tokens(url, lambda part: f"[hidden-{hashlib.sha256(part.encode()).hexdigest()[:4]}]")


def is_masked(url: str | None) -> bool:
    return bool(_MASK.search(url or ""))


def hidden_parts(url: str) -> list[str]:
    """What `masked` takes out, as written and percent-decoded."""
    parts: list[str] = []

    def collect(part: str) -> str:
        parts.extend((part, unquote(part)))
        return part

    _replace_tokens(url, collect)
    return parts


def _replace_tokens(url: str, replacement: Callable[[str], str]) -> str:
    def shown(part: str, label: str) -> str:
        """`label` is the segment before it, or its parameter's name."""
        kept = (
            not part
            or _MASK.fullmatch(part)
            or _VERSION.fullmatch(part)
            or (_is_plain(part) and not looks_secret(label))
        )
        return part if kept else replacement(part)

    def parameter(text: str) -> str:
        name, _, value = text.partition("=")
        return f"{name}={shown(value, name)}" if value and re.fullmatch(r"[A-Za-z_-]{1,24}", name) else shown(text, "")

    start = _CLOUDFLARE_ACCOUNT.match(url) or re.match(r"([^/]*//)?[^/?]*", url)
    assert start
    path, mark, query = url[start.end() :].partition("?")
    segments = path.split("/")
    path = "/".join(map(shown, segments, ["", *segments]))
    return start[0] + path + mark + "&".join(map(parameter, query.split("&")))


def _is_plain(text: str) -> bool:
    """Whether this is a word or two, a version, a date or a model's name. Anything else counts as a token."""
    if text in ("token", "key"):
        return True
    parts = re.split(r"[-_.:]", text.lstrip("@~"))
    if len(parts) == 1:
        return bool(_WORD.fullmatch(parts[0]) or re.fullmatch(r"\d{1,2}", text))
    words = [part for part in parts if not (_NUMBERED.fullmatch(part) or _VERSION.fullmatch(part))]
    few = len(words) <= (2 if len(words) == len(parts) else 3) and len(parts) <= 6
    return few and parts[0] not in _KEY_PREFIXES and all(map(_WORD.fullmatch, words))


def complete(address: Address, route: str | None, *, versioned: bool = False) -> Address:
    """The URL to post to, from a bare host, a base that ends in `/v1`, or the full path. See `Backend.route`.

    `versioned` says that any path already stands for `/v1`, which is how OpenAI's SDK reads its base URL.
    """
    if route is None:
        return address
    parts = urlsplit(address.url)
    path = parts.path.rstrip("/")
    # Cloudflare's routes for running a model are complete as they are.
    if not path.endswith(route) and not re.search(r"/accounts/[^/]+/ai/run(/|$)", path):
        path += route if (versioned and path) or re.search(r"/v\d+$", path) else f"/v1{route}"
    return Address(parts._replace(path=path).geturl(), address.basic)


def origin(url: str | None) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url or "")
    return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)


def is_under(url: str, base: str) -> bool:
    """Whether `url` is at or below `base`. The path counts, because one gateway host serves many customers."""
    prefix = urlsplit(base).path.rstrip("/")
    return origin(url) == origin(base) and f"{urlsplit(url).path}/".startswith(f"{prefix}/")


class Vendor(NamedTuple):
    key_env: str
    home: str
    base_env: str | None = None
    """The variable that moves the address, and the key with it."""

    def base(self) -> Address | None:
        """The address in `base_env`."""
        value = variable(self.base_env)
        return parse(value, str(self.base_env)) if value else None

    def serves(self, url: str) -> bool:
        if is_under(url, self.home):
            return True
        try:
            base = self.base()
        except InputError:
            return False  # A broken variable matters only to a target that takes its address from it.
        return base is not None and is_under(url, base.url)


TYPESAFE = Vendor("TYPESAFE_API_KEY", "https://api.typesafe.ai", "TYPESAFE_BASE_URL")
OPENAI = Vendor("OPENAI_API_KEY", "https://api.openai.com", "OPENAI_BASE_URL")
ANTHROPIC = Vendor("ANTHROPIC_API_KEY", "https://api.anthropic.com", "ANTHROPIC_BASE_URL")
VERCEL = Vendor("AI_GATEWAY_API_KEY", "https://ai-gateway.vercel.sh")
# Their keys serve every dialect.
GATEWAYS = (
    VERCEL,
    Vendor("OPENROUTER_API_KEY", "https://openrouter.ai"),
    Vendor("CLOUDFLARE_API_TOKEN", "https://api.cloudflare.com"),
)
VENDORS = (
    TYPESAFE,
    OPENAI,
    ANTHROPIC,
    *GATEWAYS,
    # Never picked up, but guarded like the others.
    ANTHROPIC._replace(key_env="ANTHROPIC_AUTH_TOKEN"),
    ANTHROPIC._replace(key_env="CLAUDE_CODE_OAUTH_TOKEN"),
    OPENAI._replace(key_env="OPENAI_ADMIN_KEY"),
)


def variable(name: str | None) -> str | None:
    """A variable's value. Blank counts as unset, as it does in the vendors' SDKs."""
    return os.environ.get(name or "", "").strip() or None


def vendor_at(url: str, usual: Vendor | None) -> Vendor | None:
    """The vendor whose key a target at this address uses unless told otherwise. `usual` is its backend's."""
    candidates = [vendor for vendor in (*GATEWAYS, usual) if vendor and vendor.serves(url)]
    # With OPENAI_BASE_URL set to OpenRouter there are two, and the key may be in either variable.
    return min(candidates, key=lambda vendor: variable(vendor.key_env) is None, default=None)


def guard(name: str, url: str, usual: Vendor | None) -> None:
    """Refuse to send a vendor's usual variable anywhere else. Windows ignores the case of a variable's name."""
    for vendor in filter(None, (*VENDORS, usual)):
        if vendor.key_env == name.upper() and not vendor.serves(url):
            also = f", or to the address in {vendor.base_env}" if vendor.base_env else ""
            raise InputError(
                f"The target would send {vendor.key_env} to {origin(url)[1]}. That key goes only to "
                f"{vendor.home}{also}. For another host, use a variable with another name."
            )
