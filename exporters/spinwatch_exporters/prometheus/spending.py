"""The dollars spent so far, as a counter."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct

from spinwatch.engine.publishing import TaskCounters
from spinwatch.model.steps import Usage
from spinwatch_exporters.prometheus.samples import Row

Pricing = Callable[[str, Usage], float | None]
"""What a model's tokens cost at today's price, or None if it has no price."""


class _Priced(Struct, frozen=True):
    """One model's tokens up to the last scrape, and what they cost."""

    usage: Usage
    usd: float


class Spending:
    """Prices each token once, at the price that held when it was first scraped.

    Prices can be reloaded. If old tokens were priced again, a lower price would make the counter fall, which
    Prometheus takes for a restart: it would then count all that was ever spent as new.
    """

    def __init__(self) -> None:
        # By task type and model, both of which the engine's counters cap.
        self._priced: dict[tuple[str, str], _Priced] = {}

    def rows(self, tasks: Mapping[str, TaskCounters], dollars: Pricing) -> list[Row]:
        rows: list[Row] = []
        for task_type, task in tasks.items():
            for model, usage in task.by_model.items():
                before = self._priced.get((task_type, model)) or _Priced(Usage(), 0.0)
                all_tokens = dollars(model, usage)
                old_tokens = dollars(model, before.usage)
                if all_tokens is None or old_tokens is None:
                    continue
                usd = before.usd + (all_tokens - old_tokens)
                self._priced[task_type, model] = _Priced(usage, usd)
                rows.append(({"task_type": task_type, "model": model}, usd))
        return rows
