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
NEVER = -1e18
"""Before every time. Unlike an infinity, JSON can hold it."""


class IndexedSpan(Struct, frozen=True, gc=False):
    """When a span started and ended."""

    start: float
    end: float
    # For a model's reply that asked for no tool: a digest of it.
    draft: int | None = None


class SavedSpans(Struct, frozen=True, array_like=True):
    """A span index as it is stored. Work has followed most spans, so their times no longer matter."""

    root_id: int
    has_forgotten: bool
    ids: bytes
    # The start and end of each of the last spans in `ids`.
    times: tuple[float, ...]

    def __contains__(self, span_id: int) -> bool:
        return _position(self.ids, span_id) >= 0

    def last(self, count: int) -> list[int]:
        """The ids of the last spans that no work has followed."""
        kept = min(count, len(self.times) // 2)
        return [int.from_bytes(each) for each in _split(self.ids[len(self.ids) - kept * _ID_BYTES :])]

    def overlaps(self, other: SavedSpans) -> bool:
        return not set(_split(self.ids)).isdisjoint(_split(other.ids))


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
        return _position(self._ids, span_id) >= 0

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
        position = _position(self._ids, span_id)
        if position < 0:
            return None
        return IndexedSpan(self._times[2 * position], self._times[2 * position + 1], self._drafts.get(span_id))

    def saved(self, current_from: float) -> SavedSpans:
        """The times of spans that ended before `current_from` are left out."""
        earlier = bytearray()
        later = bytearray()
        times: list[float] = []
        for span_id, start, end in zip(_split(bytes(self._ids)), self._times[::2], self._times[1::2], strict=True):
            if end < current_from:
                earlier += span_id
            else:
                later += span_id
                times += start, end
        return SavedSpans(self.root_id, self.has_forgotten, bytes(earlier + later), tuple(times))

    def restore(self, saved: SavedSpans) -> None:
        """Add the saved spans that are not here yet."""
        self.root_id = saved.root_id or self.root_id
        self.has_forgotten = self.has_forgotten or saved.has_forgotten
        known = set(_split(bytes(self._ids)))
        ids = _split(saved.ids)
        times = (NEVER,) * (2 * len(ids) - len(saved.times)) + saved.times
        for span_id, start, end in zip(ids, times[::2], times[1::2], strict=True):
            if span_id not in known:
                self.add(int.from_bytes(span_id), start, end)


def _split(ids: bytes) -> list[bytes]:
    return [ids[offset : offset + _ID_BYTES] for offset in range(0, len(ids), _ID_BYTES)]


def _position(ids: bytes | bytearray, span_id: int) -> int:
    wanted = span_id.to_bytes(_ID_BYTES)
    offset = ids.find(wanted)
    while offset > 0 and offset % _ID_BYTES:  # a match across two ids
        offset = ids.find(wanted, offset + 1)
    return offset // _ID_BYTES
