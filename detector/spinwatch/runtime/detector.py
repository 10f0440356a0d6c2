"""A live engine: its lock, its exporters and its store."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from spinwatch.dialects.reader import Reader
from spinwatch.dialects.remedies import remedy
from spinwatch.engine.counters import Snapshot
from spinwatch.engine.engine import Engine
from spinwatch.error_log import ErrorLog
from spinwatch.model.events import Event, Exporter
from spinwatch.model.spans import LogRecord
from spinwatch.model.steps import Evaluation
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
    """`engine` and `reader` belong to whoever holds `lock`. Everything else is safe from any thread."""

    def __init__(self, settings: Settings, exporters: Iterable[Exporter], store: Store | None = None) -> None:
        self.settings = settings
        self.lock = threading.RLock()
        self.errors = ErrorLog()
        # Losses outside the engine, by reason, and the spans that wait for it.
        self.drops: Counter[str] = Counter()
        self.queued = 0
        # A receiver's requests, by transport and outcome.
        self.requests: Counter[tuple[str, str]] = Counter()
        self.reader = Reader(settings)
        self.engine = Engine(settings, self._emit, time.monotonic, wall_clock=time.time)
        self._exporters = list(exporters)
        self._queues = [ExportQueue(exporter, self.errors) for exporter in self._exporters]
        period = settings.baselines.sync_seconds
        self._sharing = BaselineSync(store, self.engine.baselines, self.lock, self.errors, period) if store else None
        self.errors.each("processor", self._exporters, self._offer_snapshots)

    def _offer_snapshots(self, exporter: Exporter) -> None:
        if watch := getattr(exporter, "watch", None):
            watch(self.snapshot)

    def start(self) -> None:
        """Start the threads, and load what the engine needs. This blocks, so the host's thread never calls it."""
        for queue in self._queues:
            queue.start()
        if self._sharing is not None:
            self._sharing.start()
            self._sharing.loaded.wait(_STORE_PATIENCE_SECONDS)
        try:
            self.engine.similarity = similarity_for(self.settings)
        except Exception as error:  # noqa: BLE001 - word overlap still works
            self.errors.caught("engine", error)

    def log(self, record: LogRecord) -> Evaluation | None:
        if (evaluation := self.reader.log(record)) is not None:
            self.engine.evaluate(evaluation)
        return evaluation

    def tick(self) -> None:
        with self.lock:
            self.engine.tick()
            stats = self.engine.stats
            enough = max(_BLIND_STEPS, _BLIND_SHARE * stats.steps)
            certain = ("sampled", "dropped_attributes")
            blind = [reason for reason, count in stats.blind.items() if count >= enough or reason in certain]
            lost = [reason for reason, count in (*self.drops.copy().items(), *stats.evictions.items()) if count]
        for reason in blind:
            self.errors.once(reason, remedy(reason, stats.blind_dialect))
        for reason in lost:
            self.errors.once(
                reason, f"a limit was reached and data was let go ({reason}); see [limits] in the settings"
            )

    def flush(self, deadline: float) -> bool:
        """Wait until the exporters have every event so far."""
        return all([queue.flush(deadline) for queue in self._queues])  # noqa: C419 - each one gets its turn

    def close(self) -> None:
        """End every run, and tell the threads to finish their work and stop."""
        try:
            with self.lock:
                self.engine.close("shutdown")
        finally:
            for part in self._parts():
                part.close()

    def join(self, deadline: float) -> None:
        for part in self._parts():
            part.join(deadline)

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

    def _parts(self) -> list[ExportQueue | BaselineSync]:
        return [*self._queues, self._sharing] if self._sharing else [*self._queues]

    def _emit(self, event: Event) -> None:
        for queue in self._queues:
            queue.put(event)
