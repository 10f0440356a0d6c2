"""Notice a task type that holds two kinds of job. The cost of its small kind says little about its large one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from spinwatch.model.runs import RunRecord
from spinwatch.settings import Settings

_TASK_TYPES = 2_000
_BUCKETS_PER_DECADE = 20
_MIN_RUNS = 3
_MIN_SHARE = 0.05
# The share of the variance that the split must explain. Splitting one even spread explains three quarters.
_MIN_EXPLAINED = 0.85


class SizeCluster(Struct, frozen=True):
    """A group of runs of about one size."""

    runs: int
    # The mean logarithm of their cost, in buckets.
    centre: float

    @property
    def tokens(self) -> float:
        return float(10 ** (self.centre / _BUCKETS_PER_DECADE))


class JobSizes:
    """The costs of cleanly finished runs, by task type."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._costs: dict[tuple[str, str], Counter[int]] = {}

    def add(self, run: RunRecord) -> None:
        key = run.service, run.task_type
        has_room = key in self._costs or len(self._costs) < _TASK_TYPES
        if run.finished_cleanly and run.cost >= 1 and has_room:
            self._costs.setdefault(key, Counter())[round(math.log10(run.cost) * _BUCKETS_PER_DECADE)] += 1

    def notes(self) -> Iterator[str]:
        """A sentence for each task type whose two kinds are further apart than a cost finding's multiple."""
        for (_, task_type), costs in self._costs.items():
            clusters = _two_clusters(costs)
            if clusters is None:
                continue
            small, large = clusters
            if large.tokens >= self._settings.for_task(task_type).cost.multiple * small.tokens:
                yield (
                    f"the task type {task_type} holds two kinds of job: {small.runs:,} runs of about "
                    f"{small.tokens:,.0f} tokens and {large.runs:,} of about {large.tokens:,.0f}; "
                    "give each its own spinwatch.task.type, so that a runaway of the small kind is found sooner"
                )


def _two_clusters(costs: Counter[int]) -> tuple[SizeCluster, SizeCluster] | None:
    """Split the runs into small and large by Otsu's method. Returns None if no clear gap lies between them."""
    whole = _cluster(costs)
    variance = sum(runs * (bucket - whole.centre) ** 2 for bucket, runs in costs.items())
    fewest = max(_MIN_RUNS, _MIN_SHARE * whole.runs)
    best = None
    most_explained = _MIN_EXPLAINED * variance
    for cut in sorted(costs)[1:]:
        small = _cluster({bucket: runs for bucket, runs in costs.items() if bucket < cut})
        large = _cluster({bucket: runs for bucket, runs in costs.items() if bucket >= cut})
        explained = sum(each.runs * (each.centre - whole.centre) ** 2 for each in (small, large))
        if min(small.runs, large.runs) >= fewest and explained > most_explained:
            best = small, large
            most_explained = explained
    return best


def _cluster(costs: dict[int, int]) -> SizeCluster:
    runs = sum(costs.values())
    return SizeCluster(runs, sum(bucket * count for bucket, count in costs.items()) / runs)
