"""Who may call: every call may spend the owner's money."""

import hashlib
import hmac

from aiohttp import hdrs, web

from jevoss.errors import InputError
from jevoss.serve.refusals import RefusalError
from jevoss.target import is_loopback


class Access:
    def __init__(self, key: str | None) -> None:
        if key is not None and not (key and key.isascii() and key.isprintable() and " " not in key):
            raise InputError("The server's key must be printable ASCII without spaces, and not empty.")
        self._digest = None if key is None else _digest(key)

    def check_source(self, request: web.Request) -> None:
        """Refuse what a page in the owner's browser could send."""
        headers = request.headers
        # "none" is an address typed by hand.
        if hdrs.ORIGIN in headers or headers.get("Sec-Fetch-Site", "none") != "none":
            raise RefusalError(403, "requests from web pages are refused", "permission_error")
        # A page can point its own domain at 127.0.0.1 (DNS rebinding). It cannot know a key.
        if self._digest is None and not _names_loopback(headers.get(hdrs.HOST, "")):
            message = "without a key this server answers only to localhost and loopback addresses; see --serve-key"
            raise RefusalError(403, message, "permission_error")

    def check_key(self, request: web.Request) -> None:
        if self._digest is None:
            return
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer":
            message = "this server needs its key, in the header Authorization: Bearer KEY"
        elif hmac.compare_digest(_digest(given.strip()), self._digest):
            return
        else:
            message = "the key is not this server's"
        raise RefusalError(401, message, "authentication_error", {"WWW-Authenticate": "Bearer"})


def _digest(key: str) -> bytes:
    """Digests are compared, so that the time taken does not tell the key's length."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(f"//{host}")
    except ValueError:
        return False
