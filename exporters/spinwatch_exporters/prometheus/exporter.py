"""The exporter: a collector that reads the detector's state at each scrape."""

from __future__ import annotations

import logging
import os
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from spinwatch import Event, Settings
from spinwatch.bounded import BoundedDict
from spinwatch.engine.publishing import Snapshot, TaskKey
from spinwatch.error_log import ErrorLog
from spinwatch.model.events import LOOP_DETECTED, LOOP_RESOLVED
from spinwatch.report.prices import cost_of, dollars
from spinwatch.runtime.detector import Detector
from spinwatch.web.actions import RunActions
from spinwatch.web.app import LiveView
from spinwatch_exporters.prometheus.families import families
from spinwatch_exporters.prometheus.fingerprints import Fingerprints
from spinwatch_exporters.prometheus.runaways import runaway_families
from spinwatch_exporters.prometheus.server import MetricsServer
from spinwatch_exporters.prometheus.spending import Spending

_ENDED_RUNAWAYS = 1_024
_log = logging.getLogger("spinwatch")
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
        self._actions: RunActions | None = None
        self._fingerprints = Fingerprints()
        self._spending = Spending()
        self._started = time.time()
        self._pid = os.getpid()
        # Runaways that ended, by trace: when, their task type and their waste.
        self._ended: BoundedDict[str, tuple[float, TaskKey, int]] = BoundedDict(_ENDED_RUNAWAYS)
        if (known := _registered.get(self.registry)) and (earlier := known()):
            self.registry.unregister(earlier)
        self.registry.register(self)
        _registered[self.registry] = weakref.ref(self)
        # Until a detector is attached, the port serves only what the user's own registry holds.
        self._server = None if address is None else MetricsServer.listen(address, make_wsgi_app(self.registry))

    @property
    def port(self) -> int | None:
        """The port that is being served, if any."""
        return self._server.server_address[1] if self._server else None

    def render(self, accept: str = "") -> tuple[bytes, str]:
        """A scrape's body and content type, for a request's Accept header."""
        encode, content_type = choose_encoder(accept)
        return encode(self.registry), content_type

    def attach(self, detector: Detector) -> None:
        if self._server is not None:
            self._server.set_app(LiveView(detector, self.render))
        self._actions = RunActions(detector)

    def watch(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        if self._pid != os.getpid():
            self._started = time.time()
            self._ended.clear()
            self._fingerprints = Fingerprints()
            self._spending = Spending()
            if self._server is not None:
                self._server.socket.close()

    def start(self) -> None:
        if self._server is not None and self._pid != os.getpid():
            self._server = None
            _log.warning(
                "spinwatch: this forked process is missing from its parent's /metrics; "
                "a pre-fork server should send its spans to `spinwatch serve`"
            )
        if self._actions is not None:
            self._actions.restore()

    def export(self, event: Event) -> None:
        data = event.data
        if event.name == LOOP_DETECTED:
            self._fingerprints.add(event)
        elif event.name == LOOP_RESOLVED and data["severity"] == "critical" and data["reason"] != "progress":
            task = TaskKey(event.service, event.task_type)
            self._ended.put(event.trace_id, (time.monotonic(), task, data["wasted_tokens"]))

    def shutdown(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None

    def describe(self) -> list[Metric]:
        """Keeps the registry from collecting before there is a detector."""
        return []

    def collect(self) -> Iterator[Metric]:
        """Never raises, since in the user's registry that would fail the host's own scrape."""
        try:
            if self._snapshot is not None:
                yield from self._families(self._snapshot())
        except Exception as error:  # noqa: BLE001 - this is the host's scrape
            self._errors.caught("metrics", error)

    def _families(self, snapshot: Snapshot) -> Iterator[Metric]:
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
    address = None if given.address == "off" else given.address
    return PrometheusExporter(address=address, linger_seconds=given.linger_seconds)
