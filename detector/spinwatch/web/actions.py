"""People's actions on runs, such as a stop or a false alarm: apply them, store them and pass stops to guards."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

from spinwatch.errors import StoreError
from spinwatch.model.actions import (
    Action,
    ActionKind,
    GuardSeen,
    RunId,
    first_of,
    mark_changes,
    standing_mark,
    was_stuck,
)
from spinwatch.model.events import STOP_REQUESTED, iso_time
from spinwatch.model.runs import RunRecord
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import stable_id
from spinwatch.web.protocol import OutdatedError, RequestError, RunState

if TYPE_CHECKING:
    from spinwatch.storage.transaction import Transaction

T = TypeVar("T")
GUARD_NAME = "The guard"
"""The author of a `picked_up` action, which says that a guard obeyed a stop."""
_TRIES = 5


class RunActions:
    """The actions on the runs of one detector's store. Any thread may call it.

    Only `check_in`, `pick_up` and `state_for` never wait for the store.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._in_force = detector.actions

    def stop(self, run: RunRecord, by: str, note: str = "") -> bool:
        """Put a stop in force, once. Returns False if the store has yet to take it."""
        if first_of("stop", self._in_force.on(run.id)):
            return True
        if run.state == "finished":
            raise RequestError(HTTPStatus.CONFLICT, "the run has finished, so there is nothing to stop")
        action = Action(run=run.id, kind="stop", by=by, time=time.time(), note=note, key="stop")
        self._in_force.add([action])
        is_new = self._store(action)
        if is_new is not False:
            self._emit_stop_event(action, run)
        return is_new is not None

    def mark(self, run: RunId, kind: ActionKind, by: str, note: str = "", *, seen: str | None = None) -> bool:
        """Put a mark in force or take it back, unless that was just done. Returns False as `stop` does.

        `seen` is the `mark_version` that the person was shown. If another has marked the run since, it is refused.
        """
        for _ in range(_TRIES):
            changes = mark_changes(self.on([run])[run])
            is_repeat = [(each.kind, each.by, each.note) for each in changes[-1:]] == [(kind, by, note)]
            if is_repeat or (kind == "reopen" and standing_mark(changes) is None):
                return True
            if seen is not None:
                _refuse_if_unseen(changes, seen, by)
            # Two that follow the same mark get the same key, so the store takes only the first.
            key = stable_id("after", mark_version(changes))[:16]
            action = Action(run=run, kind=kind, by=by, time=time.time(), note=note, key=key)
            is_new = self._store(action)
            if is_new is not False:
                self._in_force.add([action])
                return bool(is_new)
        raise OutdatedError("others are marking this run right now")

    def on(self, runs: Collection[RunId]) -> dict[RunId, list[Action]]:
        """Oldest first, with those that the store has yet to take."""
        by_run: dict[RunId, dict[str, Action]] = {run: {} for run in runs}
        in_force = [action for run in runs for action in self._in_force.on(run)]
        for action in (*self._read(lambda tx: tx.actions.on(runs)), *in_force):
            by_run[action.run].setdefault(action.key, action)
        return {run: list(actions.values()) for run, actions in by_run.items()}

    def labels(self) -> dict[int, bool]:
        """Whether people labelled each run as stuck, by trace id.

        `calibrate` knows runs by their trace, so a trace whose jobs were judged both ways is left out.
        """
        by_run: dict[RunId, list[Action]] = {}
        with self._detector.working_store().read() as tx:
            for action in tx.actions.since():
                by_run.setdefault(action.run, []).append(action)
        by_trace: dict[int, set[bool]] = {}
        for run, actions in by_run.items():
            if (stuck := was_stuck(actions)) is not None:
                by_trace.setdefault(run.trace_id, set()).add(stuck)
        return {trace_id: said.pop() for trace_id, said in by_trace.items() if len(said) == 1}

    def check_in(self, guard: GuardSeen) -> Action | None:
        """Note that a guard is there, and return the stop that it must obey, if any."""
        self._detector.guards.add(guard)
        for job_id in (*guard.enclosing, 0):
            stop = first_of("stop", self._in_force.on(RunId(guard.trace_id, job_id)))
            if stop is not None and self._can_stop(guard, stop.run):
                return stop
        return None

    def pick_up(self, stop: Action) -> None:
        """Record that a guard has obeyed a stop."""
        if first_of("picked_up", self._in_force.on(stop.run)) is None:
            action = Action(run=stop.run, kind="picked_up", by=GUARD_NAME, time=time.time(), key="picked_up")
            self._in_force.add([action])
            self._detector.store_later(action)

    def state_for(self, guard: GuardSeen) -> RunState | None:
        """That of the innermost run around a guard's work, if this process has it."""
        engine = self._detector.engine
        with self._detector.between_spans():
            jobs = engine.job_ids(guard.trace_id)
            job_id = next((each for each in (*guard.enclosing, 0) if each in jobs), None)
            run = None if job_id is None else engine.find(RunId(guard.trace_id, job_id))
        if run is None:
            return None
        return RunState(tuple(each.redacted(None) for each in run.active), run.median, run.end)

    def guard_of(self, run: RunId) -> GuardSeen | None:
        """The guard of this run that checked in last, with any process."""
        guards = [
            *self._detector.guards.in_trace(run.trace_id),
            *self._read(lambda tx: tx.guards.in_trace(run.trace_id)),
        ]
        guards.sort(key=lambda guard: -guard.time)
        return next((guard for guard in guards if self._can_stop(guard, run)), None)

    def _can_stop(self, guard: GuardSeen, run: RunId) -> bool:
        """Whether this guard can stop this run. One around a job does not guard the rest of that job's trace."""
        if run.job_id:
            return run.job_id in guard.enclosing
        with self._detector.lock:
            jobs = set(self._detector.engine.job_ids(run.trace_id)) - {0}
        return jobs.isdisjoint(guard.enclosing)

    def _store(self, action: Action) -> bool | None:
        """Whether it was new to the store, or None if that cannot take it now."""
        with suppress(StoreError), self._detector.working_store().write() as tx:
            return bool(tx.actions.add([action]))
        self._detector.store_later(action)
        return None

    def _read(self, query: Callable[[Transaction], Sequence[T]]) -> Sequence[T]:
        """While the store is down, what this process knows has to do."""
        with suppress(StoreError), self._detector.working_store().read() as tx:
            return query(tx)
        return ()

    def _emit_stop_event(self, stop: Action, run: RunRecord) -> None:
        data = {
            "run": str(stop.run),
            "by": stop.by,
            "note": stop.note,
            "requested_at": iso_time(stop.time),
            "conversation": run.conversation,
            "instance": run.instance,
            "guarded": self.guard_of(stop.run) is not None,
        }
        self._detector.engine.events.emit(STOP_REQUESTED, run, (stop.run.job_id,), data)


def mark_version(actions: Sequence[Action]) -> str:
    """It changes whenever a run's mark does."""
    changes = mark_changes(actions)
    return changes[-1].key if changes else "none"


def _refuse_if_unseen(changes: Sequence[Action], seen: str, by: str) -> None:
    for action in reversed(changes):
        if action.key == seen:
            return
        if action.by != by:
            raise OutdatedError(f"{action.by} has marked this run since you saw it")
