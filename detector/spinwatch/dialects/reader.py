"""Read any span or log record with the dialect that it is in."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict, BoundedLists
from spinwatch.dialects import DIALECTS, calls, evaluations, lookalikes
from spinwatch.dialects.base import Dialect
from spinwatch.dialects.genai import CONTENT_EVENTS
from spinwatch.dialects.identity import Sender, identify, sender_of
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Role, Step, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.names import NameCleaner

LOG_EVENTS = frozenset({evaluations.EVENT, *CONTENT_EVENTS})
"""The names of the log events that `Reader.log` reads."""

_SPANS_WITH_LOGS = 2_000
# Some instrumentations log the whole history on every call, and only its end is needed.
_LOGS_PER_SPAN = 64
_LOGGED_BYTES = 32 * 2**20
_MAX_LINKS = 8
_MAX_LIBRARY_CHARS = 100
_MARKERS = frozenset(marker for dialect in DIALECTS for marker in dialect.markers)


class Reader:
    """Turns spans into steps with clean names. It keeps logged content until its span has ended.

    What it has no room to keep is counted in `drops`.
    """

    def __init__(self, settings: Settings, drops: Counter[str] | None = None) -> None:
        self._drops = Counter() if drops is None else drops
        self._clean = NameCleaner(settings)
        self._renames = settings.attributes
        self._length_limit = settings.content.length_limit
        self._logs: BoundedLists[tuple[int, int], SpanEvent] = BoundedLists(
            max_keys=_SPANS_WITH_LOGS, per_key=_LOGS_PER_SPAN, max_bytes=_LOGGED_BYTES
        )
        # Whether the last tool span of a trace had a result. If so, results need not be read from histories too.
        self._results_in_spans: BoundedDict[int, bool] = BoundedDict(settings.limits.max_runs)
        # Spans in a row nearly always share their resource.
        self._resource: Attributes = {}
        self._sender = sender_of({}, self._clean)
        self.markers = _MARKERS | evaluations.EVALUATOR_MARKERS | lookalikes.COMMON_KEYS | self._renames.keys()
        """A span with none of these attributes, and no event, is not an agent's."""

    def log(self, record: LogRecord) -> Evaluation | None:
        """The evaluation that a record holds. Content is kept until its span ends."""
        event = record.event
        if event.name == evaluations.EVENT:
            fields = self._renamed(event.attributes)
            evaluation = evaluations.read_evaluation(fields, event.time, record.trace_id, record.span_id)
            return self._clean.evaluation(evaluation)
        is_content = event.name in CONTENT_EVENTS and record.span_id
        if is_content and (forgotten := self._logs.add((record.trace_id, record.span_id), event)):
            self._drops["logged_content"] += forgotten
        return None

    def ancestor(self, span: Span) -> Ancestor:
        """Read an enclosing span. One that is still open has an `end` of 0."""
        span, dialect, _ = self._prepare(span)
        return Ancestor(
            span_id=span.span_id,
            parent_id=span.parent_id,
            root=span.root,
            start=span.start,
            identity=identify(span, dialect, self._sender_of(span), self._clean),
            evaluations=tuple(map(self._clean.evaluation, dialect.evaluations(span))),
            open=not span.end,
            linked_traces=_linked_traces(span),
        )

    def step(self, span: Span) -> Step:
        if self._logs and (logged := self._logs.take((span.trace_id, span.span_id))):
            span = replace(span, events=(*span.events, *logged))
        span, dialect, recognised = self._prepare(span)
        sender = self._sender_of(span)
        identity = identify(span, dialect, sender, self._clean)
        role = identity.role
        model = None
        tool = None
        receipt = None
        if role is Role.MODEL:
            model = calls.model_call(span, dialect, with_results=not self._results_in_spans.get(span.trace_id))
        elif role is Role.TOOL:
            tool = calls.tool_call(span, dialect)
            has_result = tool.result is not None
            if not identity.evaluating and self._results_in_spans.get(span.trace_id) is not has_result:
                self._results_in_spans.put(span.trace_id, has_result)
        elif role is Role.AGENT:
            tool = None if span.root else calls.delegation(span, dialect, identity.agent)
            model = calls.agent_total(span, dialect)
        else:
            receipt = dialect.receipt(span)
        return Step(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_id=span.parent_id,
            root=span.root,
            start=span.start,
            end=span.end,
            service=sender.service,
            identity=identity,
            dialect=dialect.name if recognised else None,
            model=model and self._clean_model_call(model),
            tool=tool and self._clean_tool_call(tool),
            agent_model=self._clean.optional(calls.named_model(span, dialect)) if role is Role.AGENT else None,
            receipt=receipt,
            evaluations=tuple(map(self._clean.evaluation, dialect.evaluations(span))),
            failed=span.error is not None,
            dropped_attributes=span.dropped_attributes > 0,
            local_parent=span.local_parent,
            # One library may make several spans for a model call, but a tool's span is named after the tool.
            recorders=_recorders(dialect.name, span.library, None if role is Role.TOOL else span.name),
            supplement=span.name in dialect.supplement_events,
            instance=sender.instance,
            unread=role is Role.OTHER and lookalikes.looks_like_work(span, in_dialect=recognised),
            linked_traces=_linked_traces(span) if span.links else (),
        )

    def _clean_tool_call(self, call: ToolCall) -> ToolCall:
        name = self._clean.callee(call.name)
        return call if name == call.name else replace(call, name=name)

    def _clean_model_call(self, call: ModelCall) -> ModelCall:
        """A call whose names are clean, as nearly all are, is not copied."""
        model = self._clean.optional(call.model)
        tools = (*call.requested, *call.served, *call.prompt.results)
        if model == call.model and all(self._clean.callee(tool.name) == tool.name for tool in tools):
            return call
        prompt = replace(call.prompt, results=tuple(map(self._clean_tool_call, call.prompt.results)))
        requested = tuple(map(self._clean_tool_call, call.requested))
        served = tuple(map(self._clean_tool_call, call.served))
        return replace(call, model=model, prompt=prompt, requested=requested, served=served)

    def _sender_of(self, span: Span) -> Sender:
        if span.resource is not self._resource:
            self._resource = span.resource
            self._sender = sender_of(span.resource, self._clean)
        return self._sender

    def _prepare(self, span: Span) -> tuple[Span, Dialect, bool]:
        """The span as it is to be read, the dialect to read it with, and whether that dialect recognised it."""
        if self._renames:
            events = tuple(replace(event, attributes=self._renamed(event.attributes)) for event in span.events)
            span = replace(span, attributes=self._renamed(span.attributes), events=events)
        if self._length_limit and not span.length_limit:
            span = replace(span, length_limit=self._length_limit)
        dialect = _dialect_of(_MARKERS.intersection(span.attributes), span.library[:_MAX_LIBRARY_CHARS])
        if dialect is None:
            return span, DIALECTS[-1], False
        return dialect.normalised(span), dialect, True

    def _renamed(self, attributes: Attributes) -> Attributes:
        return {**{new: attributes[own] for own, new in self._renames.items() if own in attributes}, **attributes}


@lru_cache(maxsize=256)
def _dialect_of(markers: frozenset[str], library: str) -> Dialect | None:
    for dialect in DIALECTS:
        # A span that was made from a log record has its dialect's name for a library.
        if library == dialect.name or library.startswith(dialect.libraries) or not markers.isdisjoint(dialect.markers):
            return dialect
    return None


@lru_cache(maxsize=256)
def _recorders(dialect: str, library: str, span_name: str | None) -> tuple[int]:
    """Cached, so that the calls of all runs share one tuple."""
    return (hash((dialect, library, span_name)),)


def _linked_traces(span: Span) -> tuple[int, ...]:
    return tuple(trace_id for trace_id, _ in span.links[:_MAX_LINKS] if trace_id != span.trace_id)
