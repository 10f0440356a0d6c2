"""The values in a call's arguments."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from spinwatch.text.basics import parse_json

_MAX_CHARS = 2_000
_MAX_FIELDS = 40
_MAX_DEPTH = 4
_MIN_ECHO = 3


def values_of(arguments: str) -> list[str]:
    """The values in their order. Arguments that are not JSON are one value."""
    parsed = parse_json(arguments)
    return list(islice(_values(arguments if parsed is None else parsed, _MAX_DEPTH), _MAX_FIELDS))


def echoes(arguments: str | None) -> list[str]:
    """The values that a result may merely repeat, longest first."""
    if not arguments or len(arguments) > _MAX_CHARS:
        return []
    values = values_of(arguments)
    return sorted((value for value in values if value.isdigit() or len(value) >= _MIN_ECHO), key=len, reverse=True)


def _values(value: Any, depth: int) -> Iterator[str]:
    if type(value) in (str, int, float):
        yield str(value).strip()
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item, depth - 1)
