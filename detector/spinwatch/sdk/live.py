"""Read the SDK's spans, open ones too. Called on the worker's thread."""

from __future__ import annotations

from itertools import count
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from spinwatch.dialects.reader import Reader
from spinwatch.engine.lineage import MAX_DEPTH
from spinwatch.formats.batch import NANO
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Ancestor, Step

# Unique across instances, since a forked child's new one meets the nodes that its parent read.
_batches = count(1)


class Node:
    """A span that has started, and the spans above it in this process."""

    __slots__ = ("depth", "has_steps", "lineage", "parent", "read_in", "span", "stamp", "top")

    def __init__(self, span: ReadableSpan, parent: Node | None) -> None:
        if parent is not None and parent.depth >= MAX_DEPTH:
            parent = parent.top  # a task that schedules itself would otherwise keep all its spans alive
        self.span = span
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.top: Node | None = parent and (parent.top or parent)
        self.has_steps = False
        # The batch in which the span was last read as an ancestor. The other two are set from then on:
        # the span and those above it, and what it looked like.
        self.read_in = 0
        self.lineage: list[Ancestor]
        self.stamp: object

    def is_below(self, other: Node) -> bool:
        node = self.parent
        while node is not None and node is not other:
            node = node.parent
        return node is not None


class LiveSpans:
    """Converts the SDK's spans, and is the pipeline's `Ancestry` for them."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._batch = next(_batches)
        # The parents of this batch's spans, by the child's id.
        self._parents: dict[int, Node | None] = {}
        self._resource: object = None
        self._resource_attributes: Attributes = {}

    def next_batch(self) -> None:
        """Spans that were all queued before a batch began can share one look at their open ancestors."""
        self._batch = next(_batches)
        self._parents.clear()

    def take(self, ended: tuple[ReadableSpan, Node | None]) -> Span:
        """Convert an ended span, and keep its place for `above`."""
        original, node = ended
        span = self.convert(original, node)
        self._parents[span.span_id] = node and node.parent
        return span

    def above(self, span: Span) -> list[Ancestor]:
        return self.lineage(self._parents.get(span.span_id))

    def ended(self, step: Step) -> None:
        """The SDK's spans say themselves whether they have ended."""

    def convert(self, span: ReadableSpan, node: Node | None) -> Span:
        context: Any = span.context
        parent = span.parent
        status = span.status
        if span.resource is not self._resource:
            self._resource = span.resource
            self._resource_attributes = dict(span.resource.attributes)
        # The SDK cuts long values without a sign, and does not publish its limit.
        limits = getattr(node.span, "_limits", None) if node else None
        return Span(
            trace_id=context.trace_id,
            span_id=context.span_id,
            parent_id=parent.span_id if parent else 0,
            name=span.name,
            start=(span.start_time or 0) * NANO,
            end=(span.end_time or 0) * NANO,
            attributes=_plain(span.attributes),
            resource=self._resource_attributes,
            # The public properties lock and copy even an empty list, which costs a tenth of a span each.
            events=_events(span) if getattr(span, "_events", True) else (),
            links=_links(span) if getattr(span, "_links", True) else (),
            error=(status.description or "") if status.status_code is StatusCode.ERROR else None,
            dropped_attributes=span.dropped_attributes,
            client=span.kind is SpanKind.CLIENT,
            root=parent is None or parent.is_remote,
            length_limit=getattr(limits, "max_span_attribute_length", None),
            local_parent=parent is not None and not parent.is_remote,
            library=span.instrumentation_scope.name if span.instrumentation_scope else "",
        )

    def lineage(self, node: Node | None, room: int = MAX_DEPTH) -> list[Ancestor]:
        """`node` and the spans above it. Each is read again only once it has changed."""
        if node is None or not room:
            return []
        if node.read_in != self._batch:
            above = self.lineage(node.parent, room - 1)
            node.lineage = [self._ancestor(node), *above[: MAX_DEPTH - 1]]
            node.read_in = self._batch
        return node.lineage

    def _ancestor(self, node: Node) -> Ancestor:
        span = node.span
        events = span.events
        stamp = len(span.attributes or ()), span.name, span.end_time, events and events[-1].timestamp
        if node.read_in and node.stamp == stamp:
            return node.lineage[0]
        node.stamp = stamp
        ancestor = self._reader.ancestor(self.convert(span, None))
        # A parent that counts as remote may be in this process all the same.
        return replace(ancestor, root=False) if node.parent else ancestor


def _events(span: ReadableSpan) -> tuple[SpanEvent, ...]:
    return tuple(SpanEvent(each.name, each.timestamp * NANO, _plain(each.attributes)) for each in span.events)


def _links(span: ReadableSpan) -> tuple[tuple[int, int], ...]:
    return tuple((link.context.trace_id, link.context.span_id) for link in span.links)


def _plain(attributes: Any) -> Attributes:
    return {} if attributes is None else attributes.copy()
