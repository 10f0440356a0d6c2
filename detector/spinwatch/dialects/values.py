"""Read attribute values, which may be of any type, as the types that they should have."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from spinwatch.model.spans import Attributes
from spinwatch.model.steps import Usage
from spinwatch.text.basics import parse_json

_MAX_TOKENS = 10**12
_MAX_SCORE = 1e15
_MAX_INDEX_DIGITS = 6
_MAX_KEY_PARTS = 12


def first(attributes: Attributes, *keys: str) -> Any:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return value
    return None


def as_text(value: object) -> str | None:
    """Text as it is, and a structured value as JSON."""
    if value is None or isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError):
        return None


def as_structure(value: object) -> Any:
    """A structured value as it is, and JSON text parsed."""
    return parse_json(value) if isinstance(value, str) else value


def as_number(value: object) -> float | None:
    if not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and abs(number) <= _MAX_SCORE else None


def as_flag(value: object) -> bool:
    return value.strip().lower() not in ("", "false", "0", "no") if isinstance(value, str) else bool(value)


def usage(inputs: object, outputs: object, cached: object = None) -> Usage | None:
    input_tokens, output_tokens = _count(inputs), _count(outputs)
    if input_tokens is None and output_tokens is None:
        return None
    return Usage(input_tokens or 0, output_tokens or 0, min(_count(cached) or 0, input_tokens or 0))


def dig(value: Any, *path: str | int) -> Any:
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list | tuple) and value else None
        else:
            value = value.get(key) if isinstance(value, Mapping) else None
    return value


def unflatten(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The objects that were flattened into `prefix` + `0.a.b`, `prefix` + `1.a.b` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if not key.startswith(prefix):
            continue
        index, *path = key[len(prefix) :].split(".", _MAX_KEY_PARTS)
        if not (path and index.isdecimal() and len(index) <= _MAX_INDEX_DIGITS):
            continue
        node: Any = items.setdefault(int(index), {})
        for part in path[:-1]:
            node = node.setdefault(part, {}) if type(node) is dict else None
        if type(node) is dict:
            node[path[-1]] = dict(value) if isinstance(value, Mapping) else value
    return [items[index] for index in sorted(items)]


def as_items(value: object) -> list[Any]:
    """The items of a list, also of one that `unflatten` left as a table of indexes."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.values()) if "0" in value else [value]
    return []


def _count(value: object) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MAX_TOKENS else None
    number = None if value is None or isinstance(value, bool) else as_number(value)
    return int(number) if number is not None and 0 <= number < _MAX_TOKENS else None


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else repr(value)
