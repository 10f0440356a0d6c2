"""One exporter's queue and thread, so that a slow or broken exporter holds up nothing else."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque

from spinwatch.error_log import ErrorLog, describe
from spinwatch.model.events import Event, Exporter

_QUEUE = 4_096


class ExportQueue:
    """Hands events to one exporter, in order, on a thread of its own."""

    def __init__(self, exporter: Exporter, errors: ErrorLog) -> None:
        self.name = type(exporter).__name__.removesuffix("Exporter").lower() or "exporter"
        self.exported = 0
        self.failures: Counter[str] = Counter({"error": 0, "queue_full": 0})
        self._exporter = exporter
        self._errors = errors
        self._events: deque[Event] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._deliver, name=f"spinwatch-{self.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def put(self, event: Event) -> None:
        with self._changed:
            if len(self._events) < _QUEUE:
                self._events.append(event)
                self._changed.notify_all()
                return
        self.failures["queue_full"] += 1
        self._errors.once((self.name, "full"), f"the {self.name} exporter is not keeping up, so its events are dropped")

    def flush(self, deadline: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._events, deadline - time.monotonic())

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def _deliver(self) -> None:
        if hasattr(self._exporter, "start"):
            self._call("start")
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._events or self._closing)
                if not self._events:
                    break
                event = self._events[0]
            self.exported += self._call("export", event)
            with self._changed:
                self._events.popleft()
                self._changed.notify_all()
        if hasattr(self._exporter, "shutdown"):
            self._call("shutdown")

    def _call(self, method: str, *arguments: Event) -> bool:
        try:
            getattr(self._exporter, method)(*arguments)
        except BaseException as error:  # noqa: BLE001 - even SystemExit must not end this thread
            self.failures["error"] += 1
            self._errors.once((self.name, type(error)), f"the {self.name} exporter failed ({describe(error)})")
            return False
        return True
