"""Choose a span's dialect, and find the attribute that holds each field.

Both depend only on which attributes a span has and on its library. An application sends few such combinations, so the
answer is worked out once for each, and a span then costs one look-up for each field.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from spinwatch.dialects import DIALECTS
from spinwatch.dialects.base import Dialect
from spinwatch.model.spans import Span

MARKERS = frozenset(marker for dialect in DIALECTS for marker in dialect.markers)
"""The attributes that put a span in some dialect."""

_KNOWN_KEYS = MARKERS.union(*(names for dialect in DIALECTS for names in astuple(dialect.keys)))
_MAX_LIBRARY_CHARS = 100


class Layout(Struct, frozen=True):
    """How to read the spans that have one set of attributes."""

    dialect: Dialect
    # False if no dialect knows the span. It is then read as GenAI, in case it has a part of that.
    recognised: bool
    # In the order of `Fields`, the attribute that holds each field, or None if the span has none.
    keys: tuple[Any, ...]


def layout_of(span: Span) -> Layout:
    return _layout(_KNOWN_KEYS.intersection(span.attributes), span.library[:_MAX_LIBRARY_CHARS])


@lru_cache(maxsize=512)
def _layout(present: frozenset[str], library: str) -> Layout:
    recognised = next((dialect for dialect in DIALECTS if dialect.recognises(present, library)), None)
    dialect = recognised or DIALECTS[-1]
    keys = tuple(next(filter(present.__contains__, names), None) for names in astuple(dialect.keys))
    return Layout(dialect, recognised is not None, keys)
