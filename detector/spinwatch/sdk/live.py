"""Read the SDK's spans, open ones too. Called under the detector's lock."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from spinwatch.dialects.reader import Reader
from spinwatch.engine.lineage import pruned
from spinwatch.formats.batch import NANO
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Ancestor, Step
from spinwatch.sdk.open_spans import LiveAncestor, Node

# Unique across instances, since a forked child's new one meets the nodes that its parent read.
_batches = count(1)
_ERROR = StatusCode.ERROR
_CLIENT = SpanKind.CLIENT


class Ended(Struct):
    """An ended span in the worker's queue."""

    span: ReadableSpan
    attributes: Attributes
    # None if its start was not seen.
    node: Node | None


class LiveSpans:
    """Converts the SDK's spans, and is the pipeline's `Ancestry` for them."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._batch = next(_batches)
        # For this batch: the parent of each span, and the ancestors of each parent's children, by span id.
        self._parents: dict[int, Node | None] = {}
        self._lineages: dict[int, list[Ancestor]] = {}
        self._resource: object = None
        self._resource_attributes: Attributes = {}

    def next_batch(self) -> None:
        """Begin a batch. Its spans were all queued before it began, so each open ancestor is checked only once."""
        self._batch = next(_batches)
        self._parents.clear()
        self._lineages.clear()

    def take(self, ended: Ended) -> Span:
        """Convert an ended span, and remember its parent for `above`."""
        span = self.convert(ended)
        self._parents[span.span_id] = ended.node and ended.node.parent
        return span

    def above(self, span: Span) -> list[Ancestor]:
        parent = self._parents.get(span.span_id)
        if parent is None:
            return []
        if parent.span_id not in self._lineages:
            self._lineages[parent.span_id] = self.lineage(parent)
        return self._lineages[parent.span_id]

    def ended(self, step: Step) -> None:
        """The SDK's spans say themselves whether they have ended."""

    def convert(self, ended: Ended, events: Iterable[Event] | None = None) -> Span:
        """The SDK's span as Spinwatch's own. If `events` are given, they replace the span's."""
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
            context.trace_id,
            context.span_id,
            parent.span_id if parent else 0,
            name=span.name,
            start=(span.start_time or 0) * NANO,
            end=(span.end_time or 0) * NANO,
            attributes=ended.attributes,
            resource=self._resource_attributes,
            events=tuple(map(_event, events)) if events else (),
            links=_links(span) if has_links(span) else (),
            error=(status.description or "") if status.status_code is _ERROR else None,
            dropped_attributes=span.dropped_attributes,
            client=span.kind is _CLIENT,
            root=not is_local,
            length_limit=ended.node.length_limit if ended.node else None,
            local_parent=is_local,
            library=scope.name if scope else "",
        )

    def lineage(self, node: Node | None) -> list[Ancestor]:
        """`node` and the spans above it. Each is read again only once it has changed."""
        if node is None:
            return []
        return [self._refreshed(shared) for shared in node.chain or self._build_chain(node)]

    def _build_chain(self, lowest: Node) -> tuple[LiveAncestor, ...]:
        """Read a node and the unread nodes above it, and give each its chain of ancestors."""
        unread: list[tuple[Node, ReadableSpan]] = []
        node: Node | None = lowest
        # A span is gone if it was abandoned just as its child began.
        while node is not None and not node.chain and (span := node()) is not None:
            unread.append((node, span))
            node = node.parent
        chain = () if node is None else node.chain
        for shared in chain:
            self._refreshed(shared)
        for node, span in reversed(unread):
            chain = node.chain = pruned((self._first_read(span, has_parent=node.parent is not None), *chain))
        return chain

    def _first_read(self, span: ReadableSpan, *, has_parent: bool) -> LiveAncestor:
        version = _version_of(span)
        events = span.events
        ancestor = self._read(span, events)
        if has_parent:  # a parent that counts as remote may be in this process all the same
            ancestor = replace(ancestor, root=False)
        shared = LiveAncestor(ancestor, span, version, _last(events))
        shared.batch = self._batch
        return shared

    def _refreshed(self, shared: LiveAncestor) -> Ancestor:
        if shared.batch != self._batch:
            shared.batch = self._batch
            if (span := shared.span()) is None:
                shared.ancestor = replace(shared.ancestor, open=False)
            else:
                self._read_again(shared, span)
        return shared.ancestor

    def _read_again(self, shared: LiveAncestor, span: ReadableSpan) -> None:
        version = _version_of(span)
        events = events_of(span)
        if shared.version == version and shared.last_event is _last(events):
            return
        # An open span may gather thousands of scores, and each is read once.
        known = 0 if span.end_time else _count_up_to(shared.last_event, events)
        ancestor = self._read(span, events[known:])
        evaluations = ancestor.evaluations
        if known:
            evaluations = (*shared.ancestor.evaluations, *evaluations)[-len(events) :]
        shared.ancestor = replace(ancestor, root=shared.ancestor.root, evaluations=evaluations)
        shared.version = version
        shared.last_event = _last(events)

    def _read(self, span: ReadableSpan, events: Sequence[Event]) -> Ancestor:
        return self._reader.ancestor(self.convert(Ended(span, attributes_of(span), None), events))


def attributes_of(carrier: ReadableSpan | Event) -> Attributes:
    """A copy of the attributes, which is many times quicker to read than the SDK's own mapping."""
    attributes: Any = carrier.attributes
    return {} if attributes is None else attributes.copy()


def events_of(span: ReadableSpan) -> Sequence[Event]:
    """A span's events. The public property locks and copies even an empty list, so the private one is tried first."""
    return span.events if getattr(span, "_events", True) else ()


def has_links(span: ReadableSpan) -> bool:
    """Whether a span has links. As with events, the public property is slow."""
    return bool(getattr(span, "_links", None))


def _version_of(span: ReadableSpan) -> object:
    """A value that changes when the span ends, is renamed or gains an attribute."""
    return len(span.attributes or ()), span.name, span.end_time


def _last(events: Sequence[Event]) -> Event | None:
    return events[-1] if events else None


def _count_up_to(last: Event | None, events: Sequence[Event]) -> int:
    """How many of the events there are up to and including `last`; 0 if it is not among them."""
    count = len(events)
    while count and events[count - 1] is not last:
        count -= 1
    return count


def _event(event: Event) -> SpanEvent:
    return SpanEvent(event.name, event.timestamp * NANO, attributes_of(event))


def _links(span: ReadableSpan) -> tuple[tuple[int, int], ...]:
    return tuple((link.context.trace_id, link.context.span_id) for link in span.links)
