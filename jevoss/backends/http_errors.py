"""What a failing HTTP response means: its cause, the server's message, and the wait that it asks for."""

import math
import time
from collections.abc import Mapping
from typing import Any

from jevoss.backends.base import Cause

NO_CREDIT = "the account has no credit left or is at its spending limit"
# Services report an empty account with 400, 403 or 429 too, which would otherwise be scored or retried.
_NO_CREDIT_SIGNS = (
    b"insufficient_quota",  # OpenAI
    b"billing_hard_limit_reached",
    b"billing_error",  # TypeSafe and Anthropic
    b"enforced_spend_limit_reached",
    b"credit balance is too low",
    b"reached your specified api usage limits",
    b"reached your specified workspace api usage limits",
    b"customer_verification_required",  # Vercel, without a payment card
    b"used up your daily free allocation",  # Cloudflare
)


def classify(status: int, body: bytes = b"", request: bytes = b"") -> tuple[Cause, str]:
    """The cause of a failing response to `request`, and how to say it."""
    message, said = f"HTTP {status}", body.lower()
    if 300 <= status < 400:
        # Following it could carry the key and the data to another host.
        return "broken", f"{message}, a redirect, which jevoss never follows"
    # An error may echo a state, and a state may well be about a low balance.
    if status == 402 or (status < 500 and any(s in said and s not in request.lower() for s in _NO_CREDIT_SIGNS)):
        return "denied", f"{message}, {NO_CREDIT}"
    if status == 403 and (is_page(body) or b"input was flagged" in said):
        return "rejected", message  # A firewall or a moderation filter objects to this item alone.
    if status in (401, 403):
        return "denied", f"{message}, the key is missing or was refused"
    if status in (404, 405):
        return "rejected", f"{message}, so the endpoint, the backend or the model may be wrong"
    if status == 429:
        return "limited", message
    if status in (503, 529):
        return "overloaded", message
    return "broken" if status == 408 or (status >= 500 and status != 501) else "rejected", message


def is_page(body: bytes) -> bool:
    return body.lstrip()[:1] == b"<"


def server_message(data: Any) -> str:
    """The message in an error body, wherever the known servers put it."""
    if not isinstance(data, dict):
        return ""
    for key in ("error", "message", "detail", "errors"):
        value = data.get(key)
        parts = value[:5] if isinstance(value, list) else [value]
        if texts := [text for part in parts if (text := _part(part))]:
            return "; ".join(texts)
    return ""


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else ""
    text = part.get("message") or part.get("msg") or part.get("error_type")
    if not isinstance(text, str):
        return ""
    place = part.get("loc")
    steps = [str(step) for step in place if isinstance(step, str | int)] if isinstance(place, list) else []
    return f"{'.'.join(steps)}: {text}" if steps else text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a server asked for, in seconds, or None when it gave none that is usable."""
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            wait = float(value) * unit
        except ValueError:
            try:
                wait = parsedate_to_datetime(value).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if 0 <= wait < math.inf:
            return wait
    return None
