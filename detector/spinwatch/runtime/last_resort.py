"""Log the entries and withdrawals that would otherwise go nowhere."""

from __future__ import annotations

from spinwatch.error_log import log
from spinwatch.model.events import REFLECTION_ENTRY, REFLECTION_WITHDRAWN, Event
from spinwatch.text.basics import printable


class LogExporter:
    """The destination of a detector that has no other for its entries."""

    def export(self, event: Event) -> None:
        log_unkept(event, "nothing keeps entries; set state_dir")


def log_unkept(event: Event, cause: str) -> None:
    """Only fields that never hold content are logged, even if events may have it."""
    if event.name == REFLECTION_ENTRY:
        what = f"reflection entry {event.id}: {event.data.get('symptom')}"
    elif event.name == REFLECTION_WITHDRAWN:
        what = f"reflection entry {event.data.get('entry_id')} is withdrawn: {event.data.get('reason')}"
    else:
        return
    where = f"{event.service}/{event.task_type}, trace {event.trace_id}"
    log.warning("spinwatch: %s (%s). It is logged because %s", printable(what), printable(where), cause)
