"""A live pipeline: its lock, its exporters and its store."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar, runtime_checkable

from msgspec.structs import replace

from spinwatch.dialects.remedies import remedies_to_log
from spinwatch.engine.engine import Engine
from spinwatch.engine.publishing import Snapshot
from spinwatch.error_log import ErrorLog, log
from spinwatch.errors import StoreError
from spinwatch.model.actions import Action, RunId, standing_mark
from spinwatch.model.events import KEPT_EVENTS, REFLECTION_ENTRY, Event, Exporter
from spinwatch.pipeline import Pipeline
from spinwatch.runtime.baseline_sync import BaselineSync, Exchange
from spinwatch.runtime.export_queue import ExportQueue
from spinwatch.runtime.last_resort import LogExporter
from spinwatch.runtime.on_call import ActionsInForce, GuardsSeen
from spinwatch.settings import Settings
from spinwatch.storage import temporary_store
from spinwatch.text.embeddings import similarity_for
from spinwatch.text.similarity import Similarity, word_similarity

if TYPE_CHECKING:
    from spinwatch.runtime.store_sync import StoreSync
    from spinwatch.storage.store import Store

T = TypeVar("T")

_STORE_PATIENCE_SECONDS = 2.0
# Logs and spans travel apart, so a verdict may be ahead of its run by a few of the SDK's batches.
_VERDICT_PATIENCE_SECONDS = 30.0

_with_store: weakref.WeakSet[Detector] = weakref.WeakSet()


def settings_of_store_in_use() -> Settings | None:
    """Those of a detector that is running in this process with a state folder or PostgreSQL."""
    return next((detector.settings for detector in list(_with_store)), None)


@runtime_checkable
class KeepsStore(Protocol):
    """The journal exporter. A detector does its work through a `StoreSync`."""

    store: Store
    # Whether events wait in the store until the webhook has taken them.
    owed: bool


class Detector:
    """What the processor and the receiver share: a pipeline, with threads for its events, store and baselines.

    `pipeline` and `engine` belong to whoever holds `lock`. Everything else is safe from any thread.
    """

    def __init__(
        self,
        settings: Settings,
        exporters: Iterable[Exporter],
        baselines: Exchange | None = None,
        *,
        serves_view: bool = False,
    ) -> None:
        """A detector that `serves_view`, or has an exporter that does, gets a temporary store if it has no other."""
        self.settings = settings
        self.lock = threading.RLock()
        # Held by a reader that is next in line for the lock.
        self._turnstile = threading.Lock()
        self.errors = ErrorLog()
        # Losses before the pipeline, by reason, and the spans that wait for it.
        self.drops: Counter[str] = Counter()
        self.queued = 0
        # A receiver's requests, by transport and outcome.
        self.requests: Counter[tuple[str, str]] = Counter()
        exporters = list(exporters)
        if not any(getattr(each, "keeps_entries", True) for each in exporters):
            exporters.append(LogExporter())
        keeper = next((each for each in exporters if isinstance(each, KeepsStore)), None)
        self._exporters = [each for each in exporters if each is not keeper]
        self._queues = [ExportQueue(exporter, self.errors) for exporter in self._exporters]
        # In the order that events pass through them.
        self._outlets: list[StoreSync | ExportQueue] = [*self._queues]
        self.actions = ActionsInForce()
        self.guards = GuardsSeen()
        self.store = keeper.store if keeper else _store_of_a_view(exporters, serves_view=serves_view)
        self._store_sync: StoreSync | None = None
        if self.store is not None:
            self._store_sync = self._attach_store(self.store, owed=keeper is not None and keeper.owed)
            self._outlets.insert(0, self._store_sync)
        # A sentence model takes its place once that is loaded.
        self._similarity: Similarity = word_similarity
        self.engine = Engine(
            settings,
            self._emit,
            wall_clock=time.time,
            similarity=lambda one, other: self._similarity(one, other),
            to_store=self._store_sync.put if self._store_sync else None,
            stores_every_run=self.is_durable,
        )
        self.pipeline = Pipeline(self.engine, self.errors)
        self._threads: list[StoreSync | ExportQueue | BaselineSync] = [*self._outlets]
        self._sync: BaselineSync | None = None
        if baselines is not None:
            period = settings.baselines.sync_seconds
            self._sync = BaselineSync(baselines, self.engine.baselines, self.lock, self.errors, period)
            self._threads.append(self._sync)
        self.errors.each("processor", self._exporters, self._offer_snapshots)

    @property
    def is_durable(self) -> bool:
        """Whether it has a store that outlives it."""
        return self.store is not None and self.store.durable

    @property
    def backlogged(self) -> bool:
        """Whether runs or entries wait past a bound. None is dropped, so the caller must hold back further spans."""
        return any(outlet.backlogged for outlet in self._outlets)

    @contextmanager
    def between_spans(self) -> Iterator[None]:
        """Hold the lock for a quick read, without waiting for the end of a batch. The caller must not hold it yet."""
        with self._turnstile, self.lock:
            yield

    def giving_way(self, items: Iterable[T]) -> Iterator[T]:
        """Go through a batch while holding the lock once, and lend it between items to a reader that waits."""
        for item in items:
            if self._turnstile.locked():
                self.lock.release()
                with self._turnstile:
                    self.lock.acquire()
            yield item

    def start(self) -> None:
        """Start the threads, and load what the engine needs. This blocks, so the host's thread never calls it."""
        for thread in self._threads:
            thread.start()
        deadline = time.monotonic() + _STORE_PATIENCE_SECONDS
        if self._sync is not None:
            self._sync.loaded.wait(_STORE_PATIENCE_SECONDS)
        if self._store_sync is not None and self.is_durable:  # so that a run which was marked does not page again
            self._store_sync.has_begun.wait(deadline - time.monotonic())
        # If a sentence model cannot be loaded, word overlap still works.
        if similarity := self.errors.attempt("engine", similarity_for, self.settings):
            self._similarity = similarity

    def advance(self, now: float) -> None:
        """Let time pass, and log what has gone unseen or been lost."""
        if self._store_sync is not None:
            self._store_sync.check()
        with self.lock:
            self.pipeline.advance(now)
            self._take_results()
            patience = min(_VERDICT_PATIENCE_SECONDS, self.settings.limits.late_seconds)
            self.engine.early_evaluations.advance(now, patience)
        self._log_warnings()

    def flush(self, deadline: float) -> bool:
        """Wait until the exporters have every event so far."""
        return all([outlet.flush(deadline) for outlet in self._outlets])  # noqa: C419 - each one gets its turn

    @property
    def store_outage(self) -> str | None:
        """Why its store cannot be used, while that is so."""
        return self._store_sync.outage if self._store_sync else None

    def working_store(self) -> Store:
        """Raises `StoreError` at once while it is known to be down, so that no page waits for it."""
        if self.store is None:
            raise StoreError("this detector has no store")
        if outage := self.store_outage:
            raise StoreError(outage)
        return self.store

    def flush_store(self, seconds: float) -> None:
        """Wait a moment for the store to have what this detector knows, so that a page shows it."""
        if self._store_sync is not None:
            self._store_sync.flush(time.monotonic() + seconds)

    def store_later(self, action: Action) -> None:
        if self._store_sync is not None:
            self._store_sync.put(action)

    def close(self) -> None:
        """End every run, and tell the threads to finish their work and stop."""
        _with_store.discard(self)
        with self.lock:
            self.errors.attempt("engine", self.engine.close, "shutdown")
        self._log_warnings()
        if self._sync is not None:
            self._sync.close()
        if self._store_sync is None:
            self._close_queues()
        else:
            self._store_sync.close(self._after_store)

    def join(self, deadline: float) -> None:
        """Wait for the threads, and say what they did not get to."""
        for thread in self._threads:
            thread.join(deadline)
        left = [f"{outlet.waiting:,} for the {outlet.name} exporter" for outlet in self._outlets if outlet.waiting]
        if left:
            log.warning("spinwatch: stopped with events or runs still waiting: %s", ", ".join(left))
        if not self.is_durable:
            for queue in self._queues:
                queue.log_undelivered()

    def snapshot(self) -> Snapshot:
        with self.lock:
            self._take_results()
            snapshot = self.engine.snapshot()
        exported: Counter[str] = Counter()
        failures: Counter[tuple[str, str]] = Counter()
        for outlet in self._outlets:
            exported[outlet.name] += outlet.exported
            failures.update({(outlet.name, reason): count for reason, count in outlet.failures.copy().items()})
        for exporter, queue in zip(self._exporters, self._queues, strict=True):
            failures[queue.name, "error"] += getattr(exporter, "failures", 0)
        return replace(
            snapshot,
            runaways=tuple(each for each in snapshot.runaways if self._pages_for(each.id)),
            drops=Counter(snapshot.drops) + self.drops.copy(),
            faults=self.errors.counts.copy(),
            exported=exported,
            export_failures=failures,
            queued=self.queued,
            requests=self.requests.copy(),
        )

    def _log_warnings(self) -> None:
        with self.lock:
            warnings = self.errors.attempt("engine", self._warnings) or {}
        for reason, message in warnings.items():
            self.errors.once(reason, message)

    def _warnings(self) -> dict[str, str]:
        counters = self.engine.counters
        warnings = remedies_to_log(counters.blind, counters.steps, counters.blind_dialect)
        for reason in self.drops.copy() + counters.evictions:
            warnings[reason] = f"a limit was reached and data was let go ({reason}); see [limits] in the settings"
        warnings.pop("out_of_time", None)  # the shutdown says how many
        if self.drops["after_shutdown"]:
            warnings["after_shutdown"] = "spans ended after the shutdown, and were not judged"
        if self.drops["rejected"]:
            warnings["rejected"] = "a sender's spans have unusable ids or times, and were rejected"
        if counters.drops["unmatched_evaluation"]:
            advice = (
                "it may be past history.max_age_days" if self.is_durable else "set state_dir to keep runs for longer"
            )
            warnings["unmatched_evaluation"] = f"an evaluation names a run that is not known here; {advice}"
        if counters.drops["logged_content"]:
            warnings["logged_content"] = "logged prompts and replies were let go, since their spans had not come"
        if counters.evictions["history"] and not self.is_durable:
            del warnings["history"]
        elif counters.evictions["history"]:
            warnings["history"] = "the history reached history.max_bytes, so runs leave it before their time"
        return warnings

    def _attach_store(self, store: Store, *, owed: bool) -> StoreSync:
        from spinwatch.runtime.store_sync import StoreSync  # noqa: PLC0415 - loads SQLAlchemy

        if store.durable:
            _with_store.add(self)
        return StoreSync(
            store,
            lambda: self.engine.context.settings,
            self._announce,
            self.errors,
            actions=self.actions,
            guards=self.guards,
            owed=owed,
        )

    def _pages_for(self, run: RunId) -> bool:
        is_anothers = self._store_sync is not None and run in self._store_sync.lost
        return not (is_anothers or standing_mark(self.actions.on(run)))

    def _take_results(self) -> None:
        """The store's thread must not wait for the lock while spans come, so its results are counted here."""
        counters = self.engine.counters
        while self._store_sync is not None and self._store_sync.results:
            results = self._store_sync.results.popleft()
            for outcome in results.outcomes:
                counters.add_decision(outcome)
            for evaluation in results.matched:
                self.engine.early_evaluations.found(evaluation)
            self.errors.each("engine", results.found, self.engine.resume)
            for run_id, turns in results.turns:
                self.errors.attempt("engine", self.engine.add_earlier_turns, run_id, turns)
            for event in results.handed_over:
                task = counters.task(event.service, event.task_type)
                task.decisions[event.data.get("reason", "admitted")] += 1
                task.withdrawals += event.name != REFLECTION_ENTRY
            counters.drops += Counter(unmatched_evaluation=results.unmatched_verdicts)
            counters.evictions += Counter(history=results.evicted)

    def _after_store(self) -> None:
        """Its last decisions have gone to the exporters, and it has said which verdicts it has runs for."""
        self._close_queues()
        with self.lock:
            self._take_results()
            self.engine.early_evaluations.advance(math.inf, patience=0)
        self._log_warnings()

    def _close_queues(self) -> None:
        for queue in self._queues:
            queue.close()

    def _offer_snapshots(self, exporter: Exporter) -> None:
        if attach := getattr(exporter, "attach", None):  # Spinwatch's own exporter, which serves the live view
            attach(self)
        if watch := getattr(exporter, "watch", None):
            watch(self.snapshot)

    def _emit(self, event: Event) -> None:
        if self._store_sync is not None and event.name in KEPT_EVENTS:
            self._store_sync.put(event)
        self._announce(event)

    def _announce(self, event: Event) -> None:
        for queue in self._queues:
            queue.put(event)


def _store_of_a_view(exporters: Sequence[Exporter], *, serves_view: bool) -> Store | None:
    """An exporter that serves the view for a group of workers has a `scratch` folder, in which they share a store."""
    for exporter in exporters:
        if getattr(exporter, "serves_view", False):
            return temporary_store(getattr(exporter, "scratch", None))
    return temporary_store() if serves_view else None
