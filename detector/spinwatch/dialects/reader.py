"""Read any span or log record with the dialect that it is in."""

from __future__ import annotations

from functools import lru_cache

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.dialects import DIALECTS, evaluations
from spinwatch.dialects.genai import CONTENT_EVENTS, SCOPE, SERVICE, TASK_TYPE, GenAI
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent
from spinwatch.model.steps import Ancestor, Evaluation, Identity, ModelCall, Role, Step, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.basics import label

LOG_EVENTS = frozenset({evaluations.EVENT, *CONTENT_EVENTS})
"""The names of the log events that are read."""

_SPANS_WITH_LOGS = 2_000
# Some instrumentations log the whole history on every call, and only its end is needed.
_LOGS_PER_SPAN = 64
_MARKERS = frozenset(marker for dialect in DIALECTS for marker in dialect.markers)


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._renames = settings.attributes
        self._length_limit = settings.content.length_limit
        self._logs: BoundedDict[tuple[int, int], list[SpanEvent]] = BoundedDict(_SPANS_WITH_LOGS)
        self._with_tool_spans: BoundedDict[int, None] = BoundedDict(settings.limits.max_runs)
        self.markers = _MARKERS | evaluations.EVALUATOR_MARKERS | self._renames.keys()
        """A span with none of these attributes, and no event, is not an agent's."""

    def log(self, record: LogRecord) -> Evaluation | None:
        """The evaluation that a record holds. Content is kept until its span ends."""
        event = record.event
        if event.name == evaluations.EVENT:
            return evaluations.read_evaluation(
                self._renamed(event.attributes), event.time, record.trace_id, record.span_id
            )
        if event.name in CONTENT_EVENTS:
            key = record.trace_id, record.span_id
            self._logs.put(key, [*self._logs.get(key, ())[1 - _LOGS_PER_SPAN :], event])
        return None

    def ancestor(self, span: Span) -> Ancestor:
        """Read an enclosing span. One that is still open has an `end` of 0."""
        span, dialect, _ = self._prepare(span)
        return Ancestor(
            span_id=span.span_id,
            parent_id=span.parent_id,
            root=span.root,
            start=span.start,
            identity=_identify(span, dialect),
            evaluations=dialect.evaluations(span),
            open=not span.end,
        )

    def step(self, span: Span) -> Step:
        if self._logs and (logged := self._logs.pop((span.trace_id, span.span_id), None)):
            span = replace(span, events=(*span.events, *logged))
        span, dialect, marked = self._prepare(span)
        identity = _identify(span, dialect)
        role = identity.role
        model = tool = receipt = None
        if role is Role.MODEL:
            model = dialect.tool_request(span) if span.trace_id in self._with_tool_spans else None
            model = model or dialect.model_call(span)
        elif role is Role.TOOL:
            if span.trace_id not in self._with_tool_spans and not identity.evaluating:
                self._with_tool_spans.put(span.trace_id, None)
            tool = dialect.tool_call(span)
        elif role is Role.AGENT:
            if not span.root:
                order, answer = dialect.delegation(span)
                tool = ToolCall(identity.agent or "agent", None, order, answer, failed=span.error is not None)
            if span.client and (used := dialect.usage(span.attributes)):
                model = ModelCall(label(dialect.model(span.attributes)), used)
        else:
            receipt = dialect.receipt(span)
        return Step(
            span.trace_id,
            span.span_id,
            span.parent_id,
            span.root,
            span.start,
            span.end,
            label(span.resource.get(SERVICE)) or "unknown_service",
            identity,
            dialect.name if marked else None,
            model,
            tool,
            receipt,
            dialect.evaluations(span),
            span.dropped_attributes > 0,
            span.local_parent,
        )

    def _prepare(self, span: Span) -> tuple[Span, GenAI, bool]:
        if self._renames:
            events = tuple(replace(event, attributes=self._renamed(event.attributes)) for event in span.events)
            span = replace(span, attributes=self._renamed(span.attributes), events=events)
        if self._length_limit and not span.length_limit:
            span = replace(span, length_limit=self._length_limit)
        markers = _MARKERS.intersection(span.attributes)
        return span, _dialect_with(markers), bool(markers)

    def _renamed(self, attributes: Attributes) -> Attributes:
        return {**{new: attributes[own] for own, new in self._renames.items() if own in attributes}, **attributes}


@lru_cache(maxsize=256)
def _dialect_with(markers: frozenset[str]) -> GenAI:
    return next((dialect for dialect in DIALECTS if not markers.isdisjoint(dialect.markers)), DIALECTS[-1])


def _identify(span: Span, dialect: GenAI) -> Identity:
    identity, resource = dialect.identify(span.name, span.attributes), span.resource
    if TASK_TYPE in resource or SCOPE in resource:
        task_type, scope = identity.task_type or resource.get(TASK_TYPE), identity.scope or resource.get(SCOPE)
        return replace(identity, task_type=label(task_type), scope=label(scope))
    return identity
