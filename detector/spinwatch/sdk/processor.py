"""The span processor."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from spinwatch.bounded import size_of
from spinwatch.dialects import evaluations
from spinwatch.error_log import log
from spinwatch.errors import SettingsError
from spinwatch.model.events import Exporter
from spinwatch.model.spans import LogRecord
from spinwatch.runtime.baseline_sync import Exchange
from spinwatch.runtime.detector import Detector
from spinwatch.runtime.reloading import reload_settings
from spinwatch.sdk.exits import ChildExit, PoolWorker
from spinwatch.sdk.live import Ended, attributes_of, events_of, has_links
from spinwatch.sdk.open_spans import Node, OpenSpans
from spinwatch.sdk.worker import Worker
from spinwatch.settings import Settings
from spinwatch.settings.root import load_from, source_of

_SHUTDOWN_MILLIS = 5_000

live: weakref.WeakSet[LoopDetectorProcessor] = weakref.WeakSet()
"""The processors that are running in this process."""


class LoopDetectorProcessor(SpanProcessor):
    """Watches agent spans for loops, and hands its events to `exporters`.

    It opens no port and writes no file. `on_start` and `on_end` run on the host's threads, where they
    only note the span; they never raise, and block only in a `PoolWorker`. Without `settings`, they are loaded from
    `spinwatch.toml` and the environment.
    """

    def __init__(self, settings: Settings | None = None, exporters: Iterable[Exporter] = ()) -> None:
        try:
            self._settings = Settings.load() if settings is None else settings.checked()
        except SettingsError as error:
            log.error("spinwatch: %s; using the default settings", error)
            self._settings = Settings()
        self._source = source_of(self._settings)
        self._exporters = list(exporters)
        self._open = OpenSpans()
        self._begin().start()
        live.add(self)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if forgotten := self._open.start(span):
                self._worker.detector.drops["open_spans"] += forgotten
        except Exception as error:  # noqa: BLE001 - nothing reaches the host
            self._worker.detector.errors.caught("processor", error)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            context: Any = span.context
            node = self._open.end(context.span_id)
            attributes = attributes_of(span)
            events = events_of(span)
            has_evaluation = events and any(event.name == evaluations.EVENT for event in events)
            if not self._markers.isdisjoint(attributes):
                above = node and node.parent
                while above is not None and not above.has_steps:
                    above.has_steps = True
                    above = above.parent
            elif not (node is None or node.has_steps or has_evaluation or has_links(span)):
                # A span with links may pass a message from one agent's turn to the next. This one is nothing to us.
                self._counters.spans += 1  # threads may lose a count, which only has to grow
                return
            size = size_of(attributes.values())
            for event in events:
                size += size_of(attributes_of(event).values())
            self._worker.offer(Ended(span, attributes, node), context.trace_id, size)
            if has_evaluation or not evaluations.EVALUATOR_MARKERS.isdisjoint(attributes):
                self._pool_worker.note_verdict()
            if self._pool_worker.has_verdict:
                self._deliver_verdicts(node.parent_span if node else None)
        except Exception as error:  # noqa: BLE001 - nothing reaches the host
            self._worker.detector.errors.caught("processor", error)

    def reload(self, settings: Settings | None = None) -> bool:
        """Take new thresholds, tool settings and prices, by default from where the old ones came.

        Open runs are kept. It never raises: refused settings are logged, the old ones stay, and it returns False.
        """
        detector = self._worker.detector
        taken = reload_settings(detector, partial(load_from, self._source) if settings is None else settings.checked)
        if taken and settings is not None:
            self._source = source_of(settings, beneath=self._source)
        self._settings = detector.engine.context.settings  # for a forked child
        return taken

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until the exporters have every event so far. The gate decides at once on runs that have ended."""
        deadline = time.monotonic() + timeout_millis / 1_000
        worker = self._worker

        def finish() -> None:
            worker.detector.engine.flush()
            worker.detector.advance(time.monotonic())

        try:
            worker.ask(finish, deadline)
        except TimeoutError:
            return self not in live
        return worker.detector.flush(deadline)

    def shutdown(self, timeout_millis: int = _SHUTDOWN_MILLIS) -> None:
        """End every run, deliver the last events and stop, within the time limit. What was left is logged."""
        live.discard(self)
        self._worker.shut_down(timeout_millis / 1_000)

    def _baselines(self) -> Exchange | None:
        return None

    def _deliver_verdicts(self, enclosing: ReadableSpan | None) -> None:
        self._pool_worker.deliver(partial(self.force_flush, _SHUTDOWN_MILLIS), enclosing)

    def _begin(self) -> Worker:
        _child_exit.watch()
        self._pool_worker = PoolWorker()
        worker = Worker(Detector(self._settings, self._exporters, self._baselines()))
        self._worker = worker
        self._markers = worker.detector.pipeline.reader.markers
        self._counters = worker.detector.engine.counters
        weakref.finalize(self, worker.stop).atexit = False
        return worker

    def _restart_in_child(self) -> None:
        """After a fork the threads are gone and the locks may be held. The parent's runs stay the parent's."""
        parent = self._worker
        learned = {key: sketch.buckets for key, sketch in parent.detector.engine.baselines.items()}
        worker = self._begin()
        worker.detector.engine.baselines.adopt(learned)
        worker.chores += parent.chores


def submit_log(processor: LoopDetectorProcessor, record: LogRecord) -> None:
    worker = worker_of(processor)
    size = size_of(record.event.attributes.values())
    worker.offer(partial(worker.detector.pipeline.add_log, record), record.trace_id, size)
    if record.event.name == evaluations.EVENT:
        processor._pool_worker.note_verdict()  # noqa: SLF001 - for this package
    if processor._pool_worker.has_verdict:  # noqa: SLF001 - as above
        current = trace.get_current_span()
        processor._deliver_verdicts(current if isinstance(current, ReadableSpan) else None)  # noqa: SLF001 - as above


def worker_of(processor: LoopDetectorProcessor) -> Worker:
    return processor._worker  # noqa: SLF001 - for this package, and no promise to users


def open_node(processor: LoopDetectorProcessor, span_id: int) -> Node | None:
    return processor._open.get(span_id)  # noqa: SLF001 - as above


def _shut_down_all() -> None:
    for processor in list(live):
        processor.shutdown()


_child_exit = ChildExit(_shut_down_all)


def _after_fork() -> None:
    _child_exit.forked = True
    for processor in list(live):
        try:
            processor._restart_in_child()  # noqa: SLF001 - as above
        except Exception as error:  # noqa: BLE001 - nothing reaches the host
            worker_of(processor).detector.errors.caught("processor", error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
