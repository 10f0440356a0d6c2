"""The engine's running totals, and the snapshot that metrics are made from."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from copy import copy
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.findings import Finding, Severity
from spinwatch.model.steps import Usage

OTHER = "__other__"
"""The label of every task type, and every model, beyond the cap."""
RATIO_BUCKETS = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0)
_MODELS_PER_TASK = 16
_RUNS_LISTED = 500

BLIND_SPOTS = ("no_content", "no_tokens", "dropped_attributes", "sampled")
DROPS = ("queue_full", "open_spans", "unmatched_evaluation", "after_shutdown")
EVICTIONS = ("run", "baseline")
FAULTS = ("processor", "engine", "state")


class TaskCounters(Struct):
    runs: int = 0
    flagged_runs: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated_tokens: int = 0
    wasted_tokens: int = 0
    findings: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By signal and severity: the latest finding's time by the detector's clock, and its trace.
    latest: dict[tuple[str, str], tuple[float, int]] = {}
    decisions: Counter[str] = field(default_factory=Counter)
    withdrawals: int = 0
    # Runs with a finding or a failing verdict that no independent evaluator judged.
    unconfirmed: int = 0
    # Finished runs by cost against the median, and the latest run in each bucket.
    ratios: Counter[int] = field(default_factory=Counter)
    ratio_sum: float = 0.0
    ratio_examples: dict[int, tuple[float, int]] = {}
    by_model: dict[str, Usage] = {}

    def copy(self) -> TaskCounters:
        tables = {name: copy(value) for name, value in asdict(self).items() if isinstance(value, dict)}
        return replace(self, **tables)

    def found(self, finding: Finding, now: float) -> None:
        key = finding.signal, finding.severity
        self.findings[key] += 1
        self.latest[key] = now, finding.trace_id

    def finished_at(self, ratio: float, trace_id: int) -> None:
        bucket = bisect_left(RATIO_BUCKETS, ratio)
        self.ratios[bucket] += 1
        self.ratio_sum += ratio
        self.ratio_examples[bucket] = ratio, trace_id

    def used(self, model: str | None, inputs: int, outputs: int, cached: int) -> None:
        self.input_tokens += inputs
        self.output_tokens += outputs
        name = model if model and (model in self.by_model or len(self.by_model) < _MODELS_PER_TASK) else OTHER
        known = self.by_model.get(name) or Usage()
        self.by_model[name] = Usage(known.input + inputs, known.output + outputs, known.cached + cached)


class Counters:
    def __init__(self, max_task_types: int) -> None:
        self._max_task_types = max_task_types
        self.tasks: dict[str, TaskCounters] = {}
        self.steps = 0
        self.duplicates = 0
        self.blind: Counter[str] = Counter()
        # Steps by the dialect that they came in, and the last dialect that came without content.
        self.dialects: Counter[str] = Counter()
        self.blind_dialect: str | None = None
        self.drops: Counter[str] = Counter()
        self.evictions: Counter[str] = Counter()

    def label(self, task_type: str) -> str:
        return task_type if task_type in self.tasks or len(self.tasks) < self._max_task_types else OTHER

    def task(self, task_type: str) -> TaskCounters:
        return self.tasks.get(task_type) or self.tasks.setdefault(self.label(task_type), TaskCounters())


class Looping(Struct, frozen=True):
    """An open run with a finding."""

    label: str
    severity: Severity
    wasted_tokens: int
    # For how long it has gone on taking steps since it became critical.
    critical_seconds: float
    details: Mapping[str, Any]


class Baseline(Struct, frozen=True):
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
        runs = [dict(run.details) for run in sorted(self.looping, key=lambda run: -run.wasted_tokens)[:_RUNS_LISTED]]
        for run in () if content else runs:
            run["findings"] = [{key: each[key] for key in each if key != "content"} for each in run["findings"]]
        return {"schema_version": SCHEMA_VERSION, "looping": len(self.looping), "runs": runs}
