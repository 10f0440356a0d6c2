"""Exchange baselines with a store, on a thread of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from spinwatch.engine.baselines import Baselines, Buckets, Key
from spinwatch.error_log import ErrorLog
from spinwatch.errors import UserError
from spinwatch.runtime.export_queue import suppress_instrumentation
from spinwatch.settings import Settings
from spinwatch.storage import open_store

if TYPE_CHECKING:
    from spinwatch.storage.store import Store

Exchange = Callable[[Mapping[Key, Buckets]], Mapping[Key, Buckets]]
"""Adds what was learned to the shared baselines, all of it or nothing, and returns them all."""


def exchange_for(settings: Settings) -> Exchange | None:
    size = settings.limits.max_baselines
    if settings.baselines.redis_url:
        try:
            from spinwatch.storage.redis_store import RedisStore  # noqa: PLC0415 - optional
        except ImportError:
            raise UserError("baselines.redis_url needs the `server` extra") from None
        return RedisStore(settings.baselines.redis_url, size).exchange
    store = open_store(settings)
    return None if store is None else partial(_exchange_with, store, size)


def _exchange_with(store: Store, size: int, learned: Mapping[Key, Buckets]) -> Mapping[Key, Buckets]:
    with store.write() if learned else store.read() as tx:
        return tx.baselines.add(learned, keep=size)


class BaselineSync:
    """Gives a store what was learned here, and takes over what the store has, once every `period` seconds."""

    def __init__(
        self, exchange: Exchange, baselines: Baselines, lock: threading.RLock, errors: ErrorLog, period: float
    ) -> None:
        self.loaded = threading.Event()
        self._share = exchange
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
            shared = self._share(learned)
        except Exception as error:  # noqa: BLE001 - detection goes on with the last known medians
            self._errors.caught("state", error)
            with self._lock:
                self._baselines.give_back(learned)
        else:
            with self._lock:
                self._baselines.adopt(shared)
