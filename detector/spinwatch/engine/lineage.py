"""Find the spans above a span, where spans are seen only once they have ended."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.spans import Span
from spinwatch.model.steps import Ancestor, Role, Step

MAX_DEPTH = 64
# Enclosing spans that were already judged are kept for children that come later still.
_REMEMBERED = 20_000


def inner_first(span: Span) -> float:
    """A key that puts the inner ones first among spans that end together."""
    return span.root - span.start


class Lineage:
    """Walks up through the spans that were judged, and through those that `find_waiting` has in a buffer."""

    def __init__(self, find_waiting: Callable[[int, int], Span | None], read: Callable[[Span], Ancestor]) -> None:
        self._find_waiting = find_waiting
        self._read = read
        self._known: BoundedDict[tuple[int, int], Ancestor] = BoundedDict(_REMEMBERED)

    def above(self, span: Span) -> list[Ancestor]:
        """Nearest first. The bound also ends a walk through parents that form a circle."""
        ancestors: list[Ancestor] = []
        parent_id = span.parent_id
        while parent_id and len(ancestors) < MAX_DEPTH and (parent := self._find(span.trace_id, parent_id)):
            if ancestors and ancestors[-1].root:
                ancestors[-1] = replace(ancestors[-1], root=False)  # its parent is remote, but known
            ancestors.append(parent)
            parent_id = parent.parent_id
        return ancestors

    def ended(self, step: Step) -> None:
        """From now on the span is not open, and its evaluations have been handed over."""
        key = step.trace_id, step.span_id
        if key in self._known or step.identity.role not in (Role.MODEL, Role.TOOL):
            self._known.put(key, Ancestor(step.span_id, step.parent_id, step.root, step.start, step.identity))

    def _find(self, trace_id: int, span_id: int) -> Ancestor | None:
        known = self._known.get((trace_id, span_id))
        if known is None and (span := self._find_waiting(trace_id, span_id)) is not None:
            known = replace(self._read(span), open=True)
            self._known.put((trace_id, span_id), known)
        return known
