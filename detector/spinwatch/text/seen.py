"""How much of a text has been seen before. Both memories have a fixed size, and work in any script."""

from __future__ import annotations

from zlib import crc32

from spinwatch.text.basics import encode, ends
from spinwatch.text.masking import without_digits

# Of a longer text only the two ends are read. So that it is never all seen, this share of it counts as new.
_READ_CHARS = 8_500
_UNREAD_SHARE = 0.05
# A text with longer lines than this is also cut after each record and each sentence.
_LINE_BYTES = 120
_OTHER_BREAKS = (b'",', b"}", b"]", b". ", "。".encode())
_FEW_LINES = 12
# There are so few shorter pieces that fresh texts share them by chance.
_MIN_PIECE_BYTES = 7
_SAMPLES = 10
# About two words, in ASCII and in other scripts.
_SAMPLE_CHARS = 12
_OTHER_SAMPLE_CHARS = 6


class SeenPieces:
    """A hash table of the lines, records and sentences of the latest texts. It suits many long texts."""

    __slots__ = ("_size", "_tags")

    def __init__(self, size_bytes: int) -> None:
        """`size_bytes` is a power of two. A piece takes one byte, and new pieces push old ones out."""
        self._size = size_bytes
        self._tags = bytearray()

    def add(self, text: str, *, roughly: bool = False) -> float:
        """Remember a text, and return the share of it that was seen before.

        `roughly` leaves out numbers and half of the lines, which is quicker.
        """
        tags = self._tags = self._tags or bytearray(self._size)
        even_slots = self._size - 2
        pieces = _pieces(ends(text, _READ_CHARS), roughly=roughly)
        seen = 0
        for piece in pieces:
            code = crc32(piece)
            slot = code & even_slots
            tag = code >> 24 or 1
            if tags[slot] == tag or tags[slot + 1] == tag:
                seen += len(piece)
            else:
                tags[slot + 1] = tags[slot]
                tags[slot] = tag
        share = seen / sum(map(len, pieces)) if seen else 0.0
        return share if len(text) <= _READ_CHARS else share * (1 - _UNREAD_SHARE)


class RecentText:
    """The latest few texts themselves. Adding one costs little, and a comparison is made only on demand."""

    __slots__ = ("_size", "earlier", "latest")

    def __init__(self, size_chars: int) -> None:
        self._size = size_chars
        self.earlier = ""
        self.latest = ""

    def __contains__(self, text: str) -> bool:
        """In any case of letters."""
        return text.lower() in (self.earlier + self.latest).lower()

    @property
    def is_full(self) -> bool:
        """Whether some of the text may have been let go."""
        return max(len(self.earlier), len(self.latest)) >= self._size

    def add(self, text: str) -> None:
        self.earlier = f"{self.earlier}\n{self.latest}"[-self._size :]
        self.latest = text if len(text) <= self._size else ends(text, self._size)

    def share(self, text: str) -> float:
        """The share of a text that is in those kept."""
        return _share(text, self.earlier + self.latest)

    def share_of_latest(self) -> float:
        """The share of the latest text that is in the earlier ones."""
        return _share(self.latest, self.earlier)


def _pieces(text: str, *, roughly: bool) -> list[bytes]:
    if roughly:
        return [line for line in without_digits(text).split(b"\n") if len(line) % 2]
    data = encode(text)
    if len(data) > _LINE_BYTES * data.count(b"\n"):
        for mark in _OTHER_BREAKS:
            data = data.replace(mark, b"\n")
        lines = data.split(b"\n")
    else:
        # The first and the last line may hold a heading or an envelope.
        lines = data.split(b"\n")
        lines = lines[1:-1] if len(lines) > _FEW_LINES else lines
    return [line for line in lines if len(line) >= _MIN_PIECE_BYTES]


def _share(text: str, earlier: str) -> float:
    """Look for evenly spaced samples of the text."""
    if not (text and earlier):
        return 0.0
    is_ascii = text.isascii() or len(encode(text[:100])) < 120
    size = _SAMPLE_CHARS if is_ascii else _OTHER_SAMPLE_CHARS
    last = max(len(text) - size, 0)
    starts = range(last, -1, -max(last // _SAMPLES, size // 3))
    return len([start for start in starts if text[start : start + size] in earlier]) / len(starts)
