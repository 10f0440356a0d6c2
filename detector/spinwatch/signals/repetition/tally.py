"""Count how often each of the latest digests has come."""

from __future__ import annotations

from array import array

_KEPT = 256
_FORGOTTEN_AT_ONCE = 16
_KEY_BYTES = 6
_LARGEST = 0xFFFF


class Tally:
    """Digests with a count and a mark each. They are packed, since a dictionary would be most of a run's memory."""

    __slots__ = ("_keys", "_values")

    def __init__(self) -> None:
        self._keys = bytearray()
        # For each key, its count and then its mark.
        self._values = array("H")

    def __contains__(self, key: object) -> bool:
        return self._offset(_packed(key)) >= 0

    def add(self, key: object, mark: int = 0) -> tuple[int, bool]:
        """Count `key`, and mark it. Returns its count, and whether it had another mark before."""
        packed = _packed(key)
        offset = self._offset(packed)
        count = 1
        moved = False
        if offset >= 0:
            position = offset // _KEY_BYTES
            count += self._values[2 * position]
            moved = self._values[2 * position + 1] != mark % _LARGEST
            self._forget(position, 1)
        elif len(self._values) >= 2 * _KEPT:
            self._forget(0, _FORGOTTEN_AT_ONCE)
        self._keys += packed
        self._values.fromlist([min(count, _LARGEST), mark % _LARGEST])
        return count, moved

    def mark_latest(self, mark: int) -> None:
        """Change the mark of the key that was added last."""
        self._values[-1] = mark % _LARGEST

    def _offset(self, packed: bytes) -> int:
        offset = self._keys.rfind(packed)
        return -1 if offset % _KEY_BYTES else offset

    def _forget(self, position: int, count: int) -> None:
        del self._keys[position * _KEY_BYTES : (position + count) * _KEY_BYTES]
        del self._values[2 * position : 2 * (position + count)]


def _packed(key: object) -> bytes:
    return (hash(key) & 0xFFFF_FFFF_FFFF).to_bytes(_KEY_BYTES)
