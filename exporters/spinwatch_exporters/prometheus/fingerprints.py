"""The series behind ticket alerts: when a finding last had each fingerprint.

Prometheus decides whether one is new, since only it remembers across restarts and instances.
"""

from __future__ import annotations

import time

from msgspec import Struct
from prometheus_client import Metric

from spinwatch import Event
from spinwatch.engine.publishing import Snapshot
from spinwatch_exporters.prometheus.samples import metric

METRIC = "spinwatch_fingerprint_timestamp_seconds"
_SERIES = 256
# As long as a ticket stays open.
SHOWN_SECONDS = 3_600


class _LatestFinding(Struct, frozen=True, kw_only=True):
    """The latest finding with one fingerprint and severity."""

    service: str
    task_type: str
    signal: str
    subject: str
    time: float


class Fingerprints:
    """The fingerprints of the last hour's findings. One thread adds to it, and any thread may read it."""

    def __init__(self) -> None:
        # Those that had to make room before a scrape had read them. Prometheus remembers the others.
        self.lost = 0
        # The oldest first.
        self._latest: dict[tuple[str, str], _LatestFinding] = {}
        self._scraped_at = 0.0

    def add(self, detected: Event) -> None:
        data = detected.data
        finding = _LatestFinding(
            service=detected.service,
            task_type=detected.task_type,
            signal=data["signal"],
            subject=data["evidence"]["subject"],
            time=time.time(),
        )
        key = (data["fingerprint"], data["severity"])
        self._latest.pop(key, None)
        self._latest[key] = finding
        if len(self._latest) > _SERIES:
            oldest = self._latest.pop(next(iter(self._latest)))
            if oldest.time > self._scraped_at:
                self.lost += 1

    def family(self, snapshot: Snapshot) -> Metric:
        self._scraped_at = time.time()
        since = self._scraped_at - SHOWN_SECONDS
        rows = []
        for (fingerprint, severity), seen in dict(self._latest).items():
            labels = {
                "service": seen.service,
                "task_type": snapshot.key(seen.service, seen.task_type).task_type,
                "signal": seen.signal,
                "subject": seen.subject,
                "fingerprint": fingerprint,
                "severity": severity,
            }
            if seen.time > since:
                rows.append((labels, seen.time))
        return metric("fingerprint_timestamp_seconds", "When a finding last had this fingerprint.", rows)
