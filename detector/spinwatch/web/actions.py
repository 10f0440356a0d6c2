"""People's actions on runs, such as a stop or a false alarm: apply them, store them and pass stops to guards."""

from __future__ import annotations

import time
from collections import Counter
from http import HTTPStatus

from spinwatch.engine.publishing.board import GuardSeen
from spinwatch.errors import UserError
from spinwatch.model.actions import Action, ActionKind, RunId, first_of, was_stuck
from spinwatch.model.events import STOP_REQUESTED, iso_time
from spinwatch.model.runs import RunRecord
from spinwatch.runtime.detector import Detector
from spinwatch.storage.actions import Actions
from spinwatch.web.protocol import RequestError

GUARD_NAME = "The guard"
"""The author of a `picked_up` action, which says that a guard obeyed a stop."""
_ACTIONS_RESTORED = 20_000


class RunActions:
    """The actions on one detector's runs. Any thread may call it. A method that waits for the disk says so."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._engine = detector.engine
        self._board = detector.engine.board
        self._stored = Actions(detector.journal) if detector.journal else None

    def restore(self) -> None:
        """Put the actions from before a restart in force again. Waits for the disk."""
        actions = self._detector.errors.attempt("state", self._read_all) or []
        for action in actions[-_ACTIONS_RESTORED:]:
            with self._detector.lock:
                if action not in self._board.actions_on(action.run):
                    self._board.add_action(action)

    def record(self, run: RunId, kind: ActionKind, by: str, note: str = "") -> bool:
        """Put an action in force, and then wait for the disk. Returns False if the journal could not take it."""
        action = Action(run=run, kind=kind, by=by, time=time.time(), note=note)
        with self._detector.lock:
            happens_once = kind in ("stop", "picked_up")
            if happens_once and first_of(kind, self._board.actions_on(run)):
                return True
            if kind == "stop":
                self._emit_stop_event(action)
            forgotten = self._board.add_action(action)
            if self._stored is None:
                self._engine.counters.evictions += Counter(action=forgotten)
                return True
        try:
            self._stored.add(action)
        except (UserError, OSError) as error:
            self._detector.errors.caught("state", error)
            return False
        return True

    def actions_on(self, run: RunId) -> list[Action]:
        """Oldest first, with those of other processes that share the journal. Waits for the disk."""
        stored = self._stored and self._detector.errors.attempt("state", self._stored.of_run, run)
        return sorted({*self._board.actions_on(run), *(stored or ())}, key=lambda action: action.time)

    def labels(self) -> dict[int, bool]:
        """Whether people labelled each run as stuck, by trace id. Waits for the disk.

        `calibrate` knows runs by their trace, so a trace whose jobs were judged both ways is left out.
        """
        with self._detector.lock:
            in_force = self._board.actions()
        by_run: dict[RunId, list[Action]] = {}
        for action in sorted({*in_force, *self._read_all()}, key=lambda action: action.time):
            by_run.setdefault(action.run, []).append(action)
        by_trace: dict[int, set[bool]] = {}
        for run, actions in by_run.items():
            if (stuck := was_stuck(actions)) is not None:
                by_trace.setdefault(run.trace_id, set()).add(stuck)
        return {trace_id: said.pop() for trace_id, said in by_trace.items() if len(said) == 1}

    def check_in(self, guard: GuardSeen) -> Action | None:
        """Note that a guard is there, and return the stop that it must obey, if any."""
        with self._detector.lock:
            self._board.add_guard(guard)
            for job_id in (*guard.enclosing, 0):
                stop = first_of("stop", self._board.actions_on(RunId(guard.trace_id, job_id)))
                if stop is not None and self._can_stop(guard, stop.run):
                    return stop
        return None

    def guard_of(self, run: RunId) -> GuardSeen | None:
        """The guard of this run that checked in last, if any."""
        with self._detector.lock:
            in_trace = self._board.guards_in(run.trace_id)
            return next((guard for guard in reversed(in_trace) if self._can_stop(guard, run)), None)

    def _can_stop(self, guard: GuardSeen, run: RunId) -> bool:
        """Whether this guard can stop this run. One around a job does not guard the rest of that job's trace."""
        if run.job_id:
            return run.job_id in guard.enclosing
        return not any(self._engine.find(RunId(run.trace_id, span_id)) for span_id in guard.enclosing if span_id)

    def _emit_stop_event(self, stop: Action) -> None:
        record = self._open_run(stop.run)
        data = {
            "run": str(stop.run),
            "by": stop.by,
            "note": stop.note,
            "requested_at": iso_time(stop.time),
            "conversation": record.conversation,
            "instance": record.instance,
            "guarded": self.guard_of(stop.run) is not None,
        }
        self._engine.events.emit(STOP_REQUESTED, record, (stop.run.job_id,), data)

    def _open_run(self, run: RunId) -> RunRecord:
        record = self._engine.find(run)
        if record is None or not record.open:
            raise RequestError(HTTPStatus.CONFLICT, "the run is not open here any more, so there is nothing to stop")
        return record

    def _read_all(self) -> list[Action]:
        return [action for _, action in self._stored.since()] if self._stored else []
