"""The engine's state at one moment, which metrics and the list of looping runs are made from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from spinwatch.engine.context import RunContext
from spinwatch.engine.counters import OTHER, Counters, TaskCounters
from spinwatch.engine.events import Events
from spinwatch.engine.report import RunReport
from spinwatch.engine.run_table import RunTable, Tracking
from spinwatch.model.events import SCHEMA_VERSION, iso_time
from spinwatch.model.findings import Severity
from spinwatch.model.spans import trace_hex

_RUNS_LISTED = 500


class Looping(Struct, frozen=True):
    """An open run with a finding."""

    label: str
    severity: Severity
    wasted_tokens: int
    # For how long it has gone on taking steps since it became critical.
    critical_seconds: float
    details: Mapping[str, Any]


class Baseline(Struct, frozen=True):
    """The median of one service's task type."""

    service: str
    label: str
    runs: float
    # None while warming up.
    median: float | None


class Snapshot(Struct, frozen=True):
    """The detector's state at one moment. It shares nothing with the running engine."""

    tasks: Mapping[str, TaskCounters]
    open_runs: Mapping[str, int]
    looping: tuple[Looping, ...]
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

    def looping_runs(self, *, content: bool) -> dict[str, Any]:
        """The runs that are looping now as JSON, the most wasteful first."""
        worst = sorted(self.looping, key=lambda run: -run.wasted_tokens)[:_RUNS_LISTED]
        runs = [dict(run.details) for run in worst]
        if not content:
            for run in runs:
                run["findings"] = [{key: each[key] for key in each if key != "content"} for each in run["findings"]]
        return {"schema_version": SCHEMA_VERSION, "looping": len(self.looping), "runs": runs}


def take_snapshot(runs: RunTable, context: RunContext, events: Events) -> Snapshot:
    counters = context.counters
    active = list(runs.active())
    open_runs = [*(run for run, _ in active), *runs.known_to_wait()]
    return Snapshot(
        tasks={label: task.copy() for label, task in counters.tasks.items()},
        open_runs=Counter(counters.label(run.task_type) for run in open_runs),
        looping=tuple(_looping(run.report(), tracking, counters, events) for run, tracking in active if run.severity),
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
            warm = sketch.is_warm(context.settings_for(task_type).cost.min_runs)
            yield Baseline(service, task_type, sketch.runs, sketch.median if warm else None)


def _looping(run: RunReport, tracking: Tracking, counters: Counters, events: Events) -> Looping:
    severity = run.severity or "warning"
    details = {
        "trace_id": trace_hex(run.trace_id),
        "service": run.service,
        "task_type": run.task_type,
        "severity": severity,
        "started": iso_time(run.start),
        "last_step": iso_time(run.end),
        "steps": run.steps,
        "tokens": run.tokens.total,
        "wasted_tokens": run.stalled_tokens,
        "findings": [events.finding(finding) for finding in run.active],
    }
    return Looping(
        label=counters.label(run.task_type),
        severity=severity,
        wasted_tokens=run.stalled_tokens,
        critical_seconds=0.0 if tracking.critical_since is None else tracking.seen_at - tracking.critical_since,
        details=details,
    )
