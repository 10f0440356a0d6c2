"""The one path from telemetry to the engine. The processor, the receiver and `scan` each put a buffer before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.error_log import ErrorLog
from spinwatch.model.spans import LogRecord, Span
from spinwatch.model.steps import Ancestor, Evaluation, Step

_Read = tuple[Step, Sequence[Ancestor]]
Pace = Callable[[Iterable[Any]], Iterable[Any]]
"""Goes through some items. A caller that shares its process may pause between them."""


class Ancestry(Protocol):
    """What a way in knows about the spans above those that it hands over."""

    def above(self, span: Span) -> Sequence[Ancestor]:
        """The known spans above this one, nearest first. Only the last may be a root."""

    def ended(self, step: Step) -> None:
        """Hear that a span has been read."""


class Pipeline:
    """Reads spans and log records, and hands them to the engine. It is not thread-safe.

    No method raises: a fault costs the one item that caused it, and goes to `errors`.
    """

    def __init__(self, engine: Engine, errors: ErrorLog) -> None:
        self.engine = engine
        self.reader = Reader(engine.context.settings, engine.counters.drops)
        self._errors = errors

    def add_span(self, span: Span, ancestry: Ancestry) -> None:
        self.add_spans([span], ancestry)

    def add_spans(self, spans: Iterable[Span], ancestry: Ancestry, pace: Pace = iter) -> None:
        """In the order that they ended. All are read and then all judged, which the CPU's caches make cheaper."""
        steps = self._errors.each("engine", pace(spans), partial(self._read, ancestry))
        self._errors.each("engine", pace(steps), lambda read: self.engine.add(*read))

    def add_log(self, record: LogRecord) -> None:
        """Content waits for its span, so it must come before it. An evaluation is judged at once."""
        if (evaluation := self._errors.attempt("engine", self.reader.log, record)) is not None:
            self.add_evaluation(evaluation)

    def add_evaluation(self, evaluation: Evaluation) -> None:
        self._errors.attempt("engine", self.engine.evaluate, evaluation)

    def advance(self, now: float) -> None:
        self._errors.attempt("engine", self.engine.advance, now)

    def _read(self, ancestry: Ancestry, span: Span) -> _Read:
        ancestors = ancestry.above(span)
        if span.root and ancestors:
            span = replace(span, root=False)  # its parent is remote, but known
        step = self.reader.step(span)
        ancestry.ended(step)
        return step, ancestors
