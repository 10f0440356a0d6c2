"""The dollars spent so far, and the tokens that had no price, as counters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct
from prometheus_client import Metric

from spinwatch.engine.publishing import TaskCounters, TaskKey
from spinwatch.model.costs import BilledModel
from spinwatch.model.steps import Usage
from spinwatch_exporters.prometheus.samples import metric

Pricing = Callable[[str, Usage], float | None]
"""What a model's tokens cost at today's price, or None if it has no price."""


class _Scraped(Struct, frozen=True):
    """One model's tokens up to the last scrape, what they cost, and how many of them had no price."""

    usage: Usage = Usage()
    usd: float | None = None
    unpriced_tokens: int = 0


class Spending:
    """Prices each token once, at the price that held when it was first scraped.

    Prices can be reloaded. If old tokens were priced again, a lower price would make the counter fall, which
    Prometheus takes for a restart: it would then count all that was ever spent as new.
    """

    def __init__(self) -> None:
        # By task type and model, both of which the engine's counters cap.
        self._scraped: dict[tuple[TaskKey, str], _Scraped] = {}

    def families(self, tasks: Mapping[TaskKey, TaskCounters], dollars: Pricing) -> Iterator[Metric]:
        spent: defaultdict[tuple[TaskKey, str], float] = defaultdict(float)
        unpriced = dict.fromkeys(tasks, 0)
        for key, task in tasks.items():
            for model, usage in task.by_model.items():
                now = _with_new_tokens(self._scraped.get((key, model), _Scraped()), model, usage, dollars)
                self._scraped[key, model] = now
                unpriced[key] += now.unpriced_tokens
                if now.usd is not None:
                    spent[key, BilledModel.from_key(model).name] += now.usd
        yield metric(
            "spend_usd_total",
            "US dollars, at the user's prices or genai-prices' list prices. A model with no known price has no series.",
            ((key._asdict() | {"model": model}, usd) for (key, model), usd in spent.items()),
        )
        yield metric(
            "unpriced_tokens_total",
            "Tokens of models with no known price. While it rises, spinwatch_spend_usd_total is only a part.",
            ((key._asdict(), tokens) for key, tokens in unpriced.items()),
        )


def _with_new_tokens(before: _Scraped, model: str, usage: Usage, dollars: Pricing) -> _Scraped:
    all_tokens = dollars(model, usage)
    old_tokens = dollars(model, before.usage)
    if all_tokens is None or old_tokens is None:
        new = usage - before.usage
        return _Scraped(usage, before.usd, before.unpriced_tokens + new.input + new.output)
    # A late record may show that input was read from the cache, and cost less. A counter must not fall.
    return _Scraped(usage, (before.usd or 0) + max(all_tokens - old_tokens, 0), before.unpriced_tokens)
