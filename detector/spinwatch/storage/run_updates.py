"""Change stored runs: add what a detector saw, or a late verdict, and keep each run's entry in step with the gate.

All of that happens in the caller's transaction, so processes that share a store never give a run two entries.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.gate.entries import GateResult, acted_on
from spinwatch.gate.parts import closed, joined
from spinwatch.gate.review import Outage, RootEnd, Undecided, after_outage, after_writing_turn, finished_by, reviewed
from spinwatch.gate.stored import storable_evaluation
from spinwatch.gate.verdicts import passed, with_settings
from spinwatch.model.actions import RunId
from spinwatch.model.gate import UNDECIDED, Decision
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import Fate, LateVerdict
from spinwatch.settings import Settings
from spinwatch.storage.lone_entries import run_passed_by
from spinwatch.storage.runs import Lease, StoredRun
from spinwatch.storage.transaction import Transaction
from spinwatch.text.redaction import Redactor

# A detector that is alive gives a run up by itself. Its lease is this much longer.
_LEASE_MARGIN_SECONDS = 60.0
_STILL_GOING = Decision("unfinished", "the run is not over yet; the verdict counts as soon as it is")


class Receipt(Struct, frozen=True):
    """What became of a late verdict, and its run afterwards."""

    fate: Fate
    run: RunRecord | None = None


class RunUpdates:
    """One transaction's changes to the runs. `outcomes` holds the decisions, whose `events` the caller stores."""

    def __init__(self, tx: Transaction, settings: Settings, now: float, *, owner: str = "", began: float = 0.0) -> None:
        """`owner` names the detector that gives the runs, and `began` is when it started."""
        self.outcomes: list[GateResult] = []
        # Verdicts that found no run, but for those that were waiting already.
        self.unmatched = 0
        # The open runs that other processes have seen parts of, as they now stand.
        self.in_parts: list[RunRecord] = []
        self._tx = tx
        self._runs = tx.runs
        self._settings = settings
        self._by_task: dict[str, Settings] = {}
        self._redact = Redactor(settings.content) if settings.content.capture else None
        self._now = now
        self._owner = owner
        self._began = began
        # For the runs of a batch: their waiting verdicts by trace and position, and the conversations that wrote files.
        self._waiting: dict[int, dict[int, LateVerdict]] = {}
        self._taken: list[int] = []
        self._imported: list[tuple[int, int]] = []
        self._wrote: set[str] = set()

    @property
    def events(self) -> list[dict[str, Any]]:
        return [outcome.event.to_dict() for outcome in self.outcomes if outcome.event is not None]

    def add_runs(self, items: Sequence[RunRecord | Undecided | RootEnd]) -> None:
        """Take in what a detector saw, in its order."""
        given = [item.run if isinstance(item, Undecided) else item for item in items]
        self._runs.load({RunId(each.trace_id, job_id) for each in given for job_id in (each.job_id, 0)})
        self._fetch_for(given)
        for item in items:
            if isinstance(item, RootEnd):
                self._end_root(item)
            elif isinstance(item, Undecided):
                self._add_run(item.run, is_over=False)
            else:
                self._add_run(item, is_over=True)
        self._flush()

    def give_up_expired(self) -> None:
        """Decide on the runs whose detector has gone without a word."""
        expired = self._runs.expired(self._now)
        self._fetch_for([each.run for each in expired])
        for stored in expired:
            self._decide(closed(stored.run, "idle"), stored)
        self._flush()

    def add_verdicts(self, verdicts: Sequence[LateVerdict], *, need_type: bool = False) -> list[Receipt]:
        """The gate decides once on each run, when it has all of them.

        `need_type` refuses a verdict whose evaluator's type is not declared, for a sender who can be told so.
        """
        found = [self._run_of(verdict.evaluation) for verdict in verdicts]
        stored = {each.position: each for each in found if isinstance(each, StoredRun)}
        known_rows = self._runs.imported_rows(stored) if any(each.row for each in verdicts) else set()
        after = {position: each.run for position, each in stored.items()}
        receipts = []
        taken: dict[int, list[LateVerdict]] = {}
        unmatched = []
        for verdict, place in zip(verdicts, found, strict=True):
            if need_type and not self._has_type(verdict.evaluation, place):
                receipts.append(Receipt("no_type"))
            elif isinstance(place, StoredRun):
                receipts.append(Receipt(self._fate(place, verdict, known_rows), place.run))
                if receipts[-1].fate == "taken":
                    taken.setdefault(place.position, []).append(verdict)
            elif receipt := self._withdraw_lone_entry(verdict):
                receipts.append(receipt)
            else:
                receipts.append(Receipt(place))
                unmatched.append(self._as_waiting(verdict))
        self.unmatched += self._tx.waiting.add(unmatched)
        for position, own in taken.items():
            after[position] = self._judge(stored[position], own)
        self._flush()
        return [
            replace(receipt, run=after[place.position]) if receipt.run and isinstance(place, StoredRun) else receipt
            for receipt, place in zip(receipts, found, strict=True)
        ]

    # What a detector saw.

    def _fetch_for(self, given: Sequence[RunRecord | RootEnd]) -> None:
        records = [each for each in given if isinstance(each, RunRecord)]
        traces = {each.trace_id for each in given} | {run.last_trace_id for run in records}
        self._waiting = {}
        for position, verdict in self._tx.waiting.of_traces(traces - {0}).items():
            self._waiting.setdefault(verdict.evaluation.trace_id, {})[position] = verdict
        # Earlier turns may have gone to another process, or come before a restart.
        reading = {run.conversation for run in records if run.conversation and run.gate.only_read}
        self._wrote |= self._runs.conversations_that_wrote(reading)

    def _add_run(self, own: RunRecord, *, is_over: bool) -> None:
        stored = self._stored_part(own, own.first_span_id)
        run = own
        if stored is not None and not _is_only_a_draft_of(stored, own):
            run = joined(self._resumed(stored, min(own.gate.freshness.first_start, own.end)), own)
        lease = None
        if stored is not None and stored.lease and stored.run.end > own.end:
            lease = stored.lease  # the run has gone on since, perhaps in another process
        elif not is_over and run.open == own.open:
            lease = self._lease_for(run)
        row = replace(stored or StoredRun(run=run, saved=self._now, updated=0), updated=self._now)
        if lease is None:
            self._decide(run, row, is_current=run is own)
        else:
            decision = stored.run.decision if stored else UNDECIDED
            self._runs.save(replace(row, run=replace(run, decision=decision), lease=lease))
            if run.parts:
                self.in_parts.append(run)

    def _end_root(self, root: RootEnd) -> None:
        stored = self._stored_part(root)
        if stored is not None and not stored.run.finished and stored.run.end <= root.end:
            self._decide(finished_by(closed(self._resumed(stored, root.end), "ended"), root), stored)

    def _stored_part(self, new: RunRecord | RootEnd, first_span_id: int = 0) -> StoredRun | None:
        """What is stored of a run. A job whose root has not ended yet may be stored as its whole trace."""
        stored = self._runs.find(RunId(new.trace_id, new.job_id))
        whole = self._runs.find(RunId(new.trace_id))
        if stored is not None or whole is None or whole.run.finished or whole.run.start < new.start:
            return stored
        is_still_here = whole.lease is not None and not self._is_anothers(whole)
        seen_in = [part.first_span_id for part in (whole.run, *whole.run.parts)]
        return None if is_still_here and first_span_id not in seen_in else whole

    def _is_anothers(self, stored: StoredRun) -> bool:
        return stored.lease is not None and stored.lease.owner != self._owner

    def _resumed(self, stored: StoredRun, seen_again: float) -> RunRecord:
        """A detector that still held the run may have been killed, with any number of its steps."""
        outage = Outage(0, math.inf) if self._is_anothers(stored) else Outage(stored.updated, self._began)
        return after_outage(stored.run, outage, seen_again)

    def _lease_for(self, run: RunRecord) -> Lease:
        limits = self._settings.limits
        seconds = limits.idle_seconds + limits.late_seconds if run.open else self._settings_for(run).gate.settle_seconds
        return Lease(self._owner, self._now + seconds + _LEASE_MARGIN_SECONDS)

    def _decide(self, run: RunRecord, stored: StoredRun, *, is_current: bool = False) -> None:
        """`is_current` says that the run's decision rests on all that is in its record."""
        waiting = self._take_waiting(run)
        if run.gate.only_read and run.conversation in self._wrote:
            run = after_writing_turn(run)
            is_current = False
        elif run.conversation and not run.gate.only_read:
            self._wrote.add(run.conversation)
        self._save(run if is_current and not waiting else self._reviewed(run, waiting), stored, waiting)

    def _take_waiting(self, run: RunRecord) -> list[LateVerdict]:
        span_ids = {*run.gate.spans.ids(), run.job_id} if run.job_id else None
        taken = {}
        for trace_id in (run.trace_id, run.last_trace_id):
            waiting = self._waiting.get(trace_id, {})
            for position in [
                key for key, each in waiting.items() if not span_ids or each.evaluation.span_id in span_ids
            ]:
                taken[position] = waiting.pop(position)
        self._taken += taken
        return [taken[position] for position in sorted(taken)]

    # Late verdicts.

    def _run_of(self, evaluation: Evaluation) -> StoredRun | Fate:
        """As in the engine: among the jobs of one trace, a span that is in none of them names no run."""
        trace_id = evaluation.trace_id
        some = self._runs.of_trace(trace_id, limit=2) if trace_id else []
        if len(some) == 1 and not (some[0].lease and some[0].run.job_id):
            return some[0]
        found = None
        if evaluation.span_id and (some or not trace_id):
            found = self._runs.with_span(evaluation.span_id, trace_id)
        if some:
            found = found or self._runs.find(RunId(trace_id, evaluation.span_id)) or self._runs.find(RunId(trace_id))
            return found or "several_runs"
        if found is None and evaluation.response_id:
            found = self._runs.with_response(evaluation.response_id)
        if found is None and evaluation.conversation:
            found = self._runs.latest_turn(evaluation.conversation)
        return found or "unknown_run"

    def _has_type(self, evaluation: Evaluation, found: StoredRun | Fate) -> bool:
        settings = self._settings_for(found.run) if isinstance(found, StoredRun) else self._settings
        declared = with_settings(evaluation, settings) or evaluation
        return declared.evaluator_type is not None

    def _fate(self, stored: StoredRun, verdict: LateVerdict, known_rows: set[tuple[int, int]]) -> Fate:
        settings = self._settings_for(stored.run)
        evaluation = with_settings(verdict.evaluation, settings)
        if evaluation is None or passed(evaluation, settings.gate) is None:
            return "no_verdict"
        if verdict.row is None:
            return "taken"
        is_known = (stored.position, verdict.row) in known_rows
        known_rows.add((stored.position, verdict.row))
        return "known" if is_known else "taken"

    def _judge(self, stored: StoredRun, verdicts: Sequence[LateVerdict]) -> RunRecord:
        """The run afterwards. While a detector has it, the verdicts wait for that detector's last word."""
        run = stored.run
        if stored.lease is None:
            return self._save(self._reviewed(run, verdicts), stored, verdicts)
        self._tx.waiting.add([self._as_waiting(each, run) for each in verdicts])
        return replace(run, decision=_STILL_GOING)

    def _withdraw_lone_entry(self, verdict: LateVerdict) -> Receipt | None:
        """A person's pass withdraws an entry that has outlived its run."""
        evaluation = verdict.evaluation
        declared = with_settings(evaluation, self._settings) or evaluation
        if passed(declared, self._settings.gate) is False:
            return None
        run = run_passed_by(evaluation, self._tx.events.of_trace(evaluation.trace_id), self._settings)
        if run is None:
            return None
        outcome = acted_on(run, "admitted")
        if outcome.event is None or outcome in self.outcomes:
            return Receipt("known", outcome.run)
        self.outcomes.append(outcome)
        return Receipt("taken", outcome.run)

    def _as_waiting(self, verdict: LateVerdict, run: RunRecord | None = None) -> LateVerdict:
        """More work may follow it, so from now on it goes by its time."""
        evaluation = storable_evaluation(verdict.evaluation, self._redact)
        if run is not None:
            evaluation = replace(evaluation, trace_id=run.trace_id, span_id=evaluation.span_id or run.job_id)
        return replace(verdict, evaluation=evaluation, just_given=False)

    # Both.

    def _reviewed(self, run: RunRecord, verdicts: Iterable[LateVerdict]) -> RunRecord:
        return reviewed(run, verdicts, self._settings_for(run), self._redact, self._now)

    def _save(self, run: RunRecord, stored: StoredRun, verdicts: Iterable[LateVerdict]) -> RunRecord:
        was_decided = stored.position and stored.run.decision != UNDECIDED
        outcome = acted_on(run, stored.run.decision.reason if was_decided else None)
        position = self._runs.save(replace(stored, run=outcome.run, lease=None))
        self._imported += [(position, each.row) for each in verdicts if each.row is not None]
        self.outcomes.append(outcome)
        return outcome.run

    def _flush(self) -> None:
        self._runs.flush()
        self._runs.note_imported(self._imported)
        self._tx.waiting.remove(self._taken)
        self._imported.clear()
        self._taken.clear()

    def _settings_for(self, run: RunRecord) -> Settings:
        if run.task_type not in self._by_task:
            self._by_task[run.task_type] = self._settings.for_task(run.task_type)
        return self._by_task[run.task_type]


def _is_only_a_draft_of(stored: StoredRun, run: RunRecord) -> bool:
    """Whether all that is stored is an earlier moment of this same record, so that nothing of it needs to be kept."""
    earlier = stored.run
    is_same_part = earlier.first_span_id == run.first_span_id and not earlier.parts
    return is_same_part and earlier.decision == UNDECIDED and earlier.totals.steps <= run.totals.steps
