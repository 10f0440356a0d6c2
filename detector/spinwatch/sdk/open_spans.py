"""The spans that have started in this process, and which lies below which. Called on the host's threads."""

from __future__ import annotations

import weakref
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan

from spinwatch.engine.lineage import MAX_DEPTH, SharedAncestor
from spinwatch.model.steps import Ancestor

_OPEN_SPANS = 65_536
# In a deep trace, at least this many spans right above a new one are held even if they have ended.
_NEAR = 16


class LiveAncestor(SharedAncestor):
    """What the worker last read of an enclosing span, and how to tell whether the span has changed since."""

    __slots__ = ("batch", "last_event", "span", "version")

    def __init__(self, ancestor: Ancestor, span: ReadableSpan, version: object, last_event: Event | None) -> None:
        super().__init__(ancestor)
        self.span = weakref.ref(span)
        self.version = version
        self.last_event = last_event
        self.batch = 0


class Node(weakref.ref[ReadableSpan]):
    """One span in the tree of this process's spans.

    It refers to its span weakly, so a span that the host drops without ending it is freed. It does hold the span
    above, so the ancestors of every step can still be read.
    """

    __slots__ = (
        "chain",
        "depth",
        "ended",
        "has_steps",
        "known_above",
        "length_limit",
        "parent",
        "parent_span",
        "span_id",
    )

    span_id: int
    # Where the SDK cuts long values. It leaves no sign of that, and an ended span no longer has its limits.
    length_limit: int | None
    parent: Node | None
    parent_span: ReadableSpan | None
    depth: int
    ended: bool
    # Whether a span with an agent's attributes has ended below it. Other spans are not queued.
    has_steps: bool
    # The id of the last span that `is_below` found above this one.
    known_above: int
    # The span and those above it, once the worker has read it as an ancestor.
    chain: tuple[LiveAncestor, ...]

    def is_below(self, other: Node) -> bool:
        """Whether `other` is an ancestor. A yes is remembered, so that asking again deeper down is quick."""
        node = self.parent
        while node is not None and node is not other and node.known_above != other.span_id:
            node = node.parent
        if node is None:
            return False
        self.known_above = other.span_id
        return True


class OpenSpans(dict[int, Node]):
    """The nodes of the spans that may still get children, by span id: those that the host holds, ended or not."""

    def start(self, span: ReadableSpan) -> int:
        """Add a span, and return how many open ones were forgotten to make room."""
        context: Any = span.context
        parent = self._parent_of(span)
        node = Node(span, self._freed)
        node.span_id = context.span_id
        node.length_limit = getattr(getattr(span, "_limits", None), "max_span_attribute_length", None)
        node.parent = parent
        node.parent_span = parent() if parent else None
        node.depth = parent.depth + 1 if parent else 0
        node.ended = False
        node.has_steps = False
        node.known_above = 0
        node.chain = ()
        if node.depth > MAX_DEPTH and node.depth % _NEAR == 0:
            _let_go_of_ended_spans(node)
        self[node.span_id] = node
        return self._forget_oldest() if len(self) > _OPEN_SPANS else 0

    def end(self, span_id: int) -> Node | None:
        """The node of a span that has ended, if its start was seen."""
        node = self.get(span_id)
        if node is not None:
            node.ended = True
        return node

    def _parent_of(self, span: ReadableSpan) -> Node | None:
        named = span.parent
        if named is None:
            return None
        parent = self.get(named.span_id)
        if parent is not None and parent.ended and named.is_remote:
            return None  # a message's consumer is a root, also in its sender's process
        return parent

    def _freed(self, node: Node) -> None:
        """Forget a span that the host has let go of. The garbage collector calls this, on any thread."""
        self.pop(node.span_id, None)

    def _forget_oldest(self) -> int:
        """Forget an eighth of the spans, ended ones first, and return how many of them were open."""
        nodes = sorted(self.copy().values(), key=lambda node: not node.ended)[: _OPEN_SPANS // 8]
        for node in nodes:
            self.pop(node.span_id, None)
        return sum(not node.ended for node in nodes)


def _let_go_of_ended_spans(node: Node) -> None:
    """Skip the ended spans far above a deep one. A task that schedules itself would otherwise keep all its spans."""
    for _ in range(_NEAR):
        node = node.parent or node
    above = node.parent
    while above is not None and above.ended and above.depth >= MAX_DEPTH:
        above = above.parent
    if above is not None:
        node.parent_span = above()
        node.parent = above
