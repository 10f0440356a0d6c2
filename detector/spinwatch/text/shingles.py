"""How much of a text has been seen before, told by its shingles: its runs of three words.

In Chinese and Japanese each character counts as a word. All the work is a few NumPy calls, since a loop over the
words would cost more than the rest of a step.
"""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from spinwatch.text.basics import encode, ends

Shingles = np.ndarray[Any, np.dtype[np.uint64]]
"""A 32-bit hash of each shingle, in the order of the text."""

MAX_CHARS = 12_000
"""Of a longer text only the two ends are read."""
_MAX_BYTES = 4 * MAX_CHARS + 16

# Letters in lower case, and 0 for whatever parts words.
_PUNCTUATION = (string.punctuation + string.whitespace).encode()
_FOLDED = bytes.maketrans(
    string.ascii_uppercase.encode() + _PUNCTUATION, string.ascii_lowercase.encode() + bytes(len(_PUNCTUATION))
)
# In UTF-8, these bytes begin the characters of kana and the CJK ideographs.
_UNSPACED_LEADS = range(0xE3, 0xEA)

# A word's hash is the sum of its bytes times the powers of one odd number, from its own start on.
_BASE = 0x9E3779B97F4A7C15
_POWERS = np.full(_MAX_BYTES, _BASE, np.uint64).cumprod()
_INVERSE_POWERS = np.full(_MAX_BYTES, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_BY_POSITION = np.array([0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)
_HALF = np.uint64(32)

# A blocked Bloom filter: the low bits of a hash choose a cell, and the high ones choose three of its 32 bits.
_PATTERN_SHIFT = 20
_PATTERN_BITS = np.random.RandomState(0).randint(32, size=(3, 2**12)).astype(np.uint32)
_PATTERNS = np.bitwise_or.reduce(np.uint32(1) << _PATTERN_BITS)
# At this load, about two in a hundred new shingles are taken for seen.
_SHINGLES_PER_CELL = 3


def shingles(text: str) -> Shingles:
    text = ends(text, MAX_CHARS)
    if "\\" in text:  # JSON's escapes
        text = text.replace("\\n", " ")
        if "\\u" in text:
            text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    encoded = encode(f" {text} a")
    data = np.frombuffer(encoded.translate(_FOLDED), np.uint8)
    in_word = data.astype(bool)
    begins = in_word[1:] > in_word[:-1]
    if not text.isascii() and any(map(encoded.__contains__, _UNSPACED_LEADS)):
        begins |= data[1:] - _UNSPACED_LEADS[0] < len(_UNSPACED_LEADS)
    # The byte before each word. The word that was put at the end marks where the last real one stops.
    edges = begins.nonzero()[0]
    if len(edges) < 2:
        return np.empty(0, np.uint64)
    sums = np.add.accumulate(_POWERS[: len(data)] * data).take(edges)
    words = (sums[1:] - sums[:-1]) * _INVERSE_POWERS.take(edges[:-1])
    hashes: Shingles = np.correlate(words, _BY_POSITION) >> _HALF
    return hashes


def repeated_share(hashes: Shingles) -> float:
    """How much of a text only repeats its own earlier parts."""
    return 1 - len(set(hashes.tolist())) / max(len(hashes), 1)


class SeenShingles:
    """The shingles of the latest texts, in a fixed number of bytes. The older half is forgotten when it is full."""

    __slots__ = ("_added", "_cells", "_newer", "_older")

    def __init__(self, size_bytes: int) -> None:
        """`size_bytes` is a power of two. Each byte remembers about half a shingle."""
        self._cells = size_bytes // 8
        self._newer: Any = None
        self._older: Any = None
        self._added = 0

    def share(self, hashes: Shingles, *, add: bool = True) -> float:
        """The share of these shingles that was seen before. Unless `add` is false, they are seen from now on."""
        if not len(hashes):
            return 0.0
        if self._newer is None:
            self._newer = np.zeros(self._cells, np.uint32)
        numbers = hashes.view(np.int64)
        cells = numbers & (self._cells - 1)
        patterns = _PATTERNS.take(numbers >> _PATTERN_SHIFT)
        seen = self._newer.take(cells) & patterns == patterns
        fresh = len(hashes) - int(np.count_nonzero(seen))
        if self._older is not None and fresh:
            seen |= self._older.take(cells) & patterns == patterns
        if add and fresh:
            self._add(cells, patterns, fresh)
        return int(np.count_nonzero(seen)) / len(hashes)

    def _add(self, cells: Any, patterns: Any, fresh: int) -> None:
        room = self._cells * _SHINGLES_PER_CELL
        if self._added + fresh > room:
            self._older = self._newer
            self._newer = np.zeros(self._cells, np.uint32)
            self._added = 0
        np.bitwise_or.at(self._newer, cells[:room], patterns[:room])
        self._added += fresh
