"""The services that have a usual variable for their key, and where each such key may go."""

import os
from typing import NamedTuple

from jevoss import urls
from jevoss.errors import InputError


class Vendor(NamedTuple):
    key_env: str
    home: str
    base_env: str | None = None
    """The variable that moves the address, and the key with it."""

    def base(self) -> urls.Address | None:
        """The address in `base_env`."""
        value = variable(self.base_env)
        return urls.parse(value, str(self.base_env)) if value else None

    def serves(self, url: str) -> bool:
        if urls.is_under(url, self.home):
            return True
        try:
            base = self.base()
        except InputError:
            return False  # A broken variable matters only to a target that takes its address from it.
        return base is not None and urls.is_under(url, base.url)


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
                f"The target would send {vendor.key_env} to {urls.origin(url)[1]}. That key goes only to "
                f"{vendor.home}{also}. For another host, use a variable with another name."
            )
