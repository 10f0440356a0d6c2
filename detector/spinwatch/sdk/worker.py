"""The thread that does the processor's work, so that the host's threads only append to a queue."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from opentelemetry.sdk.trace import ReadableSpan

from spinwatch.model.spans import LogRecord
from spinwatch.model.steps import Ancestor, Evaluation, Step
from spinwatch.runtime.detector import Detector
from spinwatch.sdk.live import Converter, Node

T = TypeVar("T")
Ended = tuple[ReadableSpan, Node | None]
Job = Ended | Callable[[], object]

# Waking a thread costs the host more than a span does, so the worker looks for work by itself.
_POLL_SECONDS = 0.1
_WAKE_AT = 256
_JOBS_PER_LOCK = 128


class Watcher(Protocol):
    """Is shown the steps below one open span, and the evaluations that come as logs."""

    def add(self, step: Step, ancestors: Sequence[Ancestor]) -> None: ...
    def evaluate(self, evaluation: Evaluation) -> None: ...


class Worker:
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.converter = Converter(detector.reader)
        # Each is called on every round until it returns True.
        self.chores: list[Callable[[], bool]] = []
        # By the id of the span that each watches.
        self.watchers: dict[int, Watcher] = {}
        self._jobs: deque[Job] = deque()
        self._room = detector.settings.limits.queue_size
        self._wake = threading.Event()
        self._stopping = False
        self._unstarted = [threading.Thread(target=self._run, name="spinwatch", daemon=True)]
        self._thread = self._unstarted[0]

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
        self._safely(self.detector.start)
        while not self._stopping:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            self._round()
        self._round()
        self._safely(self.detector.close)

    def _round(self) -> None:
        jobs, detector = self._jobs, self.detector
        for chore in self.chores.copy():
            if self._safely(chore) is not False:
                self.chores.remove(chore)
        while True:
            with detector.lock:
                waiting = min(len(jobs), _JOBS_PER_LOCK)
                self.converter.next_batch()
                ended: list[Ended] = []
                for _ in range(waiting):
                    if isinstance(job := jobs.popleft(), tuple):
                        ended.append(job)
                    else:
                        self._take(ended)
                        ended.clear()
                        self._safely(job)
                self._take(ended)
            detector.queued = len(jobs)
            self._safely(detector.tick)
            if not jobs:
                return

    def _take(self, ended: list[Ended]) -> None:
        """Stage by stage, which the CPU's caches make a tenth cheaper than span by span."""
        each, convert, read = self.detector.errors.each, self.converter.span, self.detector.reader.step
        spans = each("engine", ended, lambda job: (convert(*job), job[1]))
        steps = each("engine", spans, lambda job: (read(job[0]), job[1]))
        each("engine", steps, self._judge)

    def _judge(self, job: tuple[Step, Node | None]) -> None:
        step, node = job
        ancestors = self.converter.ancestors(node and node.parent)
        self.detector.engine.add(step, ancestors)
        for ancestor in ancestors if self.watchers else ():
            if (watcher := self.watchers.get(ancestor.span_id)) is not None:
                watcher.add(step, ancestors)

    def log(self, record: LogRecord) -> None:
        if (evaluation := self.detector.log(record)) is not None:
            for watcher in list(self.watchers.values()):
                watcher.evaluate(evaluation)

    def _safely(self, work: Callable[[], object]) -> object:
        try:
            return work()
        except Exception as error:  # noqa: BLE001 - this thread must go on
            self.detector.errors.caught("engine", error)
            return None
