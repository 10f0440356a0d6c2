"""Walk up from a span through those of its ancestors that are known."""

from __future__ import annotations

from collections.abc import Callable

from spinwatch.model.spans import Span
from spinwatch.model.steps import Ancestor

MAX_DEPTH = 64


def lineage(span: Span, find: Callable[[int, int], Ancestor | None]) -> list[Ancestor]:
    """Nearest first. The bound also ends a walk through parents that form a circle."""
    ancestors: list[Ancestor] = []
    above: Span | Ancestor = span
    while not above.root and len(ancestors) < MAX_DEPTH and (parent := find(span.trace_id, above.parent_id)):
        ancestors.append(above := parent)
    return ancestors
