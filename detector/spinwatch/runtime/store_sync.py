"""Keep a detector and its store in step, on a thread of its own: write in batches, and read what others did."""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.error_log import ErrorLog
from spinwatch.errors import StoreError
from spinwatch.gate.entries import GateResult
from spinwatch.gate.review import RootEnd, Undecided, Wanted
from spinwatch.gate.stored import storable
from spinwatch.model.actions import Action, GuardSeen, RunId
from spinwatch.model.events import Event
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.model.waste import DAY
from spinwatch.runtime.export_queue import suppress_instrumentation
from spinwatch.runtime.on_call import RUNS_WITH_ACTIONS, ActionsInForce, GuardsSeen
from spinwatch.runtime.store_backlog import BATCH, Backlog, Batch, Item, part_key
from spinwatch.settings import Settings
from spinwatch.settings.storage import History
from spinwatch.storage.notes import UNMATCHED_VERDICTS
from spinwatch.storage.run_updates import RunUpdates
from spinwatch.storage.store import Store
from spinwatch.storage.transaction import Transaction
from spinwatch.text.redaction import Redactor

T = TypeVar("T")

# A commit waits for the disk, so items gather for a moment.
_GATHER_SECONDS = 0.1
# How often open runs and guards are written, and other processes' actions are read.
_POLL_SECONDS = 0.5
# A store that takes longer over one round is treated as if it were down.
_STALL_SECONDS = 5.0
_TIDY_SECONDS = 60.0
_MAX_WANTED = 10_000
# Each takes a query, and an answer is of use only until its run has settled.
_MAX_WANTED_TURNS = 100
_TEMPORARY_BYTES = 16 * 2**20


class Results(Struct):
    """What came of using the store, for the detector to take in under its lock."""

    outcomes: Sequence[GateResult] = ()
    # The evaluations whose run was in the store.
    matched: Sequence[Evaluation] = ()
    # From processes that have no exporters or metrics of their own.
    handed_over: Sequence[Event] = ()
    unmatched_verdicts: int = 0
    # Runs that the store let go for lack of room.
    evicted: int = 0
    # What the store has of runs that were wanted, or that other processes have seen parts of.
    found: Sequence[RunRecord] = ()
    # For each turn that was wanted: the latest runs of its conversation.
    turns: Sequence[tuple[RunId, Sequence[RunRecord]]] = ()


