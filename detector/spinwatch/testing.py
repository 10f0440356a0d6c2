"""Help for users' own tests."""

from __future__ import annotations

from spinwatch.model.events import Event

__all__ = ["InMemoryExporter"]


class InMemoryExporter:
    """Keeps every event in `events`. Call the processor's `force_flush()` before reading them."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def export(self, event: Event) -> None:
        self.events.append(event)
