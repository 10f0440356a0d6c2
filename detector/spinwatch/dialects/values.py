"""Read attribute values, which may be of any type, as the types that they should have."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from spinwatch.model.spans import Attributes
from spinwatch.text.basics import parse_json

_MAX_SCORE = 1e15
_MAX_INDEX_DIGITS = 6
_MAX_KEY_PARTS = 12
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


def first(attributes: Attributes, keys: Iterable[str]) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        if key in attributes and (value := attributes[key]) is not None:
            return value
    return None


def is_table(value: object) -> bool:
    """Whether `value` is a mapping. Asking `isinstance` alone is slow for the plain values that most are."""
    kind = type(value)
    return kind is dict or (kind is not str and kind is not list and isinstance(value, Mapping))


def as_text(value: object) -> str | None:
    """Text as it is, and a structured value as JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes | Raw):
        return str(value, "utf-8", "replace")
    try:
        return msgspec.json.format(_encode_json(value), indent=0).decode()
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def as_structure(value: object) -> Any:
    """A structured value as it is, and JSON text parsed."""
    return parse_json(value) if isinstance(value, str | bytes | Raw) else value


def raw_fields(text: str | Raw) -> dict[str, Raw]:
    """The fields of a JSON object, each still unparsed. Empty if `text` is something else."""
    try:
        return _split_object(text)
    except (ValueError, RecursionError):
        return {}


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


def dig(value: Any, *path: str | int) -> Any:
    """What lies at `path` inside `value`, or None. An index is 0 or -1."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list | tuple) and value else None
        else:
            value = value.get(key) if is_table(value) else None
    return value


def unflatten(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The objects that were flattened into `prefix` + `0.a.b`, `prefix` + `1.a.b` and so on."""
    return list(unflatten_from_end(attributes, prefix))[::-1]


def unflatten_from_end(attributes: Attributes, prefix: str) -> Iterator[dict[str, Any]]:
    """The same objects, last first. Each is built only when it is asked for."""
    paths: dict[str, list[tuple[str, str]]] = {}
    start = len(prefix)
    for key in attributes:
        if key.startswith(prefix):
            index, _, path = key[start:].partition(".")
            paths.setdefault(index, []).append((path, key))
    indexes = [index for index in paths if index.isdecimal() and len(index) <= _MAX_INDEX_DIGITS]
    for index in sorted(indexes, key=int, reverse=True):
        item: dict[str, Any] = {}
        for path, key in paths[index]:
            _put(item, path, attributes[key])
        yield item


def as_items(value: object) -> list[Any]:
    """The items of a list, also of one that `unflatten` left as a table of indexes."""
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, Mapping):
        return []
    if "0" not in value:
        return [value]
    return [value[index] for index in sorted(value, key=lambda index: (len(str(index)), str(index)))]


def _put(node: Any, path: str, value: object) -> None:
    *parents, name = path.split(".", _MAX_KEY_PARTS)
    for parent in parents:
        node = node.setdefault(parent, {}) if type(node) is dict else None
    if type(node) is dict:
        # A copy, since a longer key may write into it.
        node[name] = dict(value) if type(value) is dict else value


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else repr(value)


_encode_json = msgspec.json.Encoder(enc_hook=_plain).encode
