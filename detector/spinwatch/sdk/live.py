"""Read the SDK's spans, open ones too. Called on the worker's thread."""

from __future__ import annotations

from itertools import count
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from spinwatch.dialects.reader import Reader
from spinwatch.engine.lineage import MAX_DEPTH
from spinwatch.formats.batch import NANO
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Ancestor

# Unique across converters, since a forked child's new one meets the nodes that its parent read.
_batches = count(1)


class Node:
    """A span that has started, and the spans above it in this process."""

    __slots__ = ("depth", "has_steps", "lineage", "parent", "read_in", "span", "stamp", "top")

    def __init__(self, span: ReadableSpan, parent: Node | None) -> None:
        if parent is not None and parent.depth >= MAX_DEPTH:
            parent = parent.top  # a task that schedules itself would otherwise keep all its spans alive
        self.span, self.parent = span, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.top: Node | None = parent and (parent.top or parent)
        self.has_steps = False
        # Set once the span has been read as an ancestor: it and those above it, when, and what it looked like.
        self.read_in = 0
        self.lineage: list[Ancestor]
        self.stamp: object

    def is_below(self, other: Node) -> bool:
        node = self.parent
        while node is not None and node is not other:
            node = node.parent
        return node is not None


class Converter:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # Jobs that were all queued before a batch began can share one look at their open ancestors.
        self.batch = next(_batches)
        self._resource: tuple[object, Attributes] = None, {}

    def next_batch(self) -> None:
        self.batch = next(_batches)

    def span(self, span: ReadableSpan, node: Node | None) -> Span:
        context: Any = span.context
        parent, status = span.parent, span.status
        # The public properties lock and copy even an empty list, which costs a tenth of a span each.
        events = span.events if getattr(span, "_events", True) else ()
        links = span.links if getattr(span, "_links", True) else ()
        if span.resource is not self._resource[0]:
            self._resource = span.resource, dict(span.resource.attributes)
        # The SDK cuts long values without a sign, and does not publish its limit.
        limits = getattr(node.span, "_limits", None) if node else None
        return Span(
            context.trace_id,
            context.span_id,
            parent.span_id if parent else 0,
            span.name,
            (span.start_time or 0) * NANO,
            (span.end_time or 0) * NANO,
            _plain(span.attributes),
            self._resource[1],
            tuple(SpanEvent(each.name, each.timestamp * NANO, _plain(each.attributes)) for each in events)
            if events
            else (),
            tuple((link.context.trace_id, link.context.span_id) for link in links) if links else (),
            (status.description or "") if status.status_code is StatusCode.ERROR else None,
            span.dropped_attributes,
            span.kind is SpanKind.CLIENT,
            parent is None or parent.is_remote,
            getattr(limits, "max_span_attribute_length", None),
        )

    def ancestors(self, node: Node | None, room: int = MAX_DEPTH) -> list[Ancestor]:
        """`node` and the spans above it. Each is read again only once it has changed."""
        if node is None or not room:
            return []
        if node.read_in != self.batch:
            span = node.span
            events = span.events
            stamp = len(span.attributes or ()), span.name, events and events[-1].timestamp
            own = (
                node.lineage[0]
                if node.read_in and node.stamp == stamp
                else self._reader.ancestor(self.span(span, None))
            )
            node.lineage = [own, *self.ancestors(node.parent, room - 1)[: MAX_DEPTH - 1]]
            node.stamp, node.read_in = stamp, self.batch
        return node.lineage


def _plain(attributes: Any) -> Attributes:
    return {} if attributes is None else attributes.copy()
