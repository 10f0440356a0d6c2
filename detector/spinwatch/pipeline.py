"""The one path from telemetry to the engine. The processor, the receiver and `scan` each put a buffer before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.error_log import ErrorLog
from spinwatch.model.spans import LogRecord, Span
from spinwatch.model.steps import Ancestor, Evaluation, Step

_Read = tuple[Step, Sequence[Ancestor]]


class Ancestry(Protocol):
    """What a way in knows about the spans above those that it hands over."""

    def above(self, span: Span) -> Sequence[Ancestor]:
        """The known spans above this one, nearest first. Only the last may be a root."""

    def ended(self, step: Step) -> None:
        """Hear that a span has been read."""


class Watcher(Protocol):
    """Is shown the steps below one open span, and the evaluations that come apart from their spans."""

    def add(self, step: Step, ancestors: Sequence[Ancestor]) -> None: ...
    def evaluate(self, evaluation: Evaluation) -> None: ...


class Pipeline:
    """Reads spans and log records, and hands them to the engine. It is not thread-safe.

    No method raises: a fault costs the one item that caused it, and goes to `errors`.
    """

    def __init__(self, engine: Engine, errors: ErrorLog) -> None:
        self.engine = engine
        self.reader = Reader(engine.context.settings, engine.counters.drops)
        # By the id of the span that each watches.
        self.watchers: dict[int, Watcher] = {}
        # Goes through the items of each stage. A caller that shares its process may pause between them.
        self.pace: Callable[[Iterable[Any]], Iterable[Any]] = iter
        self._errors = errors

    def add_span(self, span: Span, ancestry: Ancestry) -> None:
        self.add_spans([span], ancestry)

    def add_spans(self, spans: Iterable[Span], ancestry: Ancestry) -> None:
        """In the order that they ended. All are read and then all judged, which the CPU's caches make cheaper."""
        steps = self._errors.each("engine", self.pace(spans), lambda span: self._read(span, ancestry))
        self._errors.each("engine", self.pace(steps), self._judge)

    def add_log(self, record: LogRecord) -> None:
        """Content waits for its span, so it must come before it. An evaluation is judged at once."""
        if (evaluation := self._errors.attempt("engine", self.reader.log, record)) is not None:
            self.add_evaluation(evaluation)

    def add_evaluation(self, evaluation: Evaluation) -> None:
        for judge in (self.engine, *self.watchers.values()):
            self._errors.attempt("engine", judge.evaluate, evaluation)

    def advance(self, now: float) -> None:
        self._errors.attempt("engine", self.engine.advance, now)

    def _read(self, span: Span, ancestry: Ancestry) -> _Read:
        ancestors = ancestry.above(span)
        if span.root and ancestors:
            span = replace(span, root=False)  # its parent is remote, but known
        step = self.reader.step(span)
        ancestry.ended(step)
        return step, ancestors

    def _judge(self, read: _Read) -> None:
        step, ancestors = read
        self.engine.add(step, ancestors)
        if self.watchers:
            for ancestor in ancestors:
                if (watcher := self.watchers.get(ancestor.span_id)) is not None:
                    watcher.add(step, ancestors)
