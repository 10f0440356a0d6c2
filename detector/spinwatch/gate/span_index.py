"""What a run keeps of its ended spans: enough to know a resent one, and to place a verdict that names one."""

from __future__ import annotations

from array import array

from msgspec import Struct

from spinwatch.bounded import BoundedDict

# Also how far back a resent span is recognised: four of the SDK's largest batches.
_SPANS = 2_048
_FORGOTTEN_AT_ONCE = 128
_DRAFTS = 64
_ID_BYTES = 8


class IndexedSpan(Struct, frozen=True, gc=False):
    """When a span started and ended."""

    start: float
    end: float
    # For a model's reply that asked for no tool: a digest of it.
    draft: int | None = None


class SpanIndex:
    """A run's latest spans by id. They are packed, since a table of objects would be most of a long run's memory."""

    __slots__ = ("_drafts", "_ids", "_times", "has_forgotten", "root_id")

    def __init__(self) -> None:
        # The run's root, or 0 while it is unknown.
        self.root_id = 0
        self.has_forgotten = False
        self._ids = bytearray()
        self._times = array("d")
        self._drafts: BoundedDict[int, int] = BoundedDict(_DRAFTS)

    def __contains__(self, span_id: int) -> bool:
        return self._position(span_id) >= 0

    def is_whole_run(self, span_id: int) -> bool:
        """Whether an evaluation that names this span judges the run as a whole."""
        return span_id in (0, self.root_id)

    def add(self, span_id: int, start: float, end: float) -> None:
        self._ids += span_id.to_bytes(_ID_BYTES)
        self._times.fromlist([start, end])
        if len(self._times) > 2 * _SPANS:
            del self._ids[: _ID_BYTES * _FORGOTTEN_AT_ONCE]
            del self._times[: 2 * _FORGOTTEN_AT_ONCE]
            self.has_forgotten = True

    def add_draft(self, span_id: int, draft: int) -> None:
        self._drafts.put(span_id, draft)

    def get(self, span_id: int) -> IndexedSpan | None:
        position = self._position(span_id)
        if position < 0:
            return None
        return IndexedSpan(self._times[2 * position], self._times[2 * position + 1], self._drafts.get(span_id))

    def _position(self, span_id: int) -> int:
        wanted = span_id.to_bytes(_ID_BYTES)
        offset = self._ids.find(wanted)
        while offset > 0 and offset % _ID_BYTES:  # a match across two ids
            offset = self._ids.find(wanted, offset + 1)
        return offset // _ID_BYTES
