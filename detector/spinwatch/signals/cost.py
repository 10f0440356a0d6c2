"""Cost: tokens far above the task type's median."""

from __future__ import annotations

from spinwatch.model.findings import Evidence
from spinwatch.settings import Cost as CostSettings
from spinwatch.signals.base import Observation

_MAX_CAP_RISE = 3.0


class Cost:
    """Holds once a run has cost a multiple of its task type's median or, with no median, more than the cap."""

    __slots__ = ("_since_step",)

    def __init__(self) -> None:
        self._since_step = 0

    def observe(self, observation: Observation) -> Evidence | None:
        settings = observation.settings.cost
        median = observation.median
        cost = observation.cost
        if median:
            limit = median * settings.multiple
        else:
            limit = _cap(settings, observation.early_median)
            cost = observation.tokens - observation.cached * (
                1 - min(settings.cap_cached_weight, settings.cached_weight)
            )
        if cost <= limit or not settings.enabled:
            return None
        self._since_step = self._since_step or observation.number
        if median:
            sentence = f"{cost:,.0f} tokens is {cost / median:,.1f} times this task type's median of {median:,.0f}"
            facts = {"tokens": round(cost), "median": round(median), "ratio": round(cost / median, 2)}
        else:
            counted = ", with cache reads weighed near their price," if observation.cached else ""
            sentence = (
                f"{cost:,.0f} tokens{counted} is above the cap of {limit:,.0f} for a task type with no median yet"
            )
            facts = {"tokens": round(cost), "cap": round(limit)}
        return Evidence(
            kind="above_median" if median else "above_cap",
            subject="tokens",
            sentence=sentence,
            prolonged=cost > limit * settings.critical / settings.multiple,
            since_step=self._since_step,
            since_tokens=round(limit * observation.tokens / cost),
            facts=facts,
        )


def _cap(settings: CostSettings, early_median: float | None) -> float:
    """The cap rises, within a bound, where the few runs so far show that the median will allow more."""
    allowed = (early_median or 0) * settings.multiple
    return min(max(settings.cap, allowed), _MAX_CAP_RISE * settings.cap)
