"""The one container for remembered things, so that all of them have a bound."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V]):
    """A dictionary that forgets the keys that were put longest ago."""

    __slots__ = ("_size",)

    def __init__(self, size: int) -> None:
        self._size = size

    def put(self, key: K, value: V) -> int:
        """Store `value` as the newest item, and return how many items were forgotten for it."""
        self.pop(key, None)
        self[key] = value
        if len(self) <= self._size:
            return 0
        # Finding a dictionary's first key walks over earlier deletions, so forget several at once.
        oldest = [old for old, _ in zip(self, range(1 + self._size // 16), strict=False)]
        for old in oldest:
            del self[old]
        return len(oldest)
