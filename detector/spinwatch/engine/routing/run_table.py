"""The runs that the engine knows, and what happens as each goes from one phase to the next.

    active ──── finishes ────► settling ──── quiet for a moment ────► ended ────► forgotten
      └── idle ──► waiting ──── given up, evicted or shut down ─────────┘

A further step takes a run back to active from any phase.
"""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.publishing import Publisher
from spinwatch.engine.routing.turns import turns_that_failed_alike
from spinwatch.engine.run import Run, RunContext, Silence
from spinwatch.gate.review import RootEnd, Undecided, Wanted
from spinwatch.model.actions import RunId
from spinwatch.model.findings import Change
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Step

_Phase = OrderedDict[Run, "_Tracking"]
"""Runs in the order of their last activity."""
# The store is not asked about a shorter root with no run. Most are requests that no agent served.
_BRIEF_SECONDS = 2.0


class _Tracking(Struct):
    """What the table notes about a run. Times are by the engine's clock."""

    phase: _Phase
    seen_at: float
    # Whether none of the run's steps went to an earlier run that was cut off.
    whole: bool
    counted: bool = False
    taught: bool = False
    has_waited: bool = False
    # Whether its findings were announced as resolved because it went idle.
    lapsed: bool = False


class RunTable:
    """Finds runs by trace and job, moves them on as time passes, and bounds their number."""

    def __init__(self, context: RunContext, publisher: Publisher, on_forget: Callable[[Run], None]) -> None:
        self.now = 0.0
        self._context = context
        # The settings that the open runs' findings were last held to.
        self._settings = context.settings
        self._publisher = publisher
        # When this engine began, by the wall clock. A replay began before everything.
        self._began = publisher.events.wall_time(-math.inf)
        self._on_forget = on_forget
        self._active = _Phase()
        self._waiting = _Phase()
        # By how long they settle, so that one task type's wait holds up no other.
        self._settling: defaultdict[float, _Phase] = defaultdict(_Phase)
        self._ended = _Phase()
        # Flagged runs that have taken steps since they were last published. One record serves several steps.
        self._unpublished: dict[Run, None] = {}
        # Those that the store has not been asked about.
        self._new: list[Run] = []
        self._tracking: dict[Run, _Tracking] = {}
        # By trace, and then by job.
        self._traces: dict[int, dict[int, Run]] = {}
        self._cut_off: BoundedDict[tuple[int, int], None] = BoundedDict(context.settings.limits.max_runs)

    def find(self, trace_id: int, job_id: int = 0) -> Run | None:
        jobs = self._traces.get(trace_id)
        return jobs.get(job_id) if jobs else None

    def in_trace(self, trace_id: int) -> list[Run]:
        return list(self._traces.get(trace_id, {}).values())

    def is_open(self, run: Run) -> bool:
        return run in self._active or run in self._waiting

    def has_trace(self, trace_id: int) -> bool:
        return trace_id in self._traces

    def active(self) -> list[Run]:
        return list(self._active)

    def known_to_be_open(self) -> list[Run]:
        return [*self._active, *(run for run in self._waiting if run.silence is Silence.WAITING)]

    def insert(self, run: Run) -> None:
        self._traces.setdefault(run.trace_id, {})[run.job_id] = run
        tracking = _Tracking(self._active, self.now, whole=(run.trace_id, run.job_id) not in self._cut_off)
        self._tracking[run] = self._active[run] = tracking
        if self._publisher.stores_every_run:
            self._new.append(run)

    def resume(self, stored: RunRecord) -> None:
        """Have an open run go on from what other processes saw of it."""
        run = self.find(*stored.id)
        if run is None or run not in self._active:
            return
        severity_before = run.severity
        changes = run.resume(stored)
        if changes is None:
            return
        self._tracking[run].whole = False
        has_inherited = run.severity != severity_before and not changes
        if has_inherited:
            self._publisher.came_back(run.record())
        if has_inherited or changes:
            self.after_evaluation(run, changes)
        else:  # the store has nothing to learn from its own answer
            self._publisher.looping.update(run, run.record(), self.now)

    def add_earlier_turns(self, run_id: RunId, stored: Sequence[RunRecord]) -> None:
        """Tell a turn that has just failed of those before it that failed alike, if another process had any."""
        run = self.find(*run_id)
        if run is None:
            return
        alike = turns_that_failed_alike(run.part(), stored)
        saw_them_all = all(self.find(*turn.id) for turn in alike)
        if not saw_them_all and (changes := run.add_missed_turns(len(alike) + 1)):
            self.after_evaluation(run, changes)

    def make_job(self, run: Run, job_id: int) -> None:
        jobs = self._traces[run.trace_id]
        del jobs[run.job_id]
        jobs[job_id] = run
        run.become_job(job_id)

    def wake(self, run: Run) -> None:
        """Call before a run does more work. Findings that lapsed while it was idle are announced again."""
        tracking = self._tracking[run]
        if tracking.lapsed:
            tracking.lapsed = False
            self._publisher.came_back(run.record())

    def after_step(self, run: Run, changes: Sequence[Change]) -> None:
        if changes:
            self._publisher.findings_changed(run.record(), changes)
        if run.finished:
            self._begin_settling(run)
            return
        tracking = self._tracking[run]
        tracking.seen_at = self.now
        if tracking.phase is self._active:
            self._active.move_to_end(run)
        else:
            self._move(run, self._active)
        if changes:
            self._publish(run)
        elif run.flagged:
            self._unpublished[run] = None
        if len(self._active) + len(self._waiting) > self._settings.limits.max_runs:
            self.evict(next(iter(self._waiting or self._active)))

    def after_evaluation(self, run: Run, changes: Sequence[Change]) -> None:
        """An evaluation is no sign of life, but the gate must look again at a run that is over."""
        self._announce(run, changes)
        if run in self._active:
            self._publish(run)
        elif not self.is_open(run):
            self._begin_settling(run)

    def finish(self, run: Run) -> None:
        run.finish()
        self._begin_settling(run)

    def root_ended(self, root: Step, job_id: int) -> None:
        """Hear of a root that ended with no run here. Its run may have been cut off, or be another process's."""
        to_store = self._publisher.to_store
        may_be_stored = root.start < self._began or root.end - root.start > _BRIEF_SECONDS
        if to_store and (
            (root.trace_id, job_id) in self._cut_off or (may_be_stored and self._publisher.stores_every_run)
        ):
            to_store(RootEnd(root.trace_id, job_id, root.span_id, root.start, root.end))

    def evict(self, run: Run) -> None:
        self._context.counters.evictions["run"] += 1
        self._end(run, "evicted")

    def give_up(self, run: Run, reason: str) -> None:
        """End an open run for which no more spans will come."""
        if run.silence is Silence.FINISHED:
            run.finish()
        self._end(run, reason)

    def publish_progress(self) -> None:
        for run in self._unpublished:
            if run in self._active:
                self._publish(run)
        self._unpublished.clear()

    def advance(self, now: float) -> None:
        self.publish_progress()
        self._ask_about_new_runs()
        self.now = now
        self.follow_reload()
        limits = self._context.settings.limits
        for run in self._quiet_for(self._active, limits.idle_seconds):
            self._go_idle(run)
        for run in self._quiet_for(self._waiting, limits.idle_seconds + limits.late_seconds):
            if run.silence is Silence.WAITING:
                self._waiting.move_to_end(run)
                self._tracking[run].seen_at = now
            else:
                self._end(run, "idle")
        for seconds, phase in self._settling.items():
            for run in self._quiet_for(phase, seconds):
                self._end(run, "ended")
        for run in self._quiet_for(self._ended, limits.late_seconds):
            self._forget(run)

    def settle(self) -> None:
        """Have the gate decide now on the runs that have finished."""
        for phase in self._settling.values():
            for run in list(phase):
                self._end(run, "ended")

    def close(self, reason: str) -> None:
        """End and forget every run. Those that are open are cut off."""
        self.settle()
        for run in [*self._waiting, *self._active]:
            self._end(run, reason)
        for run in list(self._ended):
            self._forget(run)

    def _publish(self, run: Run) -> None:
        """Let alerts and the store know how a run stands that the gate has yet to decide on."""
        if not run.flagged:
            return
        part = run.part()
        if run in self._active:
            self._publisher.looping.update(run, run.as_whole(part), self.now)
        if self._publisher.to_store is not None:
            self._publisher.to_store(Undecided(part))

    def _ask_about_new_runs(self) -> None:
        """One that has finished by now is joined to its earlier parts when it is stored."""
        wanted = [RunId(run.trace_id, run.job_id) for run in self._new if run in self._active]
        self._new.clear()
        if wanted and self._publisher.to_store is not None:
            self._publisher.to_store(Wanted(wanted))

    def follow_reload(self) -> None:
        """A slow run must not page for an old finding until its next step."""
        if self._context.settings is self._settings:
            return
        self._settings = self._context.settings
        for run in [each for each in self._active if each.severity]:
            self.after_evaluation(run, run.catch_up())

    def _quiet_for(self, phase: _Phase, seconds: float) -> Iterator[Run]:
        """The caller takes each run off the front of the phase."""
        while phase:
            run, tracking = next(iter(phase.items()))
            if self.now - tracking.seen_at < seconds:
                return
            yield run

    def _move(self, run: Run, phase: _Phase) -> None:
        tracking = self._tracking[run]
        del tracking.phase[run]
        phase[run] = tracking
        tracking.phase = phase
        if phase is not self._active:
            self._publisher.looping.remove(run)

    def _go_idle(self, run: Run) -> None:
        if run.silence is Silence.FINISHED:
            self.give_up(run, "idle")
            return
        tracking = self._tracking[run]
        self._move(run, self._waiting)
        # Its process may have died. A run that has come back from one wait is only slow.
        if run.silence is Silence.UNKNOWN and run.severity and not tracking.has_waited:
            tracking.lapsed = True
            self._publisher.fell_silent(run.record())
        tracking.has_waited = True

    def _begin_settling(self, run: Run) -> None:
        was_open = self.is_open(run)
        self._move(run, self._settling[self._context.settings_for(run.task_type).gate.settle_seconds])
        self._tracking[run].seen_at = self.now
        self._count(run)
        if was_open and self._publisher.to_store is not None:
            self._publish(run)
            if self._publisher.stores_every_run and (conversation := run.failed_in):
                self._publisher.to_store(Wanted(turns=[(RunId(run.trace_id, run.job_id), conversation)]))
        if sum(map(len, self._settling.values())) > self._context.settings.limits.max_ended_runs:
            longest = max(self._settling.values(), key=len)
            self._end(next(iter(longest)), "ended")

    def _end(self, run: Run, reason: str) -> None:
        tracking = self._tracking[run]
        self._move(run, self._ended)
        self._count(run)
        resolved = run.close(reason)
        if not tracking.lapsed:
            self._announce(run, resolved)
        tracking.lapsed = False
        reason_before = run.decide(was_cut_off=not tracking.whole, watched_since=self._began)
        self._publisher.gate_decided(run.part(), reason_before)
        if len(self._ended) > self._context.settings.limits.max_ended_runs:
            self._forget(next(iter(self._ended)))

    def _forget(self, run: Run) -> None:
        del self._ended[run]
        del self._tracking[run]
        jobs = self._traces[run.trace_id]
        del jobs[run.job_id]
        if not jobs:
            del self._traces[run.trace_id]
        if not run.finished:
            self._cut_off.put((run.trace_id, run.job_id), None)
        self._on_forget(run)

    def _announce(self, run: Run, changes: Sequence[Change]) -> None:
        if changes:
            self._publisher.findings_changed(run.record(), changes)

    def _count(self, run: Run) -> None:
        """Count a run once. Learn its cost once too, and only if it was seen whole."""
        tracking = self._tracking[run]
        if not tracking.counted:
            self._context.counters.task(run.service, run.task_type).runs += 1
            if run.finished and run.has_interventions:
                self._publisher.count_outcomes(run.record())
        tracking.counted = True
        if run.finished and tracking.whole and not tracking.taught:
            tracking.taught = self._publisher.learn_cost(run.record())
