"""Entries, withdrawals, handoffs and the history of runs, kept in the state folder's journal."""

from __future__ import annotations

from spinwatch import Event, Settings, SettingsError
from spinwatch.storage.journal import KEPT_EVENTS, Journal


class JournalExporter:
    """Gives a detector its journal, which the detector then writes in batches.

    With `owed`, each event also waits in the journal until a webhook exporter has delivered it.
    """

    def __init__(self, journal: Journal, *, owed: bool = False) -> None:
        self.journal = journal
        self.owed = owed

    def export(self, event: Event) -> None:
        if event.name in KEPT_EVENTS:
            self.journal.add(event, owed=self.owed)


def from_settings(settings: Settings) -> JournalExporter:
    if settings.state_dir is None:
        raise SettingsError("the journal exporter needs the state_dir setting")
    journal = Journal(settings.state_dir, settings.limits.max_journal_events)
    return JournalExporter(journal, owed=settings.webhook.url is not None)
