"""The exporter: a collector that reads the detector's state at each scrape."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from spinwatch import Event, Settings
from spinwatch.bounded import BoundedDict
from spinwatch.engine.publishing import Snapshot, TaskKey
from spinwatch.error_log import ErrorLog, log
from spinwatch.model.events import LOOP_DETECTED, LOOP_RESOLVED
from spinwatch.report.prices import cost_of, dollars
from spinwatch.runtime.detector import Detector
from spinwatch.settings import split_address
from spinwatch.web.app import LiveView
from spinwatch_exporters.prometheus.families import families
from spinwatch_exporters.prometheus.fingerprints import Fingerprints
from spinwatch_exporters.prometheus.group import WorkerGroup
from spinwatch_exporters.prometheus.runaways import runaway_families
from spinwatch_exporters.prometheus.server import Port
from spinwatch_exporters.prometheus.spending import Spending
from spinwatch_exporters.prometheus.workers import SharedPort

_ENDED_RUNAWAYS = 1_024
# A registry shows one detector, so that installing again does not double every series.
_registered: weakref.WeakKeyDictionary[CollectorRegistry, weakref.ref[Collector]] = weakref.WeakKeyDictionary()


class PrometheusExporter(Collector):
    """Adds Spinwatch's metrics to `registry`, by default a new one.

    Given an `address`, it serves them there, and the live view beside them.
    """

    # It only counts them.
    keeps_entries = False

    def __init__(
        self,
        registry: CollectorRegistry | None = None,
        *,
        address: str | None = None,
        linger_seconds: float = Settings().prometheus.linger_seconds,
    ) -> None:
        self.registry = CollectorRegistry() if registry is None else registry
        self._linger = linger_seconds
        self._errors = ErrorLog()
        self._snapshot: Callable[[], Snapshot] | None = None
        self._fingerprints = Fingerprints()
        self._spending = Spending()
        self._started = time.time()
        self._pid = os.getpid()
        self._is_forked = False
        # Runaways that ended, by trace: when, their task type and their waste.
        self._ended: BoundedDict[str, tuple[float, TaskKey, int]] = BoundedDict(_ENDED_RUNAWAYS)
        if (known := _registered.get(self.registry)) and (earlier := known()):
            self.registry.unregister(earlier)
        self.registry.register(self)
        _registered[self.registry] = weakref.ref(self)
        self._port: Port | None = None
        self._shared: SharedPort | None = None
        # Where the workers that share the port keep their runs, if they have no other store.
        self.scratch: Path | None = None
        if address is not None:
            self._new_port(address).open()

    @property
    def port(self) -> int | None:
        """The port that is being served, if any."""
        return self._port.number if self._port else None

    @property
    def serves_view(self) -> bool:
        return self._port is not None

    def render(self, accept: str = "") -> tuple[bytes, str]:
        """A scrape's body and content type, for a request's Accept header."""
        encode, content_type = choose_encoder(accept)
        return encode(self.registry), content_type

    def attach(self, detector: Detector) -> None:
        if self._port is not None:
            self._port.app = LiveView(detector, self.render)

    def watch(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        if self._pid != os.getpid():
            self._restart_in_child()

    def start(self) -> None:
        if self._shared is not None:
            self._shared.start()
        elif self._port is not None and self._is_forked:
            log.warning(
                "spinwatch: this forked process is missing from its parent's /metrics; "
                "let install() open the port, or send the spans to `spinwatch serve`"
            )

    def export(self, event: Event) -> None:
        data = event.data
        if event.name == LOOP_DETECTED:
            self._fingerprints.add(event)
        elif event.name == LOOP_RESOLVED and data["severity"] == "critical" and data["reason"] != "progress":
            task = TaskKey(event.service, event.task_type)
            self._ended.put(event.trace_id, (time.monotonic(), task, data["wasted_tokens"]))

    def shutdown(self) -> None:
        if self._shared is not None:
            self._shared.close()
        elif self._port is not None:
            self._port.close()

    def describe(self) -> list[Metric]:
        """Keeps the registry from collecting before there is a detector."""
        return []

    def collect(self) -> Iterator[Metric]:
        """Never raises, since in the user's registry that would fail the host's own scrape."""
        try:
            yield from self._own_metrics() if self._shared is None else self._shared.merged()
        except Exception as error:  # noqa: BLE001 - this is the host's scrape
            self._errors.caught("metrics", error)

    def _new_port(self, address: str) -> Port:
        """Until a detector is attached, the port serves only what the user's own registry holds."""
        self._port = Port(address, make_wsgi_app(self.registry))
        return self._port

    def _share_port(self, settings: Settings) -> None:
        """Serve with the program's other workers, or failing that alone."""
        given = settings.prometheus
        port = self._new_port(given.address)
        try:
            self._shared = SharedPort(
                WorkerGroup(settings), port, self._own_metrics, self._errors, given.slow_step_seconds
            )
        except OSError as error:
            log.warning(
                "spinwatch: %s will show this process alone, and no other worker (%s); set TMPDIR to a writable folder",
                given.address,
                error,
            )
            port.open()
        else:
            self.scratch = self._shared.group.folder

    def _restart_in_child(self) -> None:
        self._pid = os.getpid()
        self._is_forked = True
        self._started = time.time()
        self._errors.counts.clear()
        self._ended.clear()
        self._fingerprints = Fingerprints()
        self._spending = Spending()
        if self._port is not None:
            self._port.drop()
        if self._shared is not None:
            self._shared.restart_in_child()

    def _own_metrics(self) -> Iterator[Metric]:
        if self._snapshot is None:
            return
        snapshot = self._snapshot()
        snapshot = replace(
            snapshot,
            faults={**snapshot.faults, **self._errors.counts},
            evictions={**snapshot.evictions, "fingerprint": self._fingerprints.lost},
        )
        since = time.monotonic() - self._linger
        ended = [(task, waste) for when, task, waste in list(self._ended.values()) if when > since]
        own = snapshot.settings.prices
        # If the price package is broken, the other metrics still hold.
        priced = partial(self._errors.attempt, "prices")
        yield from families(snapshot, ended, self._started)
        yield from self._spending.families(snapshot.tasks, lambda model, usage: priced(dollars, model, usage, own))
        yield from runaway_families(snapshot, lambda run: priced(cost_of, run.totals.by_model, own))
        yield self._fingerprints.family(snapshot)


def from_settings(settings: Settings) -> PrometheusExporter:
    given = settings.prometheus
    if given.address == "off":
        return PrometheusExporter(linger_seconds=given.linger_seconds)
    # With port 0 each process gets a port of its own, and Windows has no flock.
    if split_address(given.address)[1] == 0 or sys.platform == "win32":
        return PrometheusExporter(address=given.address, linger_seconds=given.linger_seconds)
    exporter = PrometheusExporter(linger_seconds=given.linger_seconds)
    exporter._share_port(settings)  # noqa: SLF001 - for install(), and no promise to users
    return exporter
