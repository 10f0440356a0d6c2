"""The engine's state at one moment, which metrics are made from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import Struct

from spinwatch.engine.publishing.board import Looping
from spinwatch.engine.publishing.counters import OTHER, TaskCounters
from spinwatch.engine.publishing.events import Events
from spinwatch.engine.routing.run_table import RunTable
from spinwatch.engine.run.context import RunContext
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
    tasks: Mapping[str, TaskCounters]
    open_runs: Mapping[str, int]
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

    def label(self, task_type: str) -> str:
        """The name under which a task type is counted."""
        return task_type if task_type in self.tasks else OTHER


def take_snapshot(runs: RunTable, context: RunContext, events: Events | None = None) -> Snapshot:
    counters = context.counters
    board = context.board
    open_runs = [*(run for run, _ in runs.active()), *runs.known_to_wait()]
    return Snapshot(
        settings=context.settings,
        tasks={label: task.copy() for label, task in counters.tasks.items()},
        open_runs=Counter(counters.label(run.task_type) for run in open_runs),
        looping=tuple(board.looping()),
        runaways=tuple(board.runaways(runs.now, context.settings.prometheus.slow_step_seconds)),
        baselines=tuple(_baselines(context))[-context.settings.limits.max_task_types :],
        steps=counters.steps,
        duplicates=counters.duplicates,
        blind=counters.blind.copy(),
        drops=counters.drops.copy(),
        evictions=counters.evictions.copy(),
    )


def _baselines(context: RunContext) -> Iterator[Baseline]:
    for (service, task_type), sketch in context.baselines.items():
        if context.counters.label(task_type) != OTHER:
            usual = sketch.usual
            warm = usual.is_warm(context.settings_for(task_type).cost.min_runs)
            yield Baseline(service, task_type, usual.runs, usual.median if warm else None)
