"""The spans that have started in this process, and which lies below which. Called on the host's threads."""

from __future__ import annotations

import weakref
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan

from spinwatch.engine.lineage import MAX_DEPTH
from spinwatch.model.steps import Ancestor

_OPEN_SPANS = 65_536


class Node(weakref.ref[ReadableSpan]):
    """A span's place among the spans of this process.

    It refers to its span weakly, so a span that the host drops without ending it is freed. It does hold the span
    above, so the ancestors of every step can still be read.
    """

    __slots__ = (
        "depth", "has_steps", "last_event", "limits", "lineage", "parent", "parent_span", "read_in", "span_id", "stamp",
        "top",
    )  # fmt: skip

    span_id: int
    # The SDK's limits for the span, which an ended span no longer has.
    limits: object
    parent: Node | None
    parent_span: ReadableSpan | None
    depth: int
    top: Node | None
    has_steps: bool
    # The batch in which the worker last read the span as an ancestor. The rest is set from then on: the span and
    # those above it, what it looked like, and the last of its events.
    read_in: int
    lineage: list[Ancestor]
    stamp: object
    last_event: Event | None

    def is_below(self, other: Node) -> bool:
        node = self.parent
        while node is not None and node is not other:
            node = node.parent
        return node is not None


class OpenSpans(dict[int, Node]):
    """The nodes of the spans that have not ended, by span id."""

    def start(self, span: ReadableSpan) -> int:
        """Add a span, and return how many were forgotten to make room."""
        context: Any = span.context
        parent = self.get(span.parent.span_id) if span.parent else None
        if parent is not None and parent.depth >= MAX_DEPTH:
            parent = parent.top  # a task that schedules itself would otherwise keep all its spans alive
        node = Node(span, self._abandoned)
        node.span_id = context.span_id
        node.limits = getattr(span, "_limits", None)
        node.parent = parent
        node.parent_span = parent() if parent else None
        node.depth = parent.depth + 1 if parent else 0
        node.top = parent and (parent.top or parent)
        node.has_steps = False
        node.read_in = 0
        self[node.span_id] = node
        return self._forget_oldest() if len(self) > _OPEN_SPANS else 0

    def _abandoned(self, node: Node) -> None:
        """The garbage collector calls this on any thread."""
        self.pop(node.span_id, None)

    def _forget_oldest(self) -> int:
        return sum(self.pop(span_id, None) is not None for span_id in list(self)[: _OPEN_SPANS // 8])
