"""A live pipeline: its lock, its exporters and its store."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from spinwatch.dialects.remedies import remedy
from spinwatch.engine.engine import Engine
from spinwatch.engine.snapshot import Snapshot
from spinwatch.error_log import ErrorLog
from spinwatch.model.events import Event, Exporter
from spinwatch.pipeline import Pipeline
from spinwatch.runtime.baseline_sync import BaselineSync
from spinwatch.runtime.export_queue import ExportQueue
from spinwatch.settings import Settings
from spinwatch.storage.stores import Store
from spinwatch.text.embeddings import similarity_for

_STORE_PATIENCE_SECONDS = 2.0
# One tool that returns nothing is not a blind spot worth a log line.
_BLIND_STEPS = 3
_BLIND_SHARE = 0.2


class Detector:
    """What the processor and the receiver share: a pipeline, with threads for its events and its baselines.

    `pipeline` and `engine` belong to whoever holds `lock`. Everything else is safe from any thread.
    """

    def __init__(self, settings: Settings, exporters: Iterable[Exporter], store: Store | None = None) -> None:
        self.settings = settings
        self.lock = threading.RLock()
        self.errors = ErrorLog()
        # Losses before the pipeline, by reason, and the spans that wait for it.
        self.drops: Counter[str] = Counter()
        self.queued = 0
        # A receiver's requests, by transport and outcome.
        self.requests: Counter[tuple[str, str]] = Counter()
        self.engine = Engine(settings, self._emit, wall_clock=time.time)
        self.pipeline = Pipeline(self.engine, self.errors)
        self._exporters = list(exporters)
        self._queues = [ExportQueue(exporter, self.errors) for exporter in self._exporters]
        self._threads: list[ExportQueue | BaselineSync] = [*self._queues]
        self._sync: BaselineSync | None = None
        if store is not None:
            period = settings.baselines.sync_seconds
            self._sync = BaselineSync(store, self.engine.baselines, self.lock, self.errors, period)
            self._threads.append(self._sync)
        self.errors.each("processor", self._exporters, self._offer_snapshots)

    def start(self) -> None:
        """Start the threads, and load what the engine needs. This blocks, so the host's thread never calls it."""
        for thread in self._threads:
            thread.start()
        if self._sync is not None:
            self._sync.loaded.wait(_STORE_PATIENCE_SECONDS)
        # If a sentence model cannot be loaded, word overlap still works.
        if similarity := self.errors.attempt("engine", similarity_for, self.settings):
            self.engine.context.similarity = similarity

    def advance(self, now: float) -> None:
        """Let time pass, and log what has gone unseen or been lost."""
        with self.lock:
            self.pipeline.advance(now)
            warnings = self.errors.attempt("engine", self._warnings) or {}
        for reason, message in warnings.items():
            self.errors.once(reason, message)

    def flush(self, deadline: float) -> bool:
        """Wait until the exporters have every event so far."""
        return all([queue.flush(deadline) for queue in self._queues])  # noqa: C419 - each one gets its turn

    def close(self) -> None:
        """End every run, and tell the threads to finish their work and stop."""
        with self.lock:
            self.errors.attempt("engine", self.engine.close, "shutdown")
        for thread in self._threads:
            thread.close()

    def join(self, deadline: float) -> None:
        for thread in self._threads:
            thread.join(deadline)

    def snapshot(self) -> Snapshot:
        with self.lock:
            snapshot = self.engine.snapshot()
        exported: Counter[str] = Counter()
        failures: Counter[tuple[str, str]] = Counter()
        for exporter, queue in zip(self._exporters, self._queues, strict=True):
            exported[queue.name] += queue.exported
            failures.update({(queue.name, reason): count for reason, count in queue.failures.copy().items()})
            failures[queue.name, "error"] += getattr(exporter, "failures", 0)
        return replace(
            snapshot,
            drops=Counter(snapshot.drops) + self.drops.copy(),
            faults=self.errors.counts.copy(),
            exported=exported,
            export_failures=failures,
            queued=self.queued,
            requests=self.requests.copy(),
        )

    def _warnings(self) -> dict[str, str]:
        counters = self.engine.counters
        enough = max(_BLIND_STEPS, _BLIND_SHARE * counters.steps)
        warnings = {}
        for reason, count in counters.blind.items():
            if count >= enough or reason in ("sampled", "dropped_attributes"):
                warnings[reason] = remedy(reason, counters.blind_dialect)
        for reason in self.drops.copy() + counters.evictions:
            warnings[reason] = f"a limit was reached and data was let go ({reason}); see [limits] in the settings"
        return warnings

    def _offer_snapshots(self, exporter: Exporter) -> None:
        if attach := getattr(exporter, "attach", None):  # Spinwatch's own exporter, which serves the live view
            attach(self)
        if watch := getattr(exporter, "watch", None):
            watch(self.snapshot)

    def _emit(self, event: Event) -> None:
        for queue in self._queues:
            queue.put(event)
