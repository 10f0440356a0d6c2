"""Cost: tokens far above the task type's median, and far above what its healthy runs cost."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from spinwatch.model.costs import UsualCost
from spinwatch.model.findings import Evidence
from spinwatch.settings import Cost as CostSettings
from spinwatch.signals.base import Observation

# A cost is rare at this many times the task type's high cost, and far outside at this many times its highest.
_RARE = 1.5
_FAR_OUTSIDE = 3.0
_MAX_CAP_RISE = 3.0


class _Limit(Struct, frozen=True):
    """The costs above which a run gets a warning, and is critical."""

    warning: float
    critical: float


class Cost:
    """Holds once a run's cost is both large and unusual. Until the median is warm, a cap applies as well."""

    __slots__ = ("_since_step",)

    def __init__(self) -> None:
        self._since_step = 0

    def observe(self, observation: Observation) -> Evidence | None:
        if not observation.settings.cost.enabled:
            return None
        evidence = self._above_median(observation)
        if observation.median or (evidence is not None and evidence.prolonged):
            return evidence
        return self._above_cap(observation) or evidence

    def _above_median(self, observation: Observation) -> Evidence | None:
        settings = observation.settings.cost
        cost = observation.cost
        usual = observation.usual
        median = observation.median or usual.median
        if not median or cost <= median * settings.multiple:
            return None
        limit = _unusual(median * settings.multiple, median * settings.critical, usual)
        sentence = f"{cost:,.0f} tokens is {cost / median:,.1f} times this task type's median of {median:,.0f}"
        if not observation.median:
            limit = _widened(limit, usual.runs, settings.min_runs)
            sentence += ", going by its first runs"
        if cost <= limit.warning:
            return None
        facts = {"tokens": round(cost), "median": round(median), "ratio": round(cost / median, 2)}
        return self._evidence("above_median", sentence, facts, cost, limit, observation)

    def _above_cap(self, observation: Observation) -> Evidence | None:
        settings = observation.settings.cost
        cached_weight = min(settings.cap_cached_weight, settings.cached_weight)
        cost = observation.tokens - observation.cached * (1 - cached_weight)
        if cost <= settings.cap:
            return None
        limit = _cap(settings, observation.usual)
        if cost <= limit.warning:
            return None
        counted = ", with cache reads weighed near their price," if observation.cached else ""
        sentence = (
            f"{cost:,.0f} tokens{counted} is above the cap of {limit.warning:,.0f} for a task type with no median yet"
        )
        facts = {"tokens": round(cost), "cap": round(limit.warning)}
        return self._evidence("above_cap", sentence, facts, cost, limit, observation)

    def _evidence(
        self, kind: str, sentence: str, facts: Mapping[str, float], cost: float, limit: _Limit, observation: Observation
    ) -> Evidence:
        self._since_step = self._since_step or observation.number
        return Evidence(
            kind=kind,
            subject="tokens",
            sentence=sentence,
            prolonged=cost > limit.critical,
            since_step=self._since_step,
            since_tokens=round(limit.warning * observation.tokens / cost),
            facts=facts,
        )


def _unusual(warning: float, critical: float, usual: UsualCost) -> _Limit:
    """Raise a limit until what healthy runs cost is well within it."""
    return _Limit(max(warning, _RARE * usual.high), max(critical, _FAR_OUTSIDE * usual.highest))


def _widened(limit: _Limit, runs: float, min_runs: int) -> _Limit:
    """A few runs may all be of the task type's small kind, so they get a margin. A page takes it twice."""
    margin = (min_runs / runs) ** 2
    return _Limit(limit.warning * margin, limit.critical * margin**2)


def _cap(settings: CostSettings, usual: UsualCost) -> _Limit:
    """The cap rises, within a bound, where the few runs so far show that the median will allow more."""
    allowed = usual.median * settings.multiple
    cap = min(max(settings.cap, allowed), _MAX_CAP_RISE * settings.cap)
    return _unusual(cap, cap * settings.critical / settings.multiple, usual)
