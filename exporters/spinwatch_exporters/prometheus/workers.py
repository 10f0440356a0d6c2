"""One metrics port for all the worker processes of a server."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import BinaryIO

from prometheus_client import Metric

from spinwatch.error_log import ErrorLog
from spinwatch.forks import forks
from spinwatch_exporters.prometheus.group import WorkerGroup, create, try_lock
from spinwatch_exporters.prometheus.reports import Reports
from spinwatch_exporters.prometheus.server import Port

# How old another worker's metrics may be, and how long the port may go unserved after its worker has died.
_ROUND_SECONDS = 1.0


class SharedPort:
    """This worker's part in serving its group's port: it reports its metrics, and serves when it is its turn."""

    def __init__(
        self,
        group: WorkerGroup,
        port: Port,
        own_metrics: Callable[[], Iterable[Metric]],
        errors: ErrorLog,
        stale_seconds: float,
    ) -> None:
        self.group = group
        self._port = port
        self._own_metrics = own_metrics
        self._errors = errors
        self._stale_seconds = stale_seconds
        self._begin()
        if self._take_turn():
            self._port.open()

    def start(self) -> None:
        self._thread.start()

    def restart_in_child(self) -> None:
        """The child is one more worker, and must not keep its parent's locks."""
        self._release()
        self._begin()

    def merged(self) -> list[Metric]:
        with self._lock:
            self._report()
            return self._reports.merged()

    def close(self) -> None:
        """Leave the last counts and the port to the other workers."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self._port.close()
        with self._lock:
            self._errors.attempt("metrics", self._report_to_others)
            self._release()
        self.group.leave()

    def _begin(self) -> None:
        self._reports = Reports(self.group.folder, self._stale_seconds)
        # The locked file that makes this the worker that serves.
        self._turn: BinaryIO | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="spinwatch-workers", daemon=True)

    def _release(self) -> None:
        self._reports.close()
        if self._turn is not None:
            self._turn.close()

    def _run(self) -> None:
        while not self._closing.wait(_ROUND_SECONDS):
            self._errors.attempt("metrics", self._round)

    def _round(self) -> None:
        if self._turn is not None:
            self._port.open()
        elif self._take_turn():
            # A worker that is dying may let go of its turn just before its socket.
            self._port.open(quietly=True)
        with self._lock:
            self._report_to_others()
            if self._turn is not None:
                self._reports.retire()

    def _take_turn(self) -> bool:
        with forks.postponed():
            file = create(self.group.folder / "port")
            if try_lock(file.fileno()):
                self._turn = file
            else:
                file.close()
        return self._turn is not None

    def _report_to_others(self) -> None:
        """A process that is alone does no work between scrapes."""
        if self._turn is None or self._reports.has_other_workers:
            self._report()

    def _report(self) -> None:
        self._errors.attempt("metrics", self._reports.write, self._own_metrics())
