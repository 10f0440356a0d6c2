"""Open files, folders and stdin, and tell their format by their content."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from spinwatch.errors import UserError
from spinwatch.formats.batch import Batch, DecodeError
from spinwatch.scan.documents import MAX_DOCUMENT_BYTES, TOO_FINE, TOO_LARGE, documents, is_too_fine

STDIN = Path("-")
_HEAD = 4_096
_MAX_GZIP_LAYERS = 3
# A file whose start gives this many faults and no telemetry is something else.
_MAX_FAULTS_AT_START = 200
_FAULTS_SHOWN = 10
# Every small protobuf message has a tag or a length among these.
_PROTOBUF_STRUCTURE = bytes(byte for byte in range(32) if byte != ord("\n"))
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "zstd-compressed; unpack it first",
    b"BZh": "bzip2-compressed; unpack it first",
    b"\xfd7zXZ": "xz-compressed; unpack it first",
    b"PAR1": "a Parquet file, so export it as JSON",
    b"SQLite format 3": "an SQLite database",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a PNG image",
    b"<": "HTML or XML",
}


class Sources:
    """The telemetry in some paths. `warn` hears of each part that had to be left out."""

    def __init__(self, paths: Sequence[Path], warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._files = [(file, file == path) for path in paths for file in _files_in(path)]
        self.total_bytes = sum(file.stat().st_size for file, _ in self._files if file != STDIN)
        self.read_bytes = 0

    def __iter__(self) -> Iterator[Batch]:
        read = 0
        for path, named in self._files:
            try:
                yield from self._file(path)
                read += 1
            except UserError as error:
                if named:
                    raise
                self._warn(f"skipped {error}")
        if not read:
            raise UserError("no file holds telemetry; see spinwatch scan --help")

    def _file(self, path: Path) -> Iterator[Batch]:
        name = "stdin" if path == STDIN else str(path)
        good = 0
        bad = 0
        faults = []
        for place, found in self._parts(path):
            if isinstance(found, Batch):
                good += 1
                if found.rejected:
                    self._warn(f"{name}{place}: left out {found.rejected} with unusable ids, times or fields")
                yield found
                continue
            bad += 1
            if bad <= _FAULTS_SHOWN:
                faults.append(f"{name}{place}: {found}")
            if not good and bad >= _MAX_FAULTS_AT_START:
                break
        if not good:
            cause = faults[0] if faults else f"{name}: empty"
            raise UserError(f"{cause}; see spinwatch scan --help")
        for fault in faults:
            self._warn(f"{fault}; the rest was read")
        if bad > len(faults):
            self._warn(f"{name}: {bad - len(faults)} more parts could not be read")

    def _parts(self, path: Path) -> Iterator[tuple[str, Batch | DecodeError]]:
        try:
            with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
                yield from _decode(_buffered(lambda size: self._counted(file.read(size))))
        except (zlib.error, gzip.BadGzipFile) as error:
            yield "", DecodeError(f"damaged gzip data ({error})")
        except OSError as error:
            raise UserError(f"{path}: cannot be read ({error.strerror})") from None

    def _counted(self, data: bytes) -> bytes:
        self.read_bytes += len(data)
        return data


def _files_in(path: Path) -> list[Path]:
    if path == STDIN or not path.is_dir():
        if path != STDIN and not path.exists():
            raise UserError(f"{path}: no such file or folder")
        return [path]
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts))
    return sorted(file for file in visible if file.is_file())


def _decode(stream: io.BufferedReader) -> Iterator[tuple[str, Batch | DecodeError]]:
    unzipped: list[_Unzipped] = []
    while stream.peek(2).startswith(b"\x1f\x8b") and len(unzipped) < _MAX_GZIP_LAYERS:
        unzipped.append(_Unzipped(stream))
        stream = _buffered(unzipped[-1].read)
    head = stream.peek(_HEAD)[:_HEAD]
    encoding = json.detect_encoding(head)
    other = next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)
    if other or head[257:262] == b"ustar":
        yield "", DecodeError(f"not OTLP; it looks like {other or 'a tar archive; unpack it first'}")
    elif _is_length_prefixed(head):
        yield from _length_prefixed(stream)
    elif head.startswith(b"\n") and any(byte < 9 or 13 < byte < 30 for byte in head):
        yield "", _protobuf(stream.read(MAX_DOCUMENT_BYTES + 1))
    else:
        if not encoding.startswith("utf-8"):
            text = codecs.getreader(encoding)(stream, "replace")
            stream = _buffered(lambda size: text.read(size).encode())
        for line, found in documents(stream):
            yield f" line {line}", _described(found, head) if line == 1 else found
    if any(layer.cut for layer in unzipped):
        yield "", DecodeError("the gzip data is cut off")


def _described(found: Batch | DecodeError, head: bytes) -> Batch | DecodeError:
    if not isinstance(found, DecodeError) or str(found) != "not JSON":
        return found
    first = head.partition(b"\n")[0]
    if b"\0" in first:
        return DecodeError("not JSON; it looks like binary data")
    if first.count(b",") > 1 or b"\t" in first:
        return DecodeError("not JSON; it looks like CSV, so export it as JSON")
    return DecodeError("not JSON; it looks like plain text")


def _is_length_prefixed(head: bytes) -> bool:
    return head[4:5] == b"\n" and head[0] < 9 and int.from_bytes(head[:4]) > 0 and head[:2] not in (b"\0{", b"\0[")


def _length_prefixed(stream: IO[bytes]) -> Iterator[tuple[str, Batch | DecodeError]]:
    total_bytes = 0
    for number, prefix in enumerate(iter(lambda: stream.read(4), b""), 1):
        size = int.from_bytes(prefix)
        if size > MAX_DOCUMENT_BYTES:
            yield f" message {number}", DecodeError(TOO_LARGE)
            return
        if is_too_fine(parts=number, size=total_bytes):
            yield f" message {number}", DecodeError(TOO_FINE)
            return
        total_bytes += size
        data = stream.read(size)
        if len(data) < size:
            yield f" message {number}", DecodeError("cut off before its end")
            return
        yield f" message {number}", _protobuf(data)


def _protobuf(data: bytes) -> Batch | DecodeError:
    from spinwatch.formats import otlp_protobuf  # noqa: PLC0415 - most scans never need protobuf

    if len(data) > MAX_DOCUMENT_BYTES:
        return DecodeError(TOO_LARGE)
    if is_too_fine(parts=len(data) - len(data.translate(None, _PROTOBUF_STRUCTURE)), size=len(data)):
        return DecodeError(TOO_FINE)
    try:
        return otlp_protobuf.decode(data)
    except DecodeError as error:
        return error


class _Unzipped:
    """Gzip data that ends quietly where it was cut, so that what came before is still read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = gzip.GzipFile(fileobj=stream)
        self.cut = False

    def read(self, size: int) -> bytes:
        try:
            return self._file.read1(size)
        except EOFError:
            self.cut = True
            return b""


class _FunctionStream(io.RawIOBase):
    """A stream made from a function that reads."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._spare = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._spare or self._read(len(buffer))
        size = min(len(data), len(buffer))
        buffer[:size] = data[:size]
        self._spare = data[size:]
        return size


def _buffered(read: Callable[[int], bytes]) -> io.BufferedReader:
    return io.BufferedReader(_FunctionStream(read), 2**16)
