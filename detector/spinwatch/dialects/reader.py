"""Read any span or log record with the dialect that it is in."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict, BoundedLists
from spinwatch.dialects import calls, evaluations, guards, lookalikes, phoenix
from spinwatch.dialects.base import Dialect, Fields
from spinwatch.dialects.genai import CONTENT_EVENTS
from spinwatch.dialects.identity import identify, sender_of
from spinwatch.dialects.layout import MARKERS, Layout, layout_of
from spinwatch.dialects.openinference import OpenInference
from spinwatch.model.rulings import RecordedRuling, is_refusal
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent
from spinwatch.model.steps import UNNAMED_TOOL, Ancestor, Evaluation, Identity, Role, Step
from spinwatch.settings import Settings
from spinwatch.text.basics import label
from spinwatch.text.names import NameCleaner

LOG_EVENTS = frozenset({evaluations.EVENT, *CONTENT_EVENTS})
"""The names of the log events that `Reader.log` reads."""

_SPANS_WITH_LOGS = 2_000
# Some instrumentations log the whole history on every call, and only its end is needed.
_LOGS_PER_SPAN = 64
_LOGGED_BYTES = 32 * 2**20
_MAX_LINKS = 8
_REFUSED_CALLS = 2_000
_MARKERS = MARKERS | evaluations.EVALUATOR_MARKERS | lookalikes.COMMON_KEYS | {guards.RUNG}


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
        self._refused: BoundedDict[str, None] = BoundedDict(_REFUSED_CALLS)
        # Spans in a row nearly always share their resource.
        self._resource: Attributes = {}
        self._sender = sender_of({}, self._clean)
        self.markers = _MARKERS | self._renames.keys()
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
        span, layout, fields = self._prepare(span)
        return Ancestor(
            span_id=span.span_id,
            parent_id=span.parent_id,
            root=span.root,
            start=span.start,
            identity=identify(span, layout.dialect, fields, self._sender, self._clean),
            evaluations=self._evaluations(span, layout.dialect),
            open=not span.end,
            linked_traces=_linked_traces(span),
        )

    def step(self, span: Span) -> Step:
        """Read a span that has ended."""
        if self._logs and (logged := self._logs.take((span.trace_id, span.span_id))):
            span = replace(span, events=(*span.events, *logged))
        span, layout, fields = self._prepare(span)
        dialect = layout.dialect
        clean = self._clean
        identity = identify(span, dialect, fields, self._sender, clean)
        role = identity.role
        if span.name == guards.RULING_SPAN:
            return self._guards_own(span, identity, guards.read_ruling(span.attributes, clean))
        model = None
        tool = None
        agent_model = None
        receipt = None
        unread = False
        if role is Role.MODEL:
            if fields.model is None and guards.was_not_sent(span.attributes):
                return self._guards_own(span, identity)
            with_results = not self._results_in_spans.get(span.trace_id)
            model = calls.model_call(span, dialect, fields, clean, with_results=with_results)
        elif role is Role.TOOL:
            tool = calls.tool_call(span, dialect, fields, clean)
            if is_refusal(tool.result) or tool.call_id in self._refused:
                return self._guards_own(span, identity)
            has_result = tool.result is not None
            if not identity.evaluating and self._results_in_spans.get(span.trace_id) is not has_result:
                self._results_in_spans.put(span.trace_id, has_result)
        elif role is Role.AGENT:
            tool = None if span.root else calls.delegation(span, dialect, fields, identity.agent)
            model = calls.agent_total(span, dialect, fields, clean)
            agent_model = clean.attribute(fields.model)
        else:
            receipt = dialect.receipt(span)
            unread = role is Role.OTHER and lookalikes.looks_like_work(span, in_dialect=layout.recognised)
        supplement = span.name in dialect.supplements
        # One library may make several kinds of span for a call. A tool's own span is named after the tool.
        kind_of_span = None if role is Role.TOOL and not supplement else span.name
        has_evaluations = span.events or fields.evaluation is not None
        # The first arguments go by position: a call with over 15 keywords is compiled to build a dictionary.
        return Step(
            span.trace_id,
            span.span_id,
            span.parent_id,
            span.root,
            span.start,
            span.end,
            self._sender.service,
            identity,
            dialect.name if layout.recognised else None,
            model,
            tool,
            agent_model,
            receipt,
            self._evaluations(span, dialect) if has_evaluations else (),
            failed=span.error is not None,
            dropped_attributes=span.dropped_attributes > 0,
            local_parent=span.local_parent,
            recorders=_recorders(dialect.name, span.library, kind_of_span),
            supplement=supplement,
            unread=unread,
            instance=self._sender.instance,
            linked_traces=_linked_traces(span) if span.links else (),
        )

    def note_refusal(self, call_id: str) -> None:
        """Hear that a guard refused a call, in a stack whose telemetry does not record what the model was told."""
        if known := label(call_id):
            self._refused.put(known, None)

    def tool_name(self, given: str) -> str:
        """A tool's name as its steps have it."""
        return self._clean.callee(label(given) or UNNAMED_TOOL)

    def _guards_own(self, span: Span, identity: Identity, ruling: RecordedRuling | None = None) -> Step:
        """A ruling, or a call that a guard kept from being made. Neither is work that the agent did."""
        return Step(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_id=span.parent_id,
            root=span.root,
            start=span.start,
            end=span.end,
            service=self._sender.service,
            identity=replace(identity, role=Role.OTHER),
            local_parent=span.local_parent,
            ruling=ruling,
        )

    def _prepare(self, span: Span) -> tuple[Span, Layout, Fields[Any]]:
        """The span as it is to be read, how to read it, and its fields. It also sets `_sender` to the span's."""
        if span.resource is not self._resource:
            self._resource = span.resource
            self._sender = sender_of(span.resource, self._clean)
        if self._renames:
            events = tuple(replace(event, attributes=self._renamed(event.attributes)) for event in span.events)
            span = replace(span, attributes=self._renamed(span.attributes), events=events)
        if self._length_limit and not span.length_limit:
            span = replace(span, length_limit=self._length_limit)
        if None in span.attributes.values():  # an empty attribute must not hide another name for the same field
            span = replace(span, attributes={key: value for key, value in span.attributes.items() if value is not None})
        layout = layout_of(span)
        if not span.library and type(layout.dialect) is OpenInference:  # Phoenix keeps no library
            span = phoenix.as_sent(span)
            layout = layout_of(span)
        span = layout.dialect.normalised(span)
        return span, layout, Fields(*map(span.attributes.get, layout.keys))

    def _evaluations(self, span: Span, dialect: Dialect) -> tuple[Evaluation, ...]:
        return tuple(map(self._clean.evaluation, dialect.evaluations(span)))

    def _renamed(self, attributes: Attributes) -> Attributes:
        return {**{new: attributes[own] for own, new in self._renames.items() if own in attributes}, **attributes}


@lru_cache(maxsize=256)
def _recorders(dialect: str, library: str, span_name: str | None) -> tuple[int]:
    """Cached, so that the calls of all runs share one tuple."""
    return (hash((dialect, library, span_name)),)


def _linked_traces(span: Span) -> tuple[int, ...]:
    return tuple(trace_id for trace_id, _ in span.links[:_MAX_LINKS] if trace_id != span.trace_id)
