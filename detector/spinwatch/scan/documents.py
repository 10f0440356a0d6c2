"""Split a stream into JSON documents: one a line, pretty-printed, run together or in an array."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO

from spinwatch.formats import any_json, otlp_json
from spinwatch.formats.batch import Batch, DecodeError

MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 100
_LOOK_BACK = 200
TOO_LARGE = f"larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for one document; save one request a line"
# Tiny parts decode to a hundred times their size. Real telemetry has one part in every 25 bytes or more.
MAX_PARTS = 1_000_000
_BYTES_PER_PART = 16
_BYTES_PER_LINE = 4
TOO_FINE = f"more than {MAX_PARTS:,} parts that are too small to be telemetry"

# The closing quote is optional so that a line which was cut inside a string is passed over once.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{}]')
_BETWEEN = re.compile(rb"(?:[\s,\[\]\x1e\x00]|\xef\xbb\xbf)*+")
_NEW_REQUEST = re.compile(rb'\{\s*"resource_?(?:[sS]pans|[lL]ogs)"')

Found = tuple[int, Batch | DecodeError]
"""The line that a document starts on, and what it holds or what is wrong with it."""


def is_too_fine(*, parts: int, size: int) -> bool:
    return parts > MAX_PARTS and size < parts * _BYTES_PER_PART


def documents(stream: IO[bytes]) -> Iterator[Found]:
    splitter = _Splitter()
    total_bytes = 0
    objects = 0
    for number, line in enumerate(iter(lambda: stream.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
        total_bytes += len(line)
        objects += _objects_in(line)
        if splitter.size + len(line) > MAX_DOCUMENT_BYTES:
            yield splitter.line if splitter.size else number, DecodeError(TOO_LARGE)
            return
        mostly_blank = number > MAX_PARTS and total_bytes < number * _BYTES_PER_LINE
        if mostly_blank or is_too_fine(parts=objects, size=total_bytes):
            yield number, DecodeError(TOO_FINE)
            return
        yield from splitter.feed(number, line)
    yield from splitter.abandon()


def _objects_in(line: bytes) -> int:
    return line.count(b"{") + line.count(b"[")


class _Splitter:
    """Collects lines until their braces balance."""

    def __init__(self) -> None:
        # The line that the current document starts on.
        self.line = 0
        self._depth = 0
        self._parts = bytearray()

    @property
    def size(self) -> int:
        return len(self._parts)

    def feed(self, number: int, line: bytes) -> Iterator[Found]:
        if self._parts and line.startswith(b"{"):
            expects_value = self._parts[-_LOOK_BACK:].rstrip().endswith((b",", b"[", b":"))
            if not expects_value or _NEW_REQUEST.match(line):
                yield from self.abandon()
        if not self._parts and (batch := otlp_json.decode_quickly(line)) is not None:
            yield number, batch
            return
        position = 0
        while position < len(line):
            if not self._parts:
                position = _BETWEEN.match(line, position).end()  # type: ignore[union-attr]  # it matches anything
                if position == len(line):
                    return
                self.line = number
                if line[position : position + 1] != b"{":
                    yield number, DecodeError("not JSON")
                    return
            end = self._scan(line, position)
            self._parts += line[position:end]
            position = end
            if self._depth > MAX_NESTING:
                self._take()
                yield self.line, DecodeError(f"nested more than {MAX_NESTING} levels deep")
                return
            if not self._depth:
                yield self.line, _decode(self._take())

    def abandon(self) -> Iterator[Found]:
        if self._take():
            yield self.line, DecodeError("cut off before its end")

    def _take(self) -> bytes:
        data = bytes(self._parts)
        self._parts = bytearray()
        self._depth = 0
        return data

    def _scan(self, line: bytes, start: int) -> int:
        """Where the current document ends in this line, or else the line's end."""
        for token in _TOKEN.finditer(line, start):
            first = line[token.start()]
            if first != ord('"'):
                self._depth += 1 if first == ord("{") else -1
                if not 0 < self._depth <= MAX_NESTING:
                    return token.end()
        return len(line)


def _decode(data: bytes) -> Batch | DecodeError:
    try:
        return otlp_json.decode_quickly(data) or any_json.decode(data)
    except DecodeError as error:
        return error
