"""Entries, withdrawals, handoffs and runs, kept in the store: the state folder's journal, or PostgreSQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spinwatch import Event, Settings, SettingsError
from spinwatch.model.events import KEPT_EVENTS
from spinwatch.storage import open_store

if TYPE_CHECKING:
    from spinwatch.storage.store import Store


class JournalExporter:
    """Gives a detector its store, which the detector then writes in batches.

    With `owed`, each event also waits in the store until a webhook exporter has delivered it.
    """

    def __init__(self, store: Store, *, owed: bool = False) -> None:
        self.store = store
        self.owed = owed

    def export(self, event: Event) -> None:
        if event.name in KEPT_EVENTS:
            with self.store.write() as tx:
                tx.events.add([event.to_dict()], owed=self.owed)


def from_settings(settings: Settings) -> JournalExporter:
    store = open_store(settings)
    if store is None:
        raise SettingsError("the journal exporter needs the state_dir or the store setting")
    return JournalExporter(store, owed=settings.webhook.url is not None)
