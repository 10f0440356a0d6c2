"""What the runs of a scan cost in dollars."""

from __future__ import annotations

from spinwatch.analysis.incidents import Incident
from spinwatch.bounded import BoundedDict
from spinwatch.model.runs import RunRecord
from spinwatch.report.prices import Dollars, cost_of
from spinwatch.settings import Settings

# As many as incidents are made from.
_FLAGGED_RUNS = 20_000


class Bill:
    """Adds up the dollars of runs, and of their tokens without progress."""

    def __init__(self, settings: Settings) -> None:
        self._prices = settings.prices
        self._usd = 0.0
        self._wasted_usd = 0.0
        self._all_priced = True
        # By trace: the average price of a flagged run's tokens.
        self._token_prices: BoundedDict[int, float] = BoundedDict(_FLAGGED_RUNS)

    @property
    def total(self) -> Dollars | None:
        """The cost of all the runs, or None if no model has a known price."""
        return Dollars(self._usd, self._all_priced) if self._usd else None

    @property
    def wasted(self) -> Dollars | None:
        return Dollars(self._wasted_usd, self._all_priced) if self._usd else None

    def add(self, run: RunRecord) -> None:
        dollars = cost_of(run.totals.by_model, self._prices)
        if run.tokens.total and not (dollars and dollars.complete):
            self._all_priced = False
        if dollars is None:
            return
        self._usd += dollars.usd
        self._wasted_usd += dollars.share(run.totals.wasted_tokens, run.tokens.total).usd
        if run.findings and dollars.complete:
            self._token_prices.put(run.trace_id, dollars.share(1, run.tokens.total).usd)

    def of_incident(self, incident: Incident) -> Dollars | None:
        """The cost of an incident's wasted tokens at its runs' average price, or None if a run has no price."""
        prices = [self._token_prices[each] for each in incident.trace_ids if each in self._token_prices]
        if len(prices) < len(incident.trace_ids):
            return None
        return Dollars(incident.wasted_tokens * sum(prices) / len(prices))
