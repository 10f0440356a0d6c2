"""Read the SDK's spans, open ones too. Called on the worker's thread."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from spinwatch.dialects.reader import Reader
from spinwatch.engine.lineage import MAX_DEPTH
from spinwatch.formats.batch import NANO
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Ancestor, Step
from spinwatch.sdk.open_spans import Node

# Unique across instances, since a forked child's new one meets the nodes that its parent read.
_batches = count(1)


class Ended(Struct):
    """A span that waits for the worker."""

    span: ReadableSpan
    attributes: Attributes
    # None if its start was not seen.
    node: Node | None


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

    def take(self, ended: Ended) -> Span:
        """Convert an ended span, and keep its place for `above`."""
        span = self.convert(ended)
        self._parents[span.span_id] = ended.node and ended.node.parent
        return span

    def above(self, span: Span) -> list[Ancestor]:
        return self.lineage(self._parents.get(span.span_id))

    def ended(self, step: Step) -> None:
        """The SDK's spans say themselves whether they have ended."""

    def convert(self, ended: Ended, events: Iterable[Event] | None = None) -> Span:
        """`events` stand in for the span's own."""
        span = ended.span
        context: Any = span.context
        parent = span.parent
        is_local = parent is not None and not parent.is_remote
        status = span.status
        scope = span.instrumentation_scope
        if span.resource is not self._resource:
            self._resource = span.resource
            self._resource_attributes = dict(span.resource.attributes)
        if events is None:
            events = events_of(span)
        return Span(
            trace_id=context.trace_id,
            span_id=context.span_id,
            parent_id=parent.span_id if parent else 0,
            name=span.name,
            start=(span.start_time or 0) * NANO,
            end=(span.end_time or 0) * NANO,
            attributes=ended.attributes,
            resource=self._resource_attributes,
            events=tuple(map(_event, events)) if events else (),
            links=_links(span) if has_links(span) else (),
            error=(status.description or "") if status.status_code is StatusCode.ERROR else None,
            dropped_attributes=span.dropped_attributes,
            client=span.kind is SpanKind.CLIENT,
            root=not is_local,
            # The SDK cuts long values without a sign, and does not publish its limit.
            length_limit=getattr(ended.node and ended.node.limits, "max_span_attribute_length", None),
            local_parent=is_local,
            library=scope.name if scope else "",
        )

    def lineage(self, node: Node | None, room: int = MAX_DEPTH) -> list[Ancestor]:
        """`node` and the spans above it. Each is read again only once it has changed."""
        if node is None or not room:
            return []
        if node.read_in != self._batch:
            if (span := node()) is None:
                return []  # abandoned just as its child began
            above = self.lineage(node.parent, room - 1)
            node.lineage = [self._ancestor(node, span), *above[: MAX_DEPTH - 1]]
            node.read_in = self._batch
        return node.lineage

    def _ancestor(self, node: Node, span: ReadableSpan) -> Ancestor:
        events = span.events
        last_event = events[-1] if events else None
        stamp = len(span.attributes or ()), span.name, span.end_time
        if node.read_in and node.stamp == stamp and node.last_event is last_event:
            return node.lineage[0]
        # An open span may gather thousands of scores, and each is read once.
        known = _count_up_to(node.last_event, events) if node.read_in and not span.end_time else 0
        ancestor = self._reader.ancestor(self.convert(Ended(span, attributes_of(span), None), events[known:]))
        if known:
            evaluations = *node.lineage[0].evaluations, *ancestor.evaluations
            ancestor = replace(ancestor, evaluations=evaluations[-len(events) :])
        node.stamp = stamp
        node.last_event = last_event
        # A parent that counts as remote may be in this process all the same.
        return replace(ancestor, root=False) if node.parent else ancestor


def attributes_of(carrier: ReadableSpan | Event) -> Attributes:
    """A copy, which is many times quicker to read than the SDK's own mapping."""
    attributes: Any = carrier.attributes
    return {} if attributes is None else attributes.copy()


def events_of(span: ReadableSpan) -> Sequence[Event]:
    """The public property locks and copies even an empty list, which costs a tenth of a span."""
    return span.events if getattr(span, "_events", True) else ()


def has_links(span: ReadableSpan) -> bool:
    """As with events, the public property is slow."""
    return bool(getattr(span, "_links", None))


def _count_up_to(last: Event | None, events: Sequence[Event]) -> int:
    count = len(events)
    while count and events[count - 1] is not last:
        count -= 1
    return count


def _event(event: Event) -> SpanEvent:
    return SpanEvent(event.name, event.timestamp * NANO, attributes_of(event))


def _links(span: ReadableSpan) -> tuple[tuple[int, int], ...]:
    return tuple((link.context.trace_id, link.context.span_id) for link in span.links)
