"""Events, and the interface of the exporters that take them."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import span_hex, trace_hex

SCHEMA_VERSION = 1

LOOP_DETECTED = "spinwatch.loop.detected"
LOOP_RESOLVED = "spinwatch.loop.resolved"
REFLECTION_ENTRY = "spinwatch.reflection.entry"
REFLECTION_WITHDRAWN = "spinwatch.reflection.withdrawn"
HANDOFF = "spinwatch.handoff"
STOP_REQUESTED = "spinwatch.stop.requested"
KEPT_EVENTS = frozenset({REFLECTION_ENTRY, REFLECTION_WITHDRAWN, HANDOFF, STOP_REQUESTED})
"""Those that are stored, and that no queue drops."""

LAST_SECOND = 253_402_300_799  # of the year 9999, the last that `datetime` can show


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened to a run. The same spans always give the same `id`."""

    name: str
    id: str
    time: float
    trace_id: str
    span_id: str
    service: str
    task_type: str
    data: Mapping[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON."""
        return {
            "event": self.name,
            "schema_version": SCHEMA_VERSION,
            "id": self.id,
            "time": iso_time(self.time),
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "service": self.service,
            "task_type": self.task_type,
            **copy.deepcopy(dict(self.data)),
        }


class Exporter(Protocol):
    """A destination for events. Each exporter is called from one thread of its own, never the host's.

    An exporter may also have `start()` and `shutdown()`, called on that thread before its first event and
    after its last; `watch(snapshot)`, handed a function that returns the detector's current `Snapshot`;
    and `failures`, a count of losses that it did not raise. A forked child calls `watch` and `start` again.
    One that only counts events sets `keeps_entries = False`, so that entries with no other destination are logged.
    """

    def export(self, event: Event) -> None:
        """Deliver one event. An exception counts as a failed export."""


def event_about(run: RunRecord, name: str, event_id: str, data: Mapping[str, Any]) -> Event:
    return Event(
        name=name,
        id=event_id,
        time=run.end,
        trace_id=trace_hex(run.trace_id),
        span_id=span_hex(run.latest_span_id or run.root_id),
        service=run.service,
        task_type=run.task_type,
        data=data,
    )


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(min(max(seconds, 0), LAST_SECOND), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
