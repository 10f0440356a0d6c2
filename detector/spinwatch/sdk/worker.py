"""The thread that does the processor's work, so that the host's threads only append to a queue."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from spinwatch.error_log import log
from spinwatch.runtime.detector import Detector
from spinwatch.sdk.job_queue import JobQueue
from spinwatch.sdk.live import Ended, LiveSpans
from spinwatch.text.basics import plural

T = TypeVar("T")
Job = Ended | Callable[[], object]

# Waking a thread costs the host more than a span does, so the worker looks for work by itself, unless the queue is
# this full.
_POLL_SECONDS = 0.1
_WAKE_AT = 1 / 16
_JOBS_PER_LOCK = 128
# So many a guard judges on its own thread, which may be an event loop's.
_FEW_JOBS = 16
# For how long the worker keeps the interpreter before it lets the host's threads have a turn.
_SLICE_SECONDS = 0.0005
# A busy host keeps the interpreter for 5 ms at each turn, so a worker that is this far behind gives none.
_BEHIND = 1 / 2
# The rest of a shutdown's time is for ending the runs and delivering their events.
_SHARE_FOR_JUDGING = 0.8


class Worker:
    """The processor's buffer before the pipeline: a bounded queue, and the thread that empties it."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.live_spans = LiveSpans(detector.pipeline.reader)
        # Each is called on every round until it returns True.
        self.chores: list[Callable[[], bool]] = []
        limits = detector.settings.limits
        self.queue: JobQueue[Job] = JobQueue(limits.queue_size, limits.queue_bytes)
        self._wake = threading.Event()
        # Whether a caller is waiting for the queue to be emptied.
        self._awaited = False
        self._started = False
        self._stopping = False
        self._judge_until = math.inf
        self._slice_end = 0.0
        self._thread = threading.Thread(target=self._run, name="spinwatch", daemon=True)
        # Whoever takes the thread from this list starts it, which needs no lock.
        self._unstarted = [self._thread]

    def start(self) -> None:
        try:
            self._unstarted.pop().start()
        except IndexError:
            return  # another thread was first

    def offer(self, job: Job, trace_id: int, size: int) -> None:
        """Queue a span or a log record whose texts take `size` bytes, or count its loss. Never blocks."""
        fullness = self.queue.fullness
        if self._stopping or (fullness >= 1 and not self.queue.has_room_for(trace_id)):
            self.detector.drops["after_shutdown" if self._stopping else "queue_full"] += 1
            return
        self.queue.put(job, size)
        if self._unstarted:
            self.start()
        if fullness >= _WAKE_AT and not self._wake.is_set():
            self._wake.set()

    def put(self, job: Callable[[], object]) -> None:
        """Queue one of Spinwatch's own few jobs, which a full queue must not lose. Never blocks."""
        if not self._stopping:
            self.queue.put(job)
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
            self.queue.put(answer)
            self._awaited = True
            self.start()
            self._wake.set()
            done.wait(deadline - time.monotonic())
        if not answers:
            raise TimeoutError
        return answers[0]  # type: ignore[no-any-return]

    def ask_at_once(self, question: Callable[[], T], wait_seconds: float = 0) -> T | None:
        """The same on the caller's thread, which is far cheaper than waking another. None if that would take long."""
        lock = self.detector.lock
        if not (self._started and lock.acquire(timeout=wait_seconds)):
            return None
        slice_end = self._slice_end
        try:
            is_behind = len(self.queue) > _FEW_JOBS or self.queue.fullness >= _WAKE_AT
            if is_behind or self._stopping or self.detector.backlogged:
                return None
            self._slice_end = math.inf
            self._do_batch()  # also if it is empty, since open spans are read anew only in a new batch
            return self.detector.errors.attempt("guard", question)
        finally:
            self.live_spans.next_batch()  # lets go of this batch's spans
            self._slice_end = slice_end
            lock.release()

    def stop(self) -> None:
        """Never blocks: the garbage collector may call it."""
        self._stopping = True

    def shut_down(self, seconds: float) -> None:
        """Judge what there is time for, deliver its events, and say how much was never judged."""
        now = time.monotonic()
        was_running = not self._stopping
        self._judge_until = now + seconds * _SHARE_FOR_JUDGING
        self.stop()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(seconds)
        self.detector.join(now + seconds)
        if was_running:
            self._log_losses()

    def _log_losses(self) -> None:
        drops = self.detector.drops
        losses = {
            "the queue was full (see limits.queue_size and limits.queue_bytes)": drops["queue_full"],
            "the shutdown ran out of time (call force_flush() first)": drops["out_of_time"] + len(self.queue),
        }
        for cause, count in losses.items():
            if count:
                log.warning("spinwatch: stopped with %s never judged, since %s", plural(count, "span"), cause)

    def _run(self) -> None:
        self._attempt(self.detector.start)
        self._started = True
        while not self._stopping:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            self._round()
        self._round()
        while self.queue:
            self.queue.take()
            self.detector.drops["out_of_time"] += 1
        self._attempt(self.detector.close)

    def _round(self) -> None:
        self._slice_end = time.perf_counter() + _SLICE_SECONDS
        for chore in self.chores.copy():
            if self._attempt(chore) is not False:
                self.chores.remove(chore)
        self._attempt(self._advance)
        while self.queue and time.monotonic() < self._judge_until:
            self._wait_for_exporters()
            with self.detector.lock:
                self._do_batch()
                self.live_spans.next_batch()  # lets go of this batch's spans
            self._attempt(self._advance)
        self._awaited = False

    def _wait_for_exporters(self) -> None:
        """Entries are never dropped, so while too many wait, no more are made."""
        while self.detector.backlogged and not self._stopping:
            time.sleep(_POLL_SECONDS)
            self._attempt(self._advance)

    def _advance(self) -> None:
        self.detector.queued = len(self.queue)
        self.detector.advance(time.monotonic())

    def _do_batch(self) -> None:
        self.live_spans.next_batch()
        ended: list[Ended] = []
        # The spans of a batch no longer count against the queue's bounds, so they are a small part of them.
        least_fullness = self.queue.fullness - _WAKE_AT
        for _ in range(min(len(self.queue), _JOBS_PER_LOCK)):
            job = self.queue.take()
            if isinstance(job, Ended):
                ended.append(job)
            else:
                self._add_spans(ended)
                ended.clear()
                self._attempt(job)
            if least_fullness > 0 and self.queue.fullness < least_fullness:
                break
        self._add_spans(ended)

    def _add_spans(self, ended: list[Ended]) -> None:
        spans = self.detector.errors.each("engine", self._in_slices(ended), self.live_spans.take)
        self.detector.pipeline.add_spans(spans, self.live_spans, self._in_slices)

    def _in_slices(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the interpreter now and then between items, unless someone is waiting for the worker."""
        for item in items:
            if not (self._awaited or self._stopping) and time.perf_counter() > self._slice_end:
                if self.queue.fullness < _BEHIND:
                    time.sleep(0)
                self._slice_end = time.perf_counter() + _SLICE_SECONDS
            yield item

    def _attempt(self, work: Callable[[], object]) -> object:
        return self.detector.errors.attempt("engine", work)
