"""Give verdicts to the runs in a store, from outside a detector. The next detector to look announces the events."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from spinwatch.gate.entry_events import entry_id
from spinwatch.model.actions import RunId
from spinwatch.model.verdicts import Answer, LateVerdict
from spinwatch.settings import Settings
from spinwatch.storage.notes import UNMATCHED_VERDICTS
from spinwatch.storage.run_updates import Receipt, RunUpdates
from spinwatch.text.names import NameCleaner

if TYPE_CHECKING:
    from spinwatch.storage.store import Store

# Bounds the time for which a large file keeps a detector from writing.
_BATCH = 500
# SQLite's lock is not fair, so a writer that waits for it needs a gap to get in.
_PAUSE_SECONDS = 0.11


def give_verdicts(
    store: Store, settings: Settings, verdicts: Sequence[LateVerdict], *, count_unmatched: bool = True
) -> list[Answer]:
    """An answer for each verdict, in their order. Without `count_unmatched`, another store may yet have the run."""
    answers: dict[int, Answer] = {}
    for batch in _batches(verdicts):
        time.sleep(_PAUSE_SECONDS if answers else 0)
        with store.write() as tx:
            in_force = tx.notes.settings_in_force(settings)
            updates = RunUpdates(tx, in_force, time.time())
            clean = NameCleaner(in_force)
            cleaned = [_with_clean_names(verdicts[index], clean) for index in batch]
            receipts = updates.add_verdicts(cleaned, need_type=True)
            changed = [outcome for outcome in updates.outcomes if outcome.event is not None]
            tx.events.add(updates.events, announced=False)
            if count_unmatched:
                tx.notes.add(UNMATCHED_VERDICTS, updates.unmatched)
        runs_changed = {RunId(outcome.run.trace_id, outcome.run.job_id) for outcome in changed}
        answers |= {index: _answer(receipt, runs_changed) for index, receipt in zip(batch, receipts, strict=True)}
    return [answers[index] for index in range(len(verdicts))]


def _with_clean_names(verdict: LateVerdict, clean: NameCleaner) -> LateVerdict:
    return replace(verdict, evaluation=clean.evaluation(verdict.evaluation))


def _batches(verdicts: Sequence[LateVerdict]) -> Iterator[list[int]]:
    """Positions of verdicts. Those on one trace stay together, so that its entry does not come and go."""
    by_trace: dict[tuple[int, int], list[int]] = {}
    for index, verdict in enumerate(verdicts):
        evaluation = verdict.evaluation
        by_trace.setdefault((evaluation.trace_id, 0 if evaluation.trace_id else evaluation.span_id), []).append(index)
    batch: list[int] = []
    for indexes in by_trace.values():
        batch += indexes
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _answer(receipt: Receipt, runs_changed: set[RunId]) -> Answer:
    run = receipt.run
    if run is None:
        return Answer(fate=receipt.fate)
    run_id = RunId(run.trace_id, run.job_id)
    answer = Answer(
        fate=receipt.fate, run=str(run_id), reason=run.decision.reason, explanation=run.decision.explanation
    )
    if run_id in runs_changed and receipt.fate == "taken":
        answer = replace(answer, change="entry" if run.has_entry else "withdrawn")
    if run.has_entry or answer.change:
        answer = replace(answer, entry_id=entry_id(run, run.entries))
    return answer
