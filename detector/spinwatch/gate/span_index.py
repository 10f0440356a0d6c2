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


class SpanNote(Struct, frozen=True, gc=False):
    start: float
    end: float
    # For a model's reply that asked for no tool: a digest of it.
    draft: int | None = None


class SpanNotes:
    """Packed, since a table of objects would be most of a long run's memory."""

    __slots__ = ("_drafts", "_ids", "_times", "forgetful")

    def __init__(self) -> None:
        self._ids = bytearray()
        self._times = array("d")
        self._drafts: BoundedDict[int, int] = BoundedDict(_DRAFTS)
        self.forgetful = False

    def __contains__(self, span_id: int) -> bool:
        return self._index(span_id) >= 0

    def add(self, span_id: int, start: float, end: float) -> None:
        self._ids += span_id.to_bytes(_ID_BYTES)
        self._times.fromlist([start, end])
        if len(self._times) > 2 * _SPANS:
            del self._ids[: _ID_BYTES * _FORGOTTEN_AT_ONCE], self._times[: 2 * _FORGOTTEN_AT_ONCE]
            self.forgetful = True

    def add_draft(self, span_id: int, draft: int) -> None:
        self._drafts.put(span_id, draft)

    def get(self, span_id: int) -> SpanNote | None:
        if (index := self._index(span_id)) < 0:
            return None
        return SpanNote(self._times[2 * index], self._times[2 * index + 1], self._drafts.get(span_id))

    def _index(self, span_id: int) -> int:
        wanted = span_id.to_bytes(_ID_BYTES)
        at = self._ids.find(wanted)
        while at > 0 and at % _ID_BYTES:
            at = self._ids.find(wanted, at + 1)
        return at // _ID_BYTES
