"""The containers for remembered things, so that all of them have a bound."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.structs import astuple

K = TypeVar("K")
V = TypeVar("V")

_MAX_DEPTH = 16
# Also how far back a resent span is recognised: four of the SDK's largest batches.
_IDS = 2_048
_IDS_FORGOTTEN_AT_ONCE = 128
_ID_BYTES = 8


class BoundedDict(dict[K, V]):
    """A dictionary that forgets the keys that were put longest ago. It is for values of a known size."""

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


class PackedIds:
    """The latest span ids, in the order that they came. As a set of objects they would be most of a run's memory."""

    __slots__ = ("packed",)

    def __init__(self) -> None:
        self.packed = bytearray()

    def add(self, span_id: int) -> int:
        """Returns how many ids were forgotten for it."""
        self.packed += span_id.to_bytes(_ID_BYTES)
        if len(self.packed) <= _IDS * _ID_BYTES:
            return 0
        del self.packed[: _IDS_FORGOTTEN_AT_ONCE * _ID_BYTES]
        return _IDS_FORGOTTEN_AT_ONCE

    def position(self, span_id: int) -> int:
        """-1 if it is not among them."""
        wanted = span_id.to_bytes(_ID_BYTES)
        offset = self.packed.find(wanted)
        while offset > 0 and offset % _ID_BYTES:  # a match across two ids
            offset = self.packed.find(wanted, offset + 1)
        return offset // _ID_BYTES


class BoundedLists(Generic[K, V]):
    """A short list for each key, for values of any size. Past its bounds it forgets the oldest values."""

    def __init__(self, *, max_keys: int, per_key: int, max_bytes: int) -> None:
        self._max_keys = max_keys
        self._per_key = per_key
        self._max_bytes = max_bytes
        # Each value with its size. The key that was added to longest ago is first.
        self._lists: OrderedDict[K, list[tuple[V, int]]] = OrderedDict()
        self._bytes = 0

    def __contains__(self, key: K) -> bool:
        return key in self._lists

    def __len__(self) -> int:
        return len(self._lists)

    def add(self, key: K, value: V) -> int:
        """Returns how many values were forgotten for lack of room. Those past `per_key` are not among them."""
        size = size_of([value])
        values = self._lists.setdefault(key, [])
        values.append((value, size))
        self._lists.move_to_end(key)
        self._bytes += size
        if len(values) > self._per_key:
            self._forget_first(key)
        forgotten = 0
        while len(self._lists) > self._max_keys or self._bytes > self._max_bytes:
            self._forget_first(next(iter(self._lists)))
            forgotten += 1
        return forgotten

    def take(self, key: K) -> list[V]:
        """Remove a key's values, and return them in the order that they came."""
        values = self._lists.pop(key, [])
        self._bytes -= sum(size for _, size in values)
        return [value for value, _ in values]

    def clear(self) -> None:
        self._lists.clear()
        self._bytes = 0

    def _forget_first(self, key: K) -> None:
        values = self._lists[key]
        self._bytes -= values.pop(0)[1]
        if not values:
            del self._lists[key]


def size_of(values: Iterable[Any], depth: int = _MAX_DEPTH) -> int:
    """The bytes that the texts among some values take."""
    size = 0
    for value in values:
        kind = type(value)
        if kind is str or kind is bytes:
            size += value.__sizeof__()
        elif kind is int or not depth:
            continue
        elif isinstance(value, tuple | list):
            size += value.__sizeof__() + size_of(value, depth - 1)
        elif isinstance(value, Mapping):
            size += value.__sizeof__() + size_of((*value, *value.values()), depth - 1)
        elif isinstance(value, Struct):
            size += value.__sizeof__() + size_of(astuple(value), depth - 1)
        elif kind is Raw:
            size += len(value)
        else:
            size += value.__sizeof__()
    return size
