"""Act on the gate's decisions: give a run its reflection entry, or withdraw it."""

from __future__ import annotations

import math
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.publishing.counters import Counters
from spinwatch.engine.publishing.events import Events
from spinwatch.engine.review import UNSEEN_STEP_SECONDS, Outcome, RootEnd, acted_on
from spinwatch.engine.run.run import Run
from spinwatch.engine.summary import RunSummary, summarize
from spinwatch.model.findings import Reason
from spinwatch.model.steps import Step

_REMEMBERED_RUNS = 50_000
# How long a sender retries. A step that ended longer before this process began is a replay, and no sign of a restart.
_RETRY_SECONDS = 300.0


class _Standing(Struct, frozen=True, gc=False):
    """The gate's last reason for a run, and the count of its entries and withdrawals."""

    reason: Reason
    entries: int
    withdrawals: int


class Standings:
    """Remembers which recent runs have an entry. It outlives the runs, whose spans may be sent again."""

    def __init__(self) -> None:
        self._known: BoundedDict[tuple[int, int], _Standing] = BoundedDict(_REMEMBERED_RUNS)

    def act_on(self, run: RunSummary, reason_before: Reason | None = None) -> Outcome:
        known = self._known.get((run.trace_id, run.job_id))
        if known is None:
            outcome = acted_on(run, reason_before)
        elif reason_before is None and run.decision.reason not in ("admitted", "passed", "conflicting"):
            return Outcome(run, run.decision.reason, None)  # a part that was sent again overturns nothing
        else:
            outcome = acted_on(replace(run, entries=known.entries, withdrawals=known.withdrawals), known.reason)
        self.note(outcome.run)
        return outcome

    def note(self, run: RunSummary) -> None:
        if run.entries:
            self._known.put((run.trace_id, run.job_id), _Standing(run.decision.reason, run.entries, run.withdrawals))


class Entries:
    """Sees to it that a run has an entry just while the gate admits it.

    With a `history`, that has the last word, since it may hold verdicts and parts of the run that the engine lacks.
    """

    def __init__(self, counters: Counters, events: Events) -> None:
        self.history: Callable[[RunSummary | RootEnd], None] | None = None
        self._counters = counters
        self._events = events
        self._standings = Standings()
        # A replay began before everything.
        self._began = events.wall_time(-math.inf)

    def decide(self, run: Run, *, whole: bool) -> None:
        """`whole` is false if some of the run's steps are known to have gone to an earlier one."""
        before = run.decision
        run.gate.missed_start = not whole or self._began_unseen(run)
        decision = run.decide(run.end)
        if self.history is not None:
            self.history(summarize(run.report(), run.gate, self._events.redact))
        elif before is None and decision.reason == "not_evaluated":
            task = self._counters.task(run.task_type)  # most runs: no summary is needed to count them
            task.decisions[decision.reason] += 1
            task.unconfirmed += bool(run.report().findings)
        elif before is None or before.reason != decision.reason:
            summary = summarize(run.report(), run.gate, self._events.redact)
            outcome = self._standings.act_on(summary, before.reason if before else None)
            outcome.count(self._counters)
            if outcome.event is not None:
                self._events.send(outcome.event)

    def root_ended(self, root: Step, job_id: int, *, was_cut_off: bool) -> None:
        if self.history is not None and (was_cut_off or root.start < self._began):
            self.history(RootEnd(root.trace_id, job_id, root.span_id, root.start, root.end))

    def _began_unseen(self, run: Run) -> bool:
        """Whether the run was going before this process was, with time for steps before the first that came here."""
        spans_the_restart = run.start < self._began < run.end + _RETRY_SECONDS
        return spans_the_restart and run.gate.first_start - run.start > UNSEEN_STEP_SECONDS
