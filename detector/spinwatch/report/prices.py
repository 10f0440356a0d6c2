"""Money, from the user's own prices or those that the optional genai-prices package bundles. Nothing is downloaded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from spinwatch.forks import forks
from spinwatch.model.costs import BilledModel
from spinwatch.model.steps import Usage
from spinwatch.settings import Price

_MILLION = 1_000_000
# Small enough to stay in every model's first price tier.
_PROBE = 1_000
_PER_PROBE = _MILLION / _PROBE
# `-2024-08-06`, `@20240620`, `-0613`, `-001`, `-latest`, and Bedrock's `-v2:0`, alone or after a date.
_VERSION = re.compile(r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d|latest))?(?:-v\d+:\d+|:latest)?\Z")
# As in `us.anthropic.claude-sonnet-4-5` and `amazon.nova-pro`.
_BEDROCK_PREFIX = re.compile(r"\A(?:[a-z-]+\.){1,2}(?=[a-z])")
_LOCAL_SERVER = re.compile(r"ollama|vllm|sglang|lm[ _-]?studio|llama[._-]?(?:cpp|file)|local")
# Nobody can host these models themselves, so their maker's price holds behind any gateway.
_CLOSED_WEIGHTS = re.compile(r"claude|gemini|grok|gpt-\d|o\d")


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
    """Format an amount to the cent, or with more digits if it is under ten cents."""
    if 0 < usd < 0.1:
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
    """What `usage` costs at the user's price or else at the list price; None if neither is known.

    `model` is the key of a `BilledModel`.
    """
    price = next((own[name] for name in _names_of(model) if name in own), None) or _list_price(model)
    if price is None:
        return None
    fresh = max(usage.input - usage.cached - usage.cache_writes, 0)
    read_price = price.input if price.cached is None else price.cached
    write_price = price.input if price.cache_write is None else price.cache_write
    inputs = fresh * price.input + usage.cached * read_price + usage.cache_writes * write_price
    return (inputs + usage.output * price.output) / _MILLION


@lru_cache(maxsize=2_048)
def _names_of(key: str) -> tuple[str, ...]:
    """The names under which a user may have priced a model, the most exact first."""
    model = BilledModel.from_key(key)
    given = [model.name, model.requested]
    # Gateways put the provider before the model's name, and Bedrock a region and the maker.
    bare = [name.rpartition("/")[2] for name in given]
    bare += [_BEDROCK_PREFIX.sub("", name) for name in bare]
    unversioned = [_VERSION.sub("", name) for name in (*given, *bare)]
    return tuple(filter(None, (*given, *bare, *unversioned)))


@lru_cache(maxsize=2_048)
def _list_price(key: str) -> Price | None:
    """The price of whoever served the model, or else that of its maker."""
    model = BilledModel.from_key(key)
    gateway_provider, _, routed = model.name.partition("/")
    name = model.name.rpartition("/")[2]
    if _LOCAL_SERVER.search(model.provider) or (routed and _LOCAL_SERVER.search(gateway_provider)):
        return None
    offers: list[tuple[str | None, str]] = [(gateway_provider, routed)]
    if not model.network:  # on a private network, the provider only names the API that a server imitates
        offers += [(model.provider, model.name), (model.provider, name)]
    if _BEDROCK_PREFIX.match(name):
        offers.append(("aws", name))
    # A path or a tag, as in `deepseek-ai/DeepSeek-R1` and `mistral:7b`, names weights that were downloaded.
    may_be_self_hosted = model.network or routed or ":" in name
    if _CLOSED_WEIGHTS.match(name) or not may_be_self_hosted:
        offers.append((None, name))
    with forks.postponed():  # the package imports its prices at the first look-up
        return next(filter(None, (_look_up(*offer) for offer in offers)), None)


def _look_up(provider: str | None, model: str) -> Price | None:
    """A provider's price for a model in genai-prices. With None for the provider, the maker's."""
    try:
        import genai_prices as prices  # noqa: PLC0415 - optional
    except ImportError:
        return None
    if provider == "" or not model:
        return None

    def per_million(**tokens: int) -> float:
        return float(prices.calc_price(prices.Usage(**tokens), model, provider_id=provider).total_price) * _PER_PROBE

    try:
        price = Price(
            input=per_million(input_tokens=_PROBE),
            output=per_million(output_tokens=_PROBE),
            cached=per_million(input_tokens=_PROBE, cache_read_tokens=_PROBE),
            cache_write=per_million(input_tokens=_PROBE, cache_write_tokens=_PROBE),
        )
    except (LookupError, ValueError):
        return None
    return price if price.input or price.output else None
