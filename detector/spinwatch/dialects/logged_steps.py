"""Turn the log events of a stack that logs its steps into spans, so that nothing after this knows the difference."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.dialects import DIALECTS
from spinwatch.dialects.base import Dialect
from spinwatch.dialects.values import as_flag, as_number, as_text, first
from spinwatch.model.spans import Attributes, LogRecord, Span
from spinwatch.model.steps import Role
from spinwatch.text.basics import label, stable_id

_BY_EVENT = {
    event: dialect
    for dialect in DIALECTS
    for event in (*dialect.step_events, *dialect.request_events, *dialect.prompt_events)
}
_CONVERSATIONS = 2_000
# A request event may hold a whole history, so fewer are kept, and none that is huge.
_REQUESTS = 32
_MAX_REQUEST_CHARS = 2**20


class _Position(Struct, frozen=True):
    """Where a conversation's steps go when their records have no trace context."""

    trace_id: int
    parent_id: int
    # Whether the stack makes spans too, of which this is one.
    traced: bool


class LoggedSteps:
    """Makes a span of each log record that tells of a step. It needs the records in the order that they were sent."""

    def __init__(self) -> None:
        self._positions: BoundedDict[str, _Position] = BoundedDict(_CONVERSATIONS)
        self._requests: BoundedDict[str, Attributes] = BoundedDict(_REQUESTS)

    def spans(self, records: Iterable[LogRecord]) -> list[Span]:
        """The steps that these records tell of. One has a `local_parent` if the stack makes spans too."""
        return [span for span in map(self._span, records) if span is not None]

    def _span(self, record: LogRecord) -> Span | None:
        event = record.event
        dialect = _BY_EVENT.get(event.name)
        conversation = dialect and label(first(event.attributes, dialect.keys.conversation))
        if dialect is None or not conversation:
            return None
        position = self._position(record, conversation, is_prompt=event.name in dialect.prompt_events)
        if event.name in dialect.request_events:
            kept = {key: value for key, value in event.attributes.items() if key in dialect.keys.input}
            if sum(len(as_text(value) or "") for value in kept.values()) <= _MAX_REQUEST_CHARS:
                self._requests.put(conversation, kept)
        if event.name not in dialect.step_events or not dialect.is_step(event):
            return None
        attributes = event.attributes
        if dialect.step_events[event.name] is Role.MODEL:
            attributes = {**self._requests.pop(conversation, {}), **attributes}
        return _as_span(record, attributes, dialect, position)

    def _position(self, record: LogRecord, conversation: str, *, is_prompt: bool) -> _Position:
        position = self._positions.get(conversation)
        if record.trace_id and record.span_id:
            position = _Position(record.trace_id, record.span_id, traced=True)
        elif position is None or is_prompt:
            # A made-up trace for each prompt, whose root never comes.
            trace_id = int(stable_id(conversation, record.event.time), 16)
            position = _Position(trace_id, trace_id >> 64, traced=False)
        self._positions.put(conversation, position)
        return position


def _as_span(record: LogRecord, attributes: Attributes, dialect: Dialect, position: _Position) -> Span:
    event = record.event
    seconds = max(as_number(attributes.get("duration_ms")) or 0, 0) / 1_000
    failed = not as_flag(attributes.get("success", True)) or event.name.endswith("_error")
    error = as_text(attributes.get("error")) or ""
    # A record that is sent again gets the same id, and is dropped like any span that is.
    own = first(attributes, (*dialect.keys.call_id, "event.sequence", *dialect.keys.arguments))
    conversation = first(attributes, dialect.keys.conversation)
    return Span(
        trace_id=position.trace_id,
        span_id=int(stable_id(conversation, event.name, event.time, own)[:16], 16),
        parent_id=position.parent_id,
        name=event.name,
        start=event.time - seconds,
        end=event.time,
        attributes=attributes,
        resource=record.resource,
        error=error if failed else None,
        local_parent=position.traced,
        library=dialect.name,
    )
