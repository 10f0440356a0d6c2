"""The runs that are looping in this process. Alerts are made from these, so that they never wait for the store."""

from __future__ import annotations

from collections.abc import Hashable

from msgspec import Struct

from spinwatch.model.actions import RunId
from spinwatch.model.findings import Finding, Severity, leading
from spinwatch.model.runs import RunRecord


class Critical(Struct, frozen=True):
    """How a run stood when it became critical. Its page keeps these names, since new ones would page again."""

    since: float
    task_type: str
    finding: Finding


class Looping(Struct, frozen=True, kw_only=True):
    """An open run with a finding. Times are by the engine's clock."""

    run: RunRecord
    severity: Severity
    last_step_at: float
    # The longest wait between two of its steps since it got a finding.
    slowest_step: float
    critical: Critical | None

    @property
    def id(self) -> RunId:
        return self.run.id

    @property
    def critical_seconds(self) -> float:
        """For how long it has gone on taking steps since it became critical."""
        return max(self.last_step_at - self.critical.since, 0.0) if self.critical else 0.0

    def is_spending(self, now: float, slow_step_seconds: float) -> bool:
        """Whether its silence so far could be one slow step. A run that is known to be slow is given longer."""
        return now - self.last_step_at <= max(slow_step_seconds, 2 * self.slowest_step)


class LoopingRuns:
    """The active runs with a finding that holds. Each has a key that stays the same if the run becomes a job."""

    def __init__(self) -> None:
        self._looping: dict[Hashable, Looping] = {}

    def update(self, key: Hashable, run: RunRecord, now: float) -> None:
        """Call after an active run has taken in a step or an evaluation."""
        severity = run.severity
        if severity is None:
            self.remove(key)
            return
        before = self._looping.get(key)
        last_step_at = now
        slowest_step = 0.0
        critical = None
        if before is not None:
            if run.totals.steps == before.run.totals.steps:
                last_step_at = before.last_step_at
            slowest_step = max(before.slowest_step, last_step_at - before.last_step_at)
            critical = before.critical
        if severity != "critical":
            critical = None
        elif critical is None:
            # It may have become critical in another process.
            raised = min(finding.time for finding in run.active if finding.severity == "critical")
            critical = Critical(now - max(run.end - raised, 0), run.task_type, leading(run.active))
        self._looping[key] = Looping(
            run=run, severity=severity, last_step_at=last_step_at, slowest_step=slowest_step, critical=critical
        )

    def remove(self, key: Hashable) -> None:
        """Call when a run stops being active."""
        self._looping.pop(key, None)

    def all(self) -> tuple[Looping, ...]:
        return tuple(self._looping.values())
