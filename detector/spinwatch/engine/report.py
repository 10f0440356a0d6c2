"""What the rest of Spinwatch gets to know of a run."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from spinwatch.engine.run.timeline import Timeline
from spinwatch.engine.run.tokens import Tokens
from spinwatch.engine.run.transcript import HistoryStep
from spinwatch.gate.verdicts import Verdict
from spinwatch.model.findings import Decision, Episode, Finding, Severity, highest
from spinwatch.model.steps import Usage
from spinwatch.settings import Settings


class RunReport(Struct, frozen=True, kw_only=True):
    """A run at one moment. Later steps do not change it."""

    trace_id: int
    # The run's root span, or 0 if that is unknown.
    root_id: int
    # The same if the run is one job of its trace; 0 if the trace is the run.
    job_id: int
    # The latest span, or 0 if that is in another trace of a client loop.
    latest_span_id: int
    service: str
    task_type: str
    # Whether the task type is sure enough to hold the run to its median.
    task_type_certain: bool
    scope: str
    conversation: str | None
    # With the overrides of the task type applied.
    settings: Settings
    start: float
    end: float
    finished: bool
    # Whether it was seen whole, and ended neither in an error nor in a loop. Only such a run teaches the median.
    finished_cleanly: bool
    steps: int
    model_calls: int
    tool_calls: int
    evaluations: int
    tokens: Tokens
    # Tokens with the cached ones weighted as configured, and the median of that which the run was last held to.
    cost: float
    median: float | None
    # Tokens spent under any finding, and those since the last progress.
    wasted_tokens: int
    stalled_tokens: int
    # Steps that lacked what a signal needs, by blind spot.
    blind: Mapping[str, int]
    # Every finding as it was raised, those that hold now, and those that were resolved.
    findings: tuple[Finding, ...]
    active: tuple[Finding, ...]
    episodes: tuple[Episode, ...]
    # The models that did the work, each evaluator's latest verdict, and the gate's latest decision.
    workers: frozenset[str | None]
    verdicts: tuple[Verdict, ...]
    decision: Decision
    # Empty unless the run was asked to keep its history.
    history: tuple[HistoryStep, ...]
    # The process that ran it: its `service.instance.id`, or else its host.
    instance: str | None = None
    # The tokens by model, from which dollars are worked out. "" stands for a model with no name.
    by_model: Mapping[str, Usage] = {}
    # The trace of the latest step, which differs from `trace_id` in a client loop.
    latest_trace_id: int = 0
    timeline: Timeline = Timeline()

    @property
    def severity(self) -> Severity | None:
        """The highest severity among the findings that hold now."""
        return highest(self.active)

    @property
    def peak_severity(self) -> Severity | None:
        return highest(self.findings)
