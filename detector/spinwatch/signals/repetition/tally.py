"""Count how often each of the latest digests has come."""

from __future__ import annotations

from struct import Struct

_KEY_BYTES = 6
_LARGEST = 0xFFFF
_COUNT_AND_MARK = Struct("HH")
_ENTRY_BYTES = _KEY_BYTES + _COUNT_AND_MARK.size
_KEPT_BYTES = 384 * _ENTRY_BYTES


class Tally:
    """Digests with a count and a mark each. They are packed, since a dictionary would be most of a run's memory."""

    __slots__ = ("_entries",)

    def __init__(self) -> None:
        self._entries = bytearray()

    def __contains__(self, key: int) -> bool:
        return (key & 0xFFFF_FFFF_FFFF).to_bytes(_KEY_BYTES) in self._entries

    def add(self, key: int, mark: int = 0, first_mark: int | None = None) -> tuple[int, bool]:
        """Count `key`, and mark it. Returns its count, and whether the mark differs from the one that it had."""
        entries = self._entries
        packed = (key & 0xFFFF_FFFF_FFFF).to_bytes(_KEY_BYTES)
        count = 0
        old_mark = None
        if (offset := entries.rfind(packed)) % _ENTRY_BYTES == 0:
            count, old_mark = _COUNT_AND_MARK.unpack_from(entries, offset + _KEY_BYTES)
            del entries[offset : offset + _ENTRY_BYTES]
        elif len(entries) >= _KEPT_BYTES:
            del entries[:_ENTRY_BYTES]
        if first_mark is not None and not count:
            mark = first_mark
        entries += packed + _COUNT_AND_MARK.pack(min(count + 1, _LARGEST), mark & _LARGEST)
        return count + 1, old_mark != mark & _LARGEST

    def mark_latest(self, mark: int) -> None:
        """Change the mark of the key that was added last."""
        memoryview(self._entries).cast("H")[-1] = mark & _LARGEST
