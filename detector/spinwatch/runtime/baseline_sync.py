"""Exchange baselines with a store, on a thread of its own."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from spinwatch.engine.baselines import Baselines
from spinwatch.error_log import ErrorLog
from spinwatch.errors import UserError
from spinwatch.runtime.export_queue import suppress_instrumentation
from spinwatch.settings import Settings
from spinwatch.storage.stores import FileStore, Store


def store_for(settings: Settings) -> Store | None:
    size = settings.limits.max_baselines
    if settings.baselines.redis_url:
        try:
            from spinwatch.storage.redis_store import RedisStore  # noqa: PLC0415 - optional
        except ImportError:
            raise UserError("baselines.redis_url needs the `server` extra") from None
        return RedisStore(settings.baselines.redis_url, size)
    return FileStore(Path(settings.state_dir).expanduser(), size) if settings.state_dir else None


class BaselineSync:
    """Gives a store what was learned here, and takes over what the store has, once every `period` seconds."""

    def __init__(
        self, store: Store, baselines: Baselines, lock: threading.RLock, errors: ErrorLog, period: float
    ) -> None:
        self.loaded = threading.Event()
        self._store = store
        self._baselines = baselines
        self._lock = lock
        self._errors = errors
        self._period = period
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="spinwatch-baselines", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        suppress_instrumentation()
        self._exchange()
        self.loaded.set()
        while not self._closing.wait(min(self._period, threading.TIMEOUT_MAX)):
            self._exchange()
        self._exchange()

    def _exchange(self) -> None:
        with self._lock:
            learned = self._baselines.take_unshared()
        try:
            shared = self._store.exchange(learned)
        except Exception as error:  # noqa: BLE001 - detection goes on with the last known medians
            self._errors.caught("state", error)
            with self._lock:
                self._baselines.give_back(learned)
        else:
            with self._lock:
                self._baselines.adopt(shared)
