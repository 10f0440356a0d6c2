"""Money, from the user's own prices or those that the optional genai-prices package bundles. Nothing is downloaded."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from spinwatch.model.steps import Usage
from spinwatch.settings import Price

_MILLION = 1_000_000
# Small enough to stay in every model's first price tier.
_PROBE = 1_000


class Dollars(Struct, frozen=True):
    """What some tokens cost."""

    usd: float
    # False if some of them were a model's with no known price.
    complete: bool = True

    def __str__(self) -> str:
        return money(self.usd) if self.complete else f"at least {money(self.usd)}"

    def share(self, part: int, whole: int) -> Dollars:
        """The cost of `part` of `whole` tokens, at their average price."""
        return Dollars(self.usd * min(part / whole, 1) if whole else 0.0, self.complete)


def money(usd: float) -> str:
    """Format an amount to the cent, or with more digits if it would round to zero."""
    if 0 < usd < 0.01:
        return f"${usd:.4f}"
    return f"${usd:,.2f}"


def cost_of(by_model: Mapping[str, Usage], own: Mapping[str, Price]) -> Dollars | None:
    """What the tokens of several models cost together, or None if no model has a known price."""
    amounts = [dollars(model, usage, own) for model, usage in by_model.items() if usage.input or usage.output]
    known = [amount for amount in amounts if amount is not None]
    if not known:
        return None
    return Dollars(sum(known), complete=len(known) == len(amounts))


def dollars(model: str, usage: Usage, own: Mapping[str, Price]) -> float | None:
    """What `usage` costs at the user's price for the model, or else at its list price; None if neither is known."""
    # Gateways put the provider before the model's name.
    name = model.rpartition("/")[2]
    price = own.get(model) or own.get(name) or _list_price(name)
    if price is None:
        return None
    fresh = max(usage.input - usage.cached, 0)
    cached_price = price.input if price.cached is None else price.cached
    return (fresh * price.input + usage.cached * cached_price + usage.output * price.output) / _MILLION


@lru_cache(maxsize=2_048)
def _list_price(model: str) -> Price | None:
    try:
        import genai_prices as prices  # noqa: PLC0415 - optional
    except ImportError:
        return None

    def per_million(**tokens: int) -> float:
        return float(prices.calc_price(prices.Usage(**tokens), model).total_price) * _MILLION / _PROBE

    try:
        price = Price(
            input=per_million(input_tokens=_PROBE),
            output=per_million(output_tokens=_PROBE),
            cached=per_million(input_tokens=_PROBE, cache_read_tokens=_PROBE),
        )
    except (LookupError, ValueError):
        return None
    return price if price.input or price.output else None
