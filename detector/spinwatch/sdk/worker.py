"""The thread that does the processor's work, so that the host's threads only append to a queue."""

from __future__ import annotations

import importlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from opentelemetry.sdk.trace import ReadableSpan

from spinwatch.runtime.detector import Detector
from spinwatch.sdk.live import LiveSpans, Node

T = TypeVar("T")
Ended = tuple[ReadableSpan, Node | None]
Job = Ended | Callable[[], object]

# Waking a thread costs the host more than a span does, so the worker looks for work by itself.
_POLL_SECONDS = 0.1
_WAKE_AT = 256
_JOBS_PER_LOCK = 128


class Worker:
    """The processor's buffer before the pipeline: a bounded queue, and the thread that empties it."""

    def __init__(self, detector: Detector) -> None:
        # NumPy is loaded now, and not on the thread: a fork in the middle of an import leaves the child half a module.
        importlib.import_module("spinwatch.novelty.meter")
        self.detector = detector
        self.live_spans = LiveSpans(detector.pipeline.reader)
        # Each is called on every round until it returns True.
        self.chores: list[Callable[[], bool]] = []
        self._jobs: deque[Job] = deque()
        self._room = detector.settings.limits.queue_size
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="spinwatch", daemon=True)
        # Whoever takes the thread from this list starts it, which needs no lock.
        self._unstarted = [self._thread]

    def start(self) -> None:
        try:
            self._unstarted.pop().start()
        except IndexError:
            return  # another thread was first

    def put(self, job: Job, *, always: bool = False) -> None:
        """Never blocks. `always` is for a guard's own few jobs, which a full queue must not lose."""
        waiting = len(self._jobs)
        if (waiting >= self._room and not always) or self._stopping:
            self.detector.drops["after_shutdown" if self._stopping else "queue_full"] += 1
            return
        self._jobs.append(job)
        if waiting == _WAKE_AT:
            self._wake.set()
        elif self._unstarted:
            self.start()

    def ask(self, question: Callable[[], T], deadline: float) -> T:
        """Run `question` on the worker's thread, after every job so far. Raises TimeoutError."""
        answers: list[Any] = []
        done = threading.Event()

        def answer() -> None:
            try:
                answers.append(question())
            finally:
                done.set()

        if not self._stopping:
            self._jobs.append(answer)
            self.start()
            self._wake.set()
            done.wait(deadline - time.monotonic())
        if not answers:
            raise TimeoutError
        return answers[0]  # type: ignore[no-any-return]

    def stop(self) -> None:
        """Never blocks: the garbage collector may call it."""
        self._stopping = True

    def join(self, deadline: float) -> None:
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))
        self.detector.join(deadline)

    def _run(self) -> None:
        self._attempt(self.detector.start)
        while not self._stopping:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            self._round()
        self._round()
        self._attempt(self.detector.close)

    def _round(self) -> None:
        for chore in self.chores.copy():
            if self._attempt(chore) is not False:
                self.chores.remove(chore)
        self._attempt(self._advance)
        while self._jobs:
            self._wait_for_exporters()
            with self.detector.lock:
                self._do_batch()
            self._attempt(self._advance)

    def _wait_for_exporters(self) -> None:
        """Entries are never dropped, so while too many wait, no more are made."""
        while self.detector.backlogged and not self._stopping:
            time.sleep(_POLL_SECONDS)
            self._attempt(self._advance)

    def _advance(self) -> None:
        self.detector.queued = len(self._jobs)
        self.detector.advance(time.monotonic())

    def _do_batch(self) -> None:
        waiting = min(len(self._jobs), _JOBS_PER_LOCK)
        self.live_spans.next_batch()
        ended: list[Ended] = []
        for _ in range(waiting):
            job = self._jobs.popleft()
            if isinstance(job, tuple):
                ended.append(job)
                continue
            self._add_spans(ended)
            ended.clear()
            self._attempt(job)
        self._add_spans(ended)
        self.live_spans.next_batch()  # lets go of this batch's spans

    def _add_spans(self, ended: list[Ended]) -> None:
        spans = self.detector.errors.each("engine", ended, self.live_spans.take)
        self.detector.pipeline.add_spans(spans, self.live_spans)

    def _attempt(self, work: Callable[[], object]) -> object:
        return self.detector.errors.attempt("engine", work)
