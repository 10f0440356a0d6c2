"""The engine's state at one moment, which metrics are made from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from spinwatch.engine.publishing.counters import OTHER, TaskCounters, TaskKey
from spinwatch.engine.publishing.looping import Looping
from spinwatch.engine.publishing.publisher import Publisher
from spinwatch.settings import Settings


class Baseline(Struct, frozen=True):
    """The median of one service's task type."""

    service: str
    label: str
    runs: float
    # None while warming up.
    median: float | None


class Snapshot(Struct, frozen=True):
    """The detector's state at one moment. It shares nothing with the running engine."""

    settings: Settings
    tasks: Mapping[TaskKey, TaskCounters]
    open_runs: Mapping[TaskKey, int]
    looping: tuple[Looping, ...]
    # Those among them that may page.
    runaways: tuple[Looping, ...]
    baselines: tuple[Baseline, ...]
    steps: int
    duplicates: int
    blind: Mapping[str, int]
    drops: Mapping[str, int]
    evictions: Mapping[str, int]
    faults: Mapping[str, int] = {}
    # By exporter: events delivered, and events lost by reason.
    exported: Mapping[str, int] = {}
    export_failures: Mapping[tuple[str, str], int] = {}
    queued: int = 0
    # A receiver's requests, by transport and outcome.
    requests: Mapping[tuple[str, str], int] = {}

    def key(self, service: str, task_type: str) -> TaskKey:
        """The labels under which a service's task type was counted."""
        keys = TaskKey(service, task_type), TaskKey(OTHER, task_type), TaskKey(service, OTHER)
        return next((key for key in keys if key in self.tasks), TaskKey(OTHER, OTHER))


def take_snapshot(
    publisher: Publisher,
    open_runs: Iterable[TaskKey],
    settings: Settings,
    settings_for: Callable[[str], Settings],
    now: float,
) -> Snapshot:
    counters = publisher.counters
    looping = publisher.looping.all()
    slow_step_seconds = settings.prometheus.slow_step_seconds
    return Snapshot(
        settings=settings,
        tasks={key: task.copy() for key, task in counters.tasks.items()},
        open_runs=Counter(counters.key(*run) for run in open_runs),
        looping=looping,
        runaways=tuple(each for each in looping if each.critical and each.is_spending(now, slow_step_seconds)),
        baselines=tuple(_baselines(publisher, settings_for))[-settings.limits.max_task_types :],
        steps=counters.steps,
        duplicates=counters.duplicates,
        blind=counters.blind.copy(),
        drops=counters.drops.copy(),
        evictions=counters.evictions.copy(),
    )


def _baselines(publisher: Publisher, settings_for: Callable[[str], Settings]) -> Iterator[Baseline]:
    for (service, task_type), sketch in publisher.baselines.items():
        if publisher.counters.key(service, task_type).task_type != OTHER:
            usual = sketch.usual
            warm = usual.is_warm(settings_for(task_type).cost.min_runs)
            yield Baseline(service, task_type, usual.runs, usual.median if warm else None)
