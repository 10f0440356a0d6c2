"""What a run keeps of its ended spans: enough to know a resent one, and to place a verdict that names one."""

from __future__ import annotations

from array import array
from itertools import dropwhile

from msgspec import Struct

from spinwatch.bounded import BoundedDict, PackedIds
from spinwatch.model.gate import NEVER, SavedSpans

_DRAFTS = 64


class IndexedSpan(Struct, frozen=True, gc=False):
    """When a span started and ended."""

    start: float
    end: float
    # For a model's reply that asked for no tool: a digest of it.
    draft: int | None = None


class SpanIndex:
    """A run's latest spans by id, with their times."""

    __slots__ = ("_drafts", "_ids", "_times", "has_forgotten", "root_id")

    def __init__(self) -> None:
        # The run's root, or 0 while it is unknown.
        self.root_id = 0
        self.has_forgotten = False
        self._ids = PackedIds()
        self._times = array("d")
        self._drafts: BoundedDict[int, int] = BoundedDict(_DRAFTS)

    def __contains__(self, span_id: int) -> bool:
        return self._ids.position(span_id) >= 0

    def is_whole_run(self, span_id: int) -> bool:
        """Whether an evaluation that names this span judges the run as a whole."""
        return span_id in (0, self.root_id)

    def add(self, span_id: int, start: float, end: float) -> None:
        self._times.fromlist([start, end])
        if forgotten := self._ids.add(span_id):
            del self._times[: 2 * forgotten]
            self.has_forgotten = True

    def add_draft(self, span_id: int, draft: int) -> None:
        self._drafts.put(span_id, draft)

    def get(self, span_id: int) -> IndexedSpan | None:
        position = self._ids.position(span_id)
        if position < 0:
            return None
        return IndexedSpan(self._times[2 * position], self._times[2 * position + 1], self._drafts.get(span_id))

    def saved(self, current_from: float) -> SavedSpans:
        """The times of the first spans, which ended before `current_from`, are left out."""
        current = list(dropwhile(current_from.__gt__, self._times[1::2]))
        times = self._times[len(self._times) - 2 * len(current) :]
        return SavedSpans(self.root_id, self.has_forgotten, bytes(self._ids.packed), tuple(times))

    def restore(self, saved: SavedSpans) -> None:
        """Add the saved spans that are not here yet."""
        self.root_id = saved.root_id or self.root_id
        self.has_forgotten = self.has_forgotten or saved.has_forgotten
        ids = saved.ids()
        times = (NEVER,) * (2 * len(ids) - len(saved.times)) + saved.times
        for span_id, start, end in zip(ids, times[::2], times[1::2], strict=True):
            if span_id not in self:
                self.add(span_id, start, end)
