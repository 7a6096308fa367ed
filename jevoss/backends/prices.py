"""What calls cost, in US dollars. Unknown is None, never 0. Nothing here touches the network."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from jevoss.backends import backend_of
from jevoss.errors import InputError
from jevoss.protocol import Usage
from jevoss.target import Price, Target, is_loopback
from jevoss.urls import OPENAI, TYPESAFE

Pricer = Callable[[str | None, Usage], float | None]
"""From the model that a reply names, and what the call used, to dollars."""

# `CallShape.characters_per_token` holds for this many characters, and the rest count as prose.
_DENSE = 3000
_PROSE = 2.5  # English runs at about four characters a token.
_THINKING_TOKENS = 600


def pricer(target: Target) -> Pricer:
    """The cost that the server reports, or else the user's price, or else the list price of the endpoint's provider."""
    backend, url = backend_of(target), target.endpoint
    # Two of the library's lists share OpenAI's host, and its patterns match any host that starts with a vendor's.
    if url and (is_loopback(url) or url.startswith((OPENAI.home, TYPESAFE.home))):
        url = None
    provider, name = backend.price_provider(target), backend.listed_model(target)

    def price(model: str | None, usage: Usage) -> float | None:
        if usage.cost is not None:
            return usage.cost
        if target.price is not None:
            return _at_given_price(target.price, usage)
        if backend.free:
            return 0.0
        return _at_list_price(url, provider, (model, name), usage) if url or provider else None

    return price


def estimate_cost(target: Target, calls: int, characters: int) -> float | None:
    """A cautious estimate for `calls` calls that hold `characters` of request JSON in all, with no cache hits.

    It is for this target alone: a fallback is estimated separately.
    """
    backend = backend_of(target)
    shape = backend.call_shape
    # The mean call is priced, not the total, because a very long prompt moves to a higher price tier.
    mean = characters / max(calls, 1)
    tokens = math.ceil(min(mean, _DENSE) / shape.characters_per_token + max(mean - _DENSE, 0) / _PROSE) + shape.overhead
    output = shape.output + (_THINKING_TOKENS if backend.may_think(target) else 0)
    each = pricer(target)(None, Usage(tokens, output))
    return None if each is None else each * calls


def most_cost(target: Target, request_size: int, output_limit: int | None) -> float | None:
    """An upper bound on the cost of one call, from its bytes of request JSON and `Backend.output_limit`.

    None when the price is unknown, or when output is billed and has no limit.
    """
    shape, price = backend_of(target).call_shape, pricer(target)
    # No token is shorter than a byte. That many tokens also reach the highest price tier that the call could.
    tokens = request_size * shape.copies + 2 * shape.overhead
    fresh, cached = price(None, Usage(tokens, output_limit)), price(None, Usage(tokens, output_limit, 0, tokens))
    return None if fresh is None else max(fresh, cached or 0)


def check_priced(target: Target) -> None:
    """Refuse a budget for a target, or a fallback, whose price is unknown."""
    for link in target.chain():
        if estimate_cost(link, 1, 0) is None:
            way = "with --price IN,OUT" if link is target else "as price in its table of jevoss.toml"
            raise InputError(
                f"A budget cannot be kept, because the price of {link.name} is unknown. "
                f"Give it {way}, in dollars per million tokens."
            )


@lru_cache(maxsize=64)
def _list_price(url: str | None, provider: str | None, models: tuple[str | None, str]) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    for by_id, by_url in ((None, url), (provider, None)):
        for model in models:
            if model and (by_id or by_url):
                with suppress(LookupError):
                    return (
                        get_snapshot().find_provider_model(model, None, by_id, by_url)[1].get_prices(datetime.now(UTC))
                    )
    return None


# The library takes about 0.2 ms a call, and token counts repeat.
@lru_cache(maxsize=4096)
def _at_list_price(url: str | None, provider: str | None, models: tuple[str | None, str], usage: Usage) -> float | None:
    import genai_prices

    rates = _list_price(url, provider, models)
    if rates is None or usage.input_tokens is None or (usage.output_tokens is None and rates.output_mtok):
        return None
    try:
        # Both classes have the same names for their counts.
        return float(rates.calc_price(genai_prices.Usage(**msgspec.to_builtins(usage)))["total_price"])
    except ValueError:
        return None  # The counts contradict each other.


def _at_given_price(price: Price, usage: Usage) -> float | None:
    if (usage.input_tokens is None and price.input) or (usage.output_tokens is None and price.output):
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    return (
        max((usage.input_tokens or 0) - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + (usage.output_tokens or 0) * price.output
    ) / 1e6
