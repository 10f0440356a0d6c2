"""Digests, excerpts and safe display."""

from __future__ import annotations

import re
from typing import Any

import msgspec
import xxhash

# C0 and C1 controls, lone surrogates, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_MAX_NAME = 120
CHARS_PER_TOKEN = 4
_decode_json = msgspec.json.Decoder().decode


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def digest(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def stable_id(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(encode("\x1f".join(map(str, parts))))


def parse_json(text: str | bytes | msgspec.Raw) -> Any:
    """The value that `text` holds, or None if it is not JSON."""
    try:
        return _decode_json(text)
    except (ValueError, RecursionError):
        return None


def ends(text: str, size: int) -> str:
    """The start and end of `text`, where its subject and its conclusion are."""
    return text if len(text) <= size else f"{text[: size // 2]} ... {text[-(size // 2) :]}"


def clip(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: size - 1]}…"


def printable(text: str, *, lines: bool = False) -> str:
    """`text` with nothing that a terminal would obey or an encoder refuse."""
    if text.isprintable():
        return text
    kept = {"\n": "\n", "\t": "\t", "\r": ""} if lines else {"\n": " ", "\t": " ", "\r": ""}
    return _UNPRINTABLE.sub(lambda match: kept.get(match[0], "\ufffd"), text)


def label(value: object) -> str | None:
    """A name from telemetry, short and printable; None if there is none."""
    if value is None:
        return None
    if type(value) is str:
        return (value if len(value) <= _MAX_NAME and value.isprintable() else _shortened(value)) or None
    return str(value) if type(value) is int and abs(value) < 2**64 else None


def _shortened(name: str) -> str:
    if len(name) > _MAX_NAME:  # the digest keeps long names that start alike apart
        name = f"{name[: _MAX_NAME - 9]}…{digest(name) >> 32:08x}"
    return printable(name)


def plural(count: float, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
