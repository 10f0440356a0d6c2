"""One exporter's queue and thread, so that a slow or broken exporter holds up no other."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Mapping

from opentelemetry import context

from spinwatch.error_log import ErrorLog, describe
from spinwatch.model.events import KEPT_EVENTS, Event, Exporter
from spinwatch.runtime.last_resort import log_unkept

_MAX_EVENTS = 4_096
_MAX_BYTES = 16 * 2**20
_BYTES_PER_VALUE = 64


def suppress_instrumentation() -> None:
    """For the rest of this thread's life, as the SDK does around its exporters. Exporting must make no spans."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))  # noqa: SLF001 - it has no other name


class _Load:
    """How much of a queue some events take."""

    def __init__(self) -> None:
        self._events = 0
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._events >= _MAX_EVENTS or self._bytes >= _MAX_BYTES

    def change(self, events: int, size: int) -> None:
        self._events += events
        self._bytes += events * size


class ExportQueue:
    """Hands events to one exporter, in order, on a thread of its own.

    Findings that do not fit are dropped and counted. Entries, withdrawals and handoffs have room of their own and are
    never dropped: whoever feeds the detector holds back while the queue is `backlogged`.
    """

    def __init__(self, exporter: Exporter, errors: ErrorLog) -> None:
        self.name = type(exporter).__name__.removesuffix("Exporter").lower() or "exporter"
        self.exported = 0
        self.failures: Counter[str] = Counter({"error": 0, "queue_full": 0})
        self._exporter = exporter
        self._errors = errors
        # Each with the load that it is part of, and its size.
        self._events: deque[tuple[Event, _Load, int]] = deque()
        self._kept = _Load()
        self._others = _Load()
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._deliver, name=f"spinwatch-{self.name}", daemon=True)

    @property
    def backlogged(self) -> bool:
        return self._kept.is_full

    @property
    def waiting(self) -> int:
        return len(self._events)

    def start(self) -> None:
        self._thread.start()

    def put(self, event: Event) -> None:
        load = self._kept if event.name in KEPT_EVENTS else self._others
        size = _size(event.data)
        with self._changed:
            if load is self._kept or not load.is_full:
                self._events.append((event, load, size))
                load.change(1, size)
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

    def log_undelivered(self) -> None:
        """For a shutdown that cannot wait any longer."""
        with self._changed:
            events = [event for event, *_ in self._events]
        for event in events:
            log_unkept(event, f"the {self.name} exporter had not taken it at the shutdown")

    def _deliver(self) -> None:
        suppress_instrumentation()
        if hasattr(self._exporter, "start"):
            self._call("start")
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._events or self._closing)
                if not self._events:
                    break
                event, load, size = self._events[0]
            if self._call("export", event):
                self.exported += 1
            else:
                self._errors.attempt("processor", log_unkept, event, f"the {self.name} exporter failed")
            with self._changed:
                self._events.popleft()
                load.change(-1, size)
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


def _size(value: object) -> int:
    """Roughly the bytes that an event's data takes in memory."""
    if isinstance(value, str):
        return _BYTES_PER_VALUE + len(value)
    if isinstance(value, Mapping):
        return _BYTES_PER_VALUE + sum(map(_size, value.values()))
    if isinstance(value, list | tuple):
        return _BYTES_PER_VALUE + sum(map(_size, value))
    return _BYTES_PER_VALUE
