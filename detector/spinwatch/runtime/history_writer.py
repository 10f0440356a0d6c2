"""Write runs, late verdicts and events to the journal, in batches and on a thread of its own."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Protocol, runtime_checkable

from msgspec import Struct

from spinwatch.error_log import ErrorLog, describe
from spinwatch.errors import UserError
from spinwatch.gate.entries import GateResult, RecentEntries
from spinwatch.gate.review import RootEnd
from spinwatch.model.events import Event
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.runtime.export_queue import suppress_instrumentation
from spinwatch.runtime.last_resort import log_unkept
from spinwatch.settings import Settings
from spinwatch.storage import handover
from spinwatch.storage.handover import Handover
from spinwatch.storage.journal import Journal
from spinwatch.storage.run_rows import RunRows
from spinwatch.storage.run_updates import RunUpdates

Item = RunRecord | RootEnd | Evaluation | Event

_BATCH = 500
# A commit waits for the disk, so items gather for a moment.
_GATHER_SECONDS = 0.1
# How often it looks for what other processes left, and for runs that have grown too old.
_POLL_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 30.0
_MAX_BYTES = 32 * 2**20


@runtime_checkable
class KeepsJournal(Protocol):
    """The journal exporter. A detector does its work through a `HistoryWriter`."""

    journal: Journal
    # Whether events wait in the journal until the webhook has taken them.
    owed: bool


class Written(Struct):
    """What came of one batch, for the detector to count."""

    outcomes: list[GateResult] = []
    # The evaluations whose run was in the history.
    matched: list[Evaluation] = []
    handed_over: Handover = Handover()
    # Runs that the history let go for lack of room.
    evicted: int = 0


class HistoryWriter:
    """Has the journal decide on each run that is over, and passes the entries and withdrawals on to `announce`.

    While the journal cannot be written, it decides from the run alone, and keeps what it can for another try.
    """

    name = "journal"

    def __init__(
        self,
        keeper: KeepsJournal,
        settings: Callable[[], Settings],
        announce: Callable[[Event], None],
        errors: ErrorLog,
    ) -> None:
        self.exported = 0
        self.failures: Counter[str] = Counter({"error": 0, "queue_full": 0})
        # The detector takes these from the left.
        self.written: deque[Written] = deque()
        self._keeper = keeper
        self._settings = settings
        self._announce = announce
        self._errors = errors
        self._began = time.time()
        self._standings = RecentEntries()
        self._items: deque[Item] = deque()
        self._bytes = 0
        # What a failed batch held. Its events have been announced.
        self._unwritten: list[Item] = []
        self._retry_at = 0.0
        self._has_written = False
        self._changed = threading.Condition()
        self._flushes = 0
        self._after_last: Callable[[], None] | None = None
        self._thread = threading.Thread(target=self._run, name="spinwatch-journal", daemon=True)

    @property
    def backlogged(self) -> bool:
        return self._bytes > _MAX_BYTES

    @property
    def waiting(self) -> int:
        return len(self._items) + len(self._unwritten)

    def start(self) -> None:
        self._thread.start()

    def put(self, item: Item) -> None:
        """Never blocks and never drops. Whoever feeds the detector holds back while it is `backlogged`."""
        with self._changed:
            self._items.append(item)
            self._bytes += _size(item)
            if len(self._items) in (1, _BATCH):
                self._changed.notify_all()

    def flush(self, deadline: float) -> bool:
        with self._changed:
            self._flushes += 1
            self._changed.notify_all()
            done = self._changed.wait_for(lambda: not self._items, deadline - time.monotonic())
            self._flushes -= 1
            return done

    def close(self, after_last: Callable[[], None]) -> None:
        """Finish what is waiting, and then call `after_last`."""
        with self._changed:
            self._after_last = after_last
            self._changed.notify_all()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        suppress_instrumentation()  # SQLite is instrumented too
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._after_last, _POLL_SECONDS)
                self._changed.wait_for(self._is_urgent, _GATHER_SECONDS)
                batch = list(islice(self._items, _BATCH))
                after_last = None if batch else self._after_last
            self._errors.attempt("state", self._take, batch)
            with self._changed:
                for _ in batch:
                    self._bytes -= _size(self._items.popleft())
                self._changed.notify_all()
            if after_last is not None:
                after_last()
                return

    def _is_urgent(self) -> bool:
        return len(self._items) >= _BATCH or self._flushes > 0 or self._after_last is not None

    def _take(self, batch: Sequence[Item]) -> None:
        written = self._try_to_write(batch)
        if written is None:
            self.failures["error"] += bool(batch)
            written = self._do_without_journal(batch)
        for event in (*(outcome.event for outcome in written.outcomes), *written.handed_over.events):
            if event is not None:
                self._announce(event)
        self.written.append(written)

    def _try_to_write(self, batch: Sequence[Item]) -> Written | None:
        """None if the journal cannot be written."""
        started = time.monotonic()
        if started < self._retry_at and self._after_last is None:
            return None
        try:
            if batch or self._unwritten or self._has_chores():
                return self._write([*self._unwritten, *batch])
        except (UserError, OSError) as error:
            self._errors.once((self.name, type(error)), f"the journal exporter failed ({describe(error)})")
            # Each try repeats all that is unwritten, so trying gets a tenth of the time at most.
            now = time.monotonic()
            self._retry_at = now + min(10 * (now - started), _MAX_PAUSE_SECONDS)
            return None
        return Written()

    def _has_chores(self) -> bool:
        journal = self._keeper.journal
        if not journal.exists:
            return False
        if not self._has_written:
            return True  # it may need to be migrated
        with journal.transaction(write=False) as db:
            return handover.is_waiting(db) or RunRows(db).needs_pruning(self._settings().history, time.time())

    def _write(self, batch: Sequence[Item]) -> Written:
        keeper = self._keeper
        settings = self._settings()
        with keeper.journal.transaction(write=True) as db:
            written = Written(evicted=RunRows(db).prune(settings.history, time.time()))
            # First, so that an entry which another process gave is announced before its withdrawal.
            written.handed_over = handover.take(db, owed=keeper.owed)
            # A job that only gives verdicts goes by the settings under which the runs were judged.
            if any(isinstance(item, RunRecord) for item in batch):
                handover.leave_settings(db, settings)
            updates = RunUpdates(db, handover.settings_in_force(db, settings), time.time(), began=self._began)
            events = [event for item in batch for event in self._write_one(item, updates, written)]
            written.evicted += RunRows(db).prune(settings.history, time.time())
            added = keeper.journal.add_events(db, events, owed=keeper.owed)
        self._has_written = True
        self.exported += len(added)
        # Those of a failed batch have been counted.
        counted = {(item.trace_id, item.job_id) for item in self._unwritten if isinstance(item, RunRecord)}
        self._unwritten = []
        for outcome in updates.outcomes:
            self._standings.note(outcome.run)
            if outcome.event is not None or (outcome.run.trace_id, outcome.run.job_id) not in counted:
                written.outcomes.append(outcome)
        return written

    def _write_one(self, item: Item, updates: RunUpdates, written: Written) -> list[Event]:
        """Returns the events to store. A fault that is not the disk's costs the one item."""
        if isinstance(item, Event):
            return [item]
        before = len(updates.outcomes)
        try:
            if isinstance(item, RunRecord):
                updates.add_run(item)
            elif isinstance(item, RootEnd):
                updates.end_root(item)
            elif updates.add_verdicts([LateVerdict(item)])[0].run is not None:
                written.matched.append(item)
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001 - one bad item must not cost the others
            self._errors.caught("state", error)
        return [outcome.event for outcome in updates.outcomes[before:] if outcome.event is not None]

    def _do_without_journal(self, batch: Sequence[Item]) -> Written:
        written = Written()
        for item in batch:
            if not isinstance(item, RunRecord):
                self._unwritten.append(item)
                continue
            outcome = self._standings.act_on(item)
            written.outcomes.append(outcome)
            if outcome.event is not None:
                log_unkept(outcome.event, "the journal cannot be written for now")
            self._unwritten += filter(None, [outcome.event, outcome.run])
        self._shed()
        return written

    def _shed(self) -> None:
        """Keep what is unwritten within its bound. Runs that nobody judged go first, and entries last."""
        excess = sum(map(_size, self._unwritten)) - _MAX_BYTES // 4
        if excess <= 0:
            return
        lost = set()
        for item in sorted(self._unwritten, key=_worth):
            if excess > 0:
                excess -= _size(item)
                lost.add(id(item))
        self._unwritten = [item for item in self._unwritten if id(item) not in lost]
        self.failures["queue_full"] += len(lost)
        self._errors.once((self.name, "full"), "the journal cannot be written, so runs are lost from its history")


def _worth(item: Item) -> int:
    if isinstance(item, Event):
        return 2
    return int(not isinstance(item, RunRecord) or bool(item.verdicts or item.findings))


def _size(item: Item) -> int:
    """Roughly its bytes in memory."""
    if isinstance(item, RunRecord):
        parts = len(item.findings) + len(item.episodes) + len(item.verdicts)
        return 2_000 + len(item.gate.spans.packed_ids) + len(item.timeline.packed_steps) + 1_500 * parts
    return 4_000
