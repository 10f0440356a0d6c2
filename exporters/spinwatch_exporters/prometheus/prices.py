"""Money, from the prices that the optional genai-prices package bundles. Nothing is downloaded."""

from __future__ import annotations

from functools import lru_cache

from spinwatch.model.steps import Usage

# Small enough to stay in every model's first price tier.
_PROBE = 1_000


def dollars(model: str, usage: Usage) -> float | None:
    """What `usage` costs at the model's list price; None if that is not known."""
    if (prices := _unit_prices(model)) is None:
        return None
    fresh, cached, output = prices
    return max(usage.input - usage.cached, 0) * fresh + usage.cached * cached + usage.output * output


@lru_cache(maxsize=2_048)
def _unit_prices(model: str) -> tuple[float, ...] | None:
    try:
        import genai_prices as prices  # noqa: PLC0415 - optional
    except ImportError:
        return None
    probes = (
        prices.Usage(input_tokens=_PROBE),
        prices.Usage(input_tokens=_PROBE, cache_read_tokens=_PROBE),
        prices.Usage(output_tokens=_PROBE),
    )
    try:
        # Gateways put the provider before the model's name.
        found = tuple(float(prices.calc_price(each, model.rpartition("/")[2]).total_price) / _PROBE for each in probes)
    except (LookupError, ValueError):
        return None
    return found if any(found) else None
