"""The series that tickets are made from: when each way of being stuck was last seen.

Prometheus decides whether one is new, since only it remembers across restarts and instances.
"""

from __future__ import annotations

import time

from msgspec import Struct
from prometheus_client import Metric

from spinwatch import Event
from spinwatch.bounded import BoundedDict
from spinwatch.engine.snapshot import Snapshot
from spinwatch_exporters.prometheus.samples import metric

_SERIES = 256
# As long as a ticket stays open.
_SHOWN_SECONDS = 3_600


class _Sighting(Struct, frozen=True, kw_only=True):
    """The latest finding with one fingerprint and severity."""

    task_type: str
    signal: str
    subject: str
    time: float


class Fingerprints:
    """The fingerprints of the last hour's findings. One thread adds to it, and any thread may read it."""

    def __init__(self) -> None:
        self._latest: BoundedDict[tuple[str, str], _Sighting] = BoundedDict(_SERIES)

    def add(self, detected: Event) -> None:
        data = detected.data
        sighting = _Sighting(
            task_type=detected.task_type, signal=data["signal"], subject=data["evidence"]["subject"], time=time.time()
        )
        self._latest.put((data["fingerprint"], data["severity"]), sighting)

    def family(self, snapshot: Snapshot) -> Metric:
        since = time.time() - _SHOWN_SECONDS
        rows = []
        for (fingerprint, severity), seen in dict(self._latest).items():
            labels = {
                "task_type": snapshot.label(seen.task_type),
                "signal": seen.signal,
                "subject": seen.subject,
                "fingerprint": fingerprint,
                "severity": severity,
            }
            if seen.time > since:
                rows.append((labels, seen.time))
        return metric("fingerprint_timestamp_seconds", "When a finding last had this fingerprint.", rows)
