"""Entries by symptom, so that many failures with one fingerprint are one piece of work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from spinwatch.gate.entry_events import fingerprint_of
from spinwatch.reflections.records import Record, Records


@dataclass
class Group:
    """The standing entries of one scope that have one fingerprint, and the records that were started from any."""

    scope: str
    fingerprint: str
    entries: list[Mapping[str, Any]] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)

    @property
    def latest(self) -> Mapping[str, Any]:
        return sorted(self.entries, key=lambda entry: entry["time"])[-1]

    @property
    def tokens(self) -> int:
        return sum(entry["tokens"] for entry in self.entries)


def groups_of(stored: Records) -> list[Group]:
    """Group the entries by scope and fingerprint, the largest group first."""
    groups: dict[tuple[str, str], Group] = {}
    for entry_id, entry in stored.entries.items():
        if entry_id not in stored.withdrawn:
            key = entry["scope"], fingerprint_of(entry)
            groups.setdefault(key, Group(*key)).entries.append(entry)
    for record in stored.records.values():
        if group := groups.get((record.entry["scope"], fingerprint_of(record.entry))):
            group.records.append(record)
    return sorted(groups.values(), key=lambda group: (-len(group.entries), -group.tokens))
