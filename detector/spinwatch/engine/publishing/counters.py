"""The engine's running totals."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from copy import copy
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from spinwatch.gate.entries import GateResult
from spinwatch.model.findings import Finding
from spinwatch.model.steps import Usage

OTHER = "__other__"
"""The label of every service, task type and model beyond its cap."""
RATIO_BUCKETS = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0)
_MODELS_PER_TASK = 16
# On average. One task type may have far more services, while others have one.
_SERVICES_PER_TASK_TYPE = 5

BLIND_SPOTS = (
    "no_content",
    "no_tokens",
    "no_tool_results",
    "unknown_dialect",
    "no_steps",
    "dropped_attributes",
    "sampled",
)
DROPS = (
    "queue_full",
    "open_spans",
    "logged_content",
    "unmatched_evaluation",
    "after_shutdown",
    "out_of_time",
    "rejected",
)
EVICTIONS = ("run", "agent", "baseline", "history")
FAULTS = ("processor", "engine", "state")


class TaskKey(NamedTuple):
    """The labels that a run is counted under."""

    service: str
    task_type: str


class TaskCounters(Struct):
    """The totals of one service's task type."""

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
    blind: Counter[str] = field(default_factory=Counter)
    decisions: Counter[str] = field(default_factory=Counter)
    withdrawals: int = 0
    # What guards did, by rung, and the finished runs by rung and by what followed it.
    rulings: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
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

    def add_finding(self, finding: Finding, now: float) -> None:
        key = finding.signal, finding.severity
        self.findings[key] += 1
        self.latest[key] = now, finding.trace_id

    def add_cost_ratio(self, ratio: float, trace_id: int) -> None:
        bucket = bisect_left(RATIO_BUCKETS, ratio)
        self.ratios[bucket] += 1
        self.ratio_sum += ratio
        self.ratio_examples[bucket] = ratio, trace_id

    def add_usage(self, model: str | None, usage: Usage) -> None:
        self.input_tokens += usage.input
        self.output_tokens += usage.output
        has_room = model in self.by_model or len(self.by_model) < _MODELS_PER_TASK
        name = model if model and has_room else OTHER
        self.by_model[name] = self.by_model[name] + usage if name in self.by_model else usage


class Counters:
    """The totals of one engine, with a bounded number of task types and services."""

    def __init__(self, max_task_types: int) -> None:
        self._max_task_types = max_task_types
        self._task_types: set[str] = set()
        self.tasks: dict[TaskKey, TaskCounters] = {}
        # Every span that was seen, an agent's or not.
        self.spans = 0
        self.steps = 0
        self.duplicates = 0
        self.blind: Counter[str] = Counter()
        # Steps by the dialect that they came in, and the last dialect that came without content.
        self.dialects: Counter[str] = Counter()
        self.blind_dialect: str | None = None
        self.drops: Counter[str] = Counter()
        self.evictions: Counter[str] = Counter()

    def add_step(self, dialect: str | None) -> None:
        self.steps += 1
        self.dialects[dialect or ""] += 1

    def add_blind_spot(self, reason: str, dialect: str | None) -> None:
        self.blind[reason] += 1
        if reason in ("no_content", "no_tool_results"):
            self.blind_dialect = dialect

    def add_decision(self, result: GateResult) -> None:
        run = result.run
        task = self.task(run.service, run.task_type)
        task.decisions[run.decision.reason] += run.decision.reason != result.reason_before
        task.unconfirmed += result.reason_before is None and run.unconfirmed
        task.withdrawals += result.event is not None and not run.has_entry

    def key(self, service: str, task_type: str) -> TaskKey:
        """The two have a cap each, so that a flood of services costs no task type its name."""
        if task_type not in self._task_types and len(self._task_types) >= self._max_task_types:
            task_type = OTHER
        key = TaskKey(service, task_type)
        has_room = key in self.tasks or len(self.tasks) < _SERVICES_PER_TASK_TYPE * self._max_task_types
        return key if has_room else TaskKey(OTHER, task_type)

    def task(self, service: str, task_type: str) -> TaskCounters:
        key = self.key(service, task_type)
        if key not in self.tasks:
            self._task_types.add(key.task_type)
            self.tasks[key] = TaskCounters()
        return self.tasks[key]