class StoreSync:
    """Has the store decide on each run that is over, and passes the entries and withdrawals on to `announce`.

    While the store is down or stalls, the gate decides from each run alone, and the backlog waits for another try.
    If events are `owed`, they also wait in the store until the webhook has taken them.
    """

    name = "journal"

    def __init__(
        self,
        store: Store,
        settings: Callable[[], Settings],
        announce: Callable[[Event], None],
        errors: ErrorLog,
        *,
        actions: ActionsInForce,
        guards: GuardsSeen,
        owed: bool,
    ) -> None:
        self.exported = 0
        self.failures: Counter[str] = Counter({"error": 0, "queue_full": 0})
        # The detector takes these from the left.
        self.results: deque[Results] = deque()
        self.has_begun = threading.Event()
        # This detector's critical runs that another has taken over, or has seen finish.
        self.lost: set[RunId] = set()
        # Why the store cannot be used, or None while it can.
        self.outage: str | None = None
        self._store = store
        self._settings = settings
        self._announce = announce
        self._errors = errors
        self._actions = actions
        self._guards = guards
        self._owed = owed
        self._owner = secrets.token_hex(8)
        self._began = time.time()
        # These belong to whoever holds the condition.
        self._changed = threading.Condition()
        self._backlog = Backlog()
        self._wanted: set[RunId] = set()
        self._wanted_turns: deque[tuple[RunId, str]] = deque(maxlen=_MAX_WANTED_TURNS)
        self._critical: dict[tuple[int, int], RunId] = {}
        self._batch = Batch()
        self._busy_since = math.inf
        self._flushes = 0
        self._after_last: Callable[[], None] | None = None
        # These belong to the thread.
        self._last_action = 0
        self._poll_at = 0.0
        self._tidy_at = 0.0
        self._thread = threading.Thread(target=self._run, name="spinwatch-journal", daemon=True)

    @property
    def backlogged(self) -> bool:
        """Only a store that is working may slow the intake."""
        return self._backlog.is_full and not self.outage

    @property
    def waiting(self) -> int:
        return len(self._backlog) + len(self._batch.items)

    def start(self) -> None:
        self._thread.start()

    def put(self, item: Item | Undecided | Wanted) -> None:
        """Never blocks. Whoever feeds the detector holds back while it is `backlogged`."""
        with self._changed:
            if isinstance(item, Wanted):
                self._wanted.update(item.runs[: _MAX_WANTED - len(self._wanted)])
                self._wanted_turns.extend(item.turns)
                self._changed.notify_all()
                return
            if isinstance(item, Undecided | RunRecord):
                self._follow(item)
            self._backlog.put(item)
            if len(self._backlog.fresh) in (1, BATCH):
                self._changed.notify_all()

    def check(self) -> None:
        """Call often, from another thread. It goes on without a store that does not answer."""
        with self._changed:
            if not self.outage and time.monotonic() - self._busy_since > _STALL_SECONDS:
                self._fail(f"{self._store.name}: no answer within {_STALL_SECONDS:g} s")
            if self.outage and self._backlog.fresh:
                self._do_without_store()

    def flush(self, deadline: float) -> bool:
        with self._changed:
            self._flushes += 1
            self._changed.notify_all()
            done = self._changed.wait_for(self._is_flushed, deadline - time.monotonic())
            self._flushes -= 1
            return done

    def close(self, after_last: Callable[[], None]) -> None:
        """Finish what is waiting, and then call `after_last`."""
        with self._changed:
            self._after_last = after_last
            self._changed.notify_all()

    def join(self, deadline: float) -> None:
        """The entries that a store has not answered for by then are logged."""
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))
        with self._changed:
            self._do_without_store(self._batch)
            self._batch = Batch()

    def _follow(self, item: Undecided | RunRecord) -> None:
        run = item.run if isinstance(item, Undecided) else item
        self._critical.pop(part_key(run), None)
        if isinstance(item, Undecided) and run.open and run.severity == "critical":
            self._critical[part_key(run)] = run.id
        if run.id in self.lost:  # it has come back
            self.lost = self.lost - {run.id}

    def _is_flushed(self) -> bool:
        backlog = self._backlog
        if self.outage:
            return not backlog.fresh and (self._batch.was_held or not self._batch.items)
        return not (backlog or backlog.undecided or self._batch.items)

    def _has_work(self) -> bool:
        if self._after_last is not None or self.outage:
            return self._after_last is not None or bool(self._backlog.fresh)
        return bool(self._backlog or self._wanted or self._wanted_turns or (self._flushes and self._backlog.undecided))

    def _is_urgent(self) -> bool:
        return len(self._backlog) >= BATCH or self._flushes > 0 or self._after_last is not None

    def _run(self) -> None:
        suppress_instrumentation()  # databases are instrumented too
        while True:
            with self._changed:
                if self._changed.wait_for(self._has_work, self._poll_at - time.monotonic()):
                    self._changed.wait_for(self._is_urgent, _GATHER_SECONDS)
                after_last = self._after_last
            self._errors.attempt("state", self._round)
            self.has_begun.set()
            if after_last is not None and (self.outage or not (self._backlog or self._backlog.undecided)):
                after_last()
                return

    def _round(self) -> None:
        polls = time.monotonic() >= self._poll_at
        with self._changed:
            if self.outage and not (polls or self._after_last):
                self._do_without_store()
                return
            self._busy_since = time.monotonic()
            self._batch = batch = self._backlog.take(with_undecided=polls or bool(self._flushes or self._after_last))
            wanted = set(self._wanted)
            turns = list(self._wanted_turns)
            self._wanted_turns.clear()
        try:
            if turns:
                self._errors_aside(self._read_turns, turns)
            has_chores = (polls or bool(wanted)) and bool(self._errors_aside(self._read, wanted))
            guards = self._guards.take_news() if polls and self._store.shared else []
            if batch.items or guards or has_chores:
                self._write_what_can_be(batch, guards)
            self.outage = None
        except StoreError as error:
            with self._changed:
                self._fail(str(error))
                self._do_without_store(self._batch)
                self._batch = Batch()
        finally:
            if polls:
                self._poll_at = time.monotonic() + _POLL_SECONDS
            with self._changed:
                self._batch = Batch()
                self._busy_since = math.inf
                self._changed.notify_all()

    def _errors_aside(self, work: Callable[..., T], *arguments: object) -> T | None:
        """A fault that is not the store's being down is counted, and is not tried again."""
        try:
            return work(*arguments)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001 - the rest must still be written
            self._errors.caught("state", error)
            return None

    def _read(self, wanted: set[RunId]) -> bool:
        """Take in what other processes did. Returns whether they, or time, left anything to write."""
        with self._changed:
            critical = list(self._critical.values()) if self._store.shared else []
        with self._store.read() as tx:
            with self._changed:
                self._wanted -= wanted
            status = tx.status()
            if status.last_action != self._last_action:
                self._actions.add(tx.actions.since(max(self._last_action, status.last_action - RUNS_WITH_ACTIONS)))
                self._last_action = status.last_action
            lost = tx.runs.lost_by(self._owner, critical)
            tx.runs.load(wanted)
            if found := list(filter(None, map(tx.runs.get, wanted))):
                self.results.append(Results(found=found))
        with self._changed:
            unwritten = (*self._backlog.undecided.values(), *_of_type(Undecided, self._batch.items))
            self.lost = lost and lost - {each.run.id for each in unwritten}
        now = time.time()
        limits = self._limits()
        is_over_a_limit = (
            status.run_bytes > limits.max_bytes or now - (status.oldest or now) > limits.max_age_days * DAY
        )
        return (
            is_over_a_limit
            or (status.first_expiry or now) < now
            or status.has_unannounced
            or status.unmatched_verdicts > 0
        )

    def _read_turns(self, wanted: Sequence[tuple[RunId, str]]) -> None:
        with self._store.read() as tx:
            turns = [(run_id, tx.runs.latest_turns(conversation)) for run_id, conversation in wanted]
        self.results.append(Results(turns=turns))

    def _write_what_can_be(self, batch: Batch, guards: Sequence[GuardSeen] = ()) -> None:
        """An item that cannot be written must not cost the others, so a batch that fails is halved."""
        if self._errors_aside(self._write, batch, guards) or len(batch.items) <= 1:
            return
        middle = len(batch.items) // 2
        for half in (batch.items[:middle], batch.items[middle:]):
            self._write_what_can_be(replace(batch, items=half))

    def _write(self, batch: Batch, guards: Sequence[GuardSeen]) -> bool:
        settings = self._settings()
        redact = Redactor(settings.content) if settings.content.capture else None
        runs = [
            Undecided(storable(item.run, redact)) if isinstance(item, Undecided) else item
            for item in batch.items
            if isinstance(item, RunRecord | Undecided | RootEnd)
        ]
        evaluations = _of_type(Evaluation, batch.items)
        with self._store.write() as tx:
            # First, so that an entry which another process gave is announced before its withdrawal.
            results = Results(handed_over=tx.events.take_unannounced(owed=self._owed))
            # A job that only gives verdicts goes by the settings under which the runs were judged.
            if _of_type(RunRecord, runs):
                tx.notes.leave_settings(settings)
            updates = RunUpdates(
                tx, tx.notes.settings_in_force(settings), time.time(), owner=self._owner, began=self._began
            )
            updates.add_runs(runs)
            updates.give_up_expired()
            receipts = updates.add_verdicts(list(map(LateVerdict, evaluations)))
            events = [event.to_dict() for event in _of_type(Event, batch.items)]
            added = tx.events.add(events + updates.events, owed=self._owed)
            tx.actions.add(_of_type(Action, batch.items))
            tx.guards.add(guards)
            self._tidy(tx, results, settings)
        self.exported += len(added)
        results.found = updates.in_parts
        results.matched = [each for each, receipt in zip(evaluations, receipts, strict=True) if receipt.run]
        counted = {run.id for run in _of_type(RunRecord, runs) if batch.was_held}
        results.outcomes = [each for each in updates.outcomes if each.event or each.run.id not in counted]
        with self._changed:
            for outcome in updates.outcomes:
                self._backlog.entries.note(outcome.run)
            self._publish(results)
        return True

    def _tidy(self, tx: Transaction, results: Results, settings: Settings) -> None:
        results.unmatched_verdicts = tx.notes.number(UNMATCHED_VERDICTS)
        tx.notes.add(UNMATCHED_VERDICTS, -results.unmatched_verdicts)
        results.evicted = tx.runs.prune(self._limits(), time.time())
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
            max_events = settings.limits.max_journal_events
            tx.events.prune(keep=max_events if self._store.durable else max_events // 50)
            tx.delete_expired(time.time())

    def _limits(self) -> History:
        history = self._settings().history
        return history if self._store.durable else replace(history, max_bytes=min(history.max_bytes, _TEMPORARY_BYTES))

    # These are called with the condition held.

    def _fail(self, cause: str) -> None:
        self.outage = cause
        self.failures["error"] += 1
        self._errors.once((self.name, "down"), f"the store cannot be used, and detection goes on without it ({cause})")

    def _do_without_store(self, refused: Batch | None = None) -> None:
        outcomes = self._backlog.give_back(refused) if refused else []
        self._publish(Results(outcomes + self._backlog.hold()))
        if lost := self._backlog.shed():
            self.failures["queue_full"] += lost
            self._errors.once((self.name, "full"), "the store cannot be written, so runs are lost from its history")
        self._changed.notify_all()

    def _publish(self, results: Results) -> None:
        for event in (*results.handed_over, *(outcome.event for outcome in results.outcomes)):
            if event is not None:
                self._announce(event)
        self.results.append(results)


def _of_type(kind: type[T], items: Sequence[object]) -> list[T]:
    return [item for item in items if isinstance(item, kind)]
