"""Stage 4: publish what became of the runs, as events, counters, medians and records for the store."""

from spinwatch.engine.publishing.counters import Counters, TaskCounters, TaskKey
from spinwatch.engine.publishing.events import Events
from spinwatch.engine.publishing.publisher import Publisher, ToStore
from spinwatch.engine.publishing.snapshot import Snapshot

__all__ = ["Counters", "Events", "Publisher", "Snapshot", "TaskCounters", "TaskKey", "ToStore"]
