"""What every decoder returns, and how it refuses."""

from __future__ import annotations

import base64
import binascii
from typing import Any

from msgspec import Struct

from spinwatch.model.spans import LogRecord, Span

MAX_VALUE_DEPTH = 32
"""Attribute values are cut off below this many levels."""
NANO = 1e-9
_REMOTE_PARENT = 0x300  # the span flags "is it known whether the parent is remote" and "it is"
_LOCAL_PARENT = 0x100  # the first of them alone


class DecodeError(ValueError):
    """The data is not what it should be. The message says what it is instead."""


class Batch(Struct):
    """The telemetry in one request or document."""

    spans: list[Span] = []
    logs: list[LogRecord] = []
    # Spans left out because their ids or times were unusable.
    rejected: int = 0


def shallow(value: Any, depth: int = MAX_VALUE_DEPTH) -> Any:
    """Parsed JSON, cut off below `depth` levels."""
    if isinstance(value, dict):
        return {key: shallow(item, depth - 1) for key, item in value.items()} if depth else None
    if isinstance(value, list):
        return [shallow(item, depth - 1) for item in value] if depth else None
    return value


def is_root(parent_id: int, flags: int) -> bool:
    return not parent_id or flags & _REMOTE_PARENT == _REMOTE_PARENT


def has_local_parent(flags: int) -> bool:
    return flags & _REMOTE_PARENT == _LOCAL_PARENT


def parse_id(text: str | None, size: int) -> int:
    """An id of `size` bytes, from hex in either case or from base64. Raises ValueError."""
    if not text:
        return 0
    if text.endswith("="):
        try:
            data = base64.b64decode(text, altchars=b"-_", validate=True)
        except binascii.Error:
            data = b""
        if len(data) == size:
            return int.from_bytes(data)
    elif 0 <= (number := int(text, 16)) < 1 << 8 * size:
        return number
    raise ValueError(f"{text[:40]!r} is not an id")
