"""Change the history: add a run, or a late verdict on one, and keep its entry in step with the gate's decision.

All of that happens in the caller's transaction, so processes that share a journal never give a run two entries.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spinwatch.gate.entries import GateResult, acted_on
from spinwatch.gate.review import Outage, RootEnd, after_outage, after_writing_turn, finished_by, joined, reviewed
from spinwatch.gate.stored import storable_evaluation
from spinwatch.gate.verdicts import passed, with_settings
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import trace_hex
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import Fate, LateVerdict
from spinwatch.settings import Settings
from spinwatch.storage import run_keys
from spinwatch.storage.lone_entries import run_passed_by
from spinwatch.storage.run_rows import RunRows, StoredRun
from spinwatch.text.basics import digest
from spinwatch.text.redaction import Redactor

_WAITING_VERDICTS = 10_000


class Receipt(Struct, frozen=True):
    """What became of a late verdict, and its run afterwards."""

    fate: Fate
    run: RunRecord | None = None


class RunUpdates:
    """One transaction's changes to the history. `outcomes` holds the decisions, whose events the caller stores."""

    def __init__(self, db: sqlite3.Connection, settings: Settings, now: float, *, began: float = 0.0) -> None:
        """`began` is when the detector started that gives the runs."""
        self.outcomes: list[GateResult] = []
        # Verdicts that found no run, but for rows of a file that were waiting already.
        self.unmatched = 0
        self._db = db
        self._rows = RunRows(db)
        self._settings = settings
        self._by_task: dict[str, Settings] = {}
        self._redact = Redactor(settings.content) if settings.content.capture else None
        self._now = now
        self._began = began

    def add_run(self, run: RunRecord) -> None:
        stored = self._stored_part(run.trace_id, run.job_id, run.start)
        if stored is not None:
            run = joined(self._resumed(stored, min(run.gate.freshness.first_start, run.end)), run)
        waiting = self._take_waiting(run)
        follows_a_write = run.gate.only_read and self._conversation_may_have_written(run)
        if follows_a_write:
            run = after_writing_turn(run)
        if stored is not None or waiting or follows_a_write:
            run = self._reviewed(run, waiting)
        position = self._save(run, stored)
        for verdict in waiting:
            self._is_new(position, verdict)

    def end_root(self, root: RootEnd) -> None:
        stored = self._stored_part(root.trace_id, root.job_id, root.start)
        if stored is not None and not stored.run.finished and stored.run.end <= root.end:
            run = finished_by(self._resumed(stored, root.end), root)
            self._save(self._reviewed(run, ()), stored)

    def add_verdicts(self, verdicts: Sequence[LateVerdict], *, need_type: bool = False) -> list[Receipt]:
        """The gate decides once on each run, when it has all of them.

        `need_type` refuses a verdict whose evaluator's type is not declared, for a sender who can be told so.
        """
        receipts: list[tuple[Receipt, int | None]] = []
        runs: dict[int, StoredRun] = {}
        taken: dict[int, list[LateVerdict]] = {}
        for verdict in verdicts:
            found = self._run_of(verdict.evaluation)
            if need_type and not self._has_type(verdict.evaluation, found):
                receipts.append((Receipt("no_type"), None))
                continue
            if not isinstance(found, StoredRun):
                receipts.append((self._without_run(verdict, found), None))
                continue
            runs[found.position] = found
            fate = self._fate(found, verdict)
            receipts.append((Receipt(fate), found.position))
            if fate == "taken":
                taken.setdefault(found.position, []).append(verdict)
        after = {position: stored.run for position, stored in runs.items()}
        for position, own in taken.items():
            self._save(self._reviewed(after[position], own), runs[position])
            after[position] = self.outcomes[-1].run
        return [each if position is None else replace(each, run=after[position]) for each, position in receipts]

    def _has_type(self, evaluation: Evaluation, found: StoredRun | Fate) -> bool:
        settings = self._settings_for(found.run) if isinstance(found, StoredRun) else self._settings
        declared = with_settings(evaluation, settings) or evaluation
        return declared.evaluator_type is not None

    def _without_run(self, verdict: LateVerdict, fate: Fate) -> Receipt:
        """A person's pass withdraws an entry that has outlived its run. Any other verdict waits for the run."""
        run = run_passed_by(self._db, verdict.evaluation, self._settings)
        if run is None:
            self.unmatched += self._keep_waiting(verdict)
            return Receipt(fate)
        outcome = acted_on(run, "admitted")
        if outcome.event is None or outcome in self.outcomes:
            return Receipt("known", outcome.run)
        self.outcomes.append(outcome)
        return Receipt("taken", outcome.run)

    def _conversation_may_have_written(self, run: RunRecord) -> bool:
        """Its earlier turns may have gone to another process, or come before a restart."""
        if run.conversation is None:
            return False
        before = self._rows.latest(run_keys.conversation_key(run.conversation, "ended"))
        return before is not None and not before.run.gate.only_read

    def _stored_part(self, trace_id: int, job_id: int, start: float) -> StoredRun | None:
        """What is stored of a run. A job that was cut off before its root ended is stored as its whole trace."""
        stored = {each.run.job_id: each for each in self._rows.of_trace(trace_id) if each.run.trace_id == trace_id}
        cut_off = stored.get(0)
        if job_id not in stored and cut_off is not None and not cut_off.run.finished and cut_off.run.start >= start:
            return cut_off
        return stored.get(job_id)

    def _resumed(self, stored: StoredRun, seen_again: float) -> RunRecord:
        return after_outage(stored.run, Outage(stored.saved, self._began), seen_again)

    def _run_of(self, evaluation: Evaluation) -> StoredRun | Fate:
        """As in the engine: among the jobs of one trace, a span that is in none of them names no run."""
        stored = self._rows.of_trace(evaluation.trace_id) if evaluation.trace_id else []
        for each in stored:
            if _is_about(evaluation, each.run, alone=len(stored) == 1):
                return each
        if stored:
            return next((each for each in stored if not each.run.job_id), "several_runs")
        found = None
        if evaluation.span_id and not evaluation.trace_id:
            found = self._rows.latest(run_keys.span_key(evaluation.span_id))
        if found is None and evaluation.response_id:
            found = self._rows.latest(run_keys.response_key(evaluation.response_id))
        if found is None and evaluation.conversation:
            found = self._rows.latest(run_keys.conversation_key(evaluation.conversation, "ended"))
        return found or "unknown_run"

    def _fate(self, stored: StoredRun, verdict: LateVerdict) -> Fate:
        settings = self._settings_for(stored.run)
        evaluation = with_settings(verdict.evaluation, settings)
        if evaluation is None or passed(evaluation, settings.gate) is None:
            return "no_verdict"
        return "taken" if self._is_new(stored.position, verdict) else "known"

    def _is_new(self, position: int, verdict: LateVerdict) -> bool:
        """Note that a run has taken a row of a file, and return whether it had not before."""
        if verdict.row is None:
            return True
        return self._db.execute("INSERT OR IGNORE INTO imported VALUES (?, ?)", (position, verdict.row)).rowcount > 0

    def _reviewed(self, run: RunRecord, verdicts: Iterable[LateVerdict]) -> RunRecord:
        return reviewed(run, verdicts, self._settings_for(run), self._redact, self._now)

    def _save(self, run: RunRecord, stored: StoredRun | None) -> int:
        outcome = acted_on(run, stored.run.decision.reason if stored else None)
        position = self._rows.save(outcome.run, stored, self._now)
        self.outcomes.append(outcome)
        return position

    def _settings_for(self, run: RunRecord) -> Settings:
        if run.task_type not in self._by_task:
            self._by_task[run.task_type] = self._settings.for_task(run.task_type)
        return self._by_task[run.task_type]

    def _keep_waiting(self, verdict: LateVerdict) -> bool:
        """Its run may be going on, here or in another process. Returns whether it was not waiting already."""
        evaluation = verdict.evaluation
        # More work may follow it, so from now on it goes by its time.
        body = msgspec.json.encode(
            replace(verdict, evaluation=storable_evaluation(evaluation, self._redact), just_given=False)
        )
        row = trace_hex(evaluation.trace_id), verdict.row or digest(body.decode()) >> 1, body
        added = self._db.execute("INSERT OR IGNORE INTO waiting VALUES (NULL, ?, ?, ?)", row)
        if added.rowcount:
            self._db.execute("DELETE FROM waiting WHERE position <= ?", ((added.lastrowid or 0) - _WAITING_VERDICTS,))
        return added.rowcount > 0

    def _take_waiting(self, run: RunRecord) -> list[LateVerdict]:
        query = "SELECT position, body FROM waiting WHERE trace_id IN (?, ?) ORDER BY position"
        traces = trace_hex(run.trace_id), trace_hex(run.last_trace_id or run.trace_id)
        taken = []
        for position, body in self._db.execute(query, traces).fetchall():
            verdict = msgspec.json.decode(body, type=LateVerdict)
            if _is_about(verdict.evaluation, run, alone=not run.job_id):
                self._db.execute("DELETE FROM waiting WHERE position = ?", (position,))
                taken.append(verdict)
        return taken


def _is_about(evaluation: Evaluation, run: RunRecord, *, alone: bool) -> bool:
    """`alone` says that the run is the only one of its trace."""
    return alone or evaluation.span_id in run.gate.spans.ids() or evaluation.span_id == run.job_id != 0
