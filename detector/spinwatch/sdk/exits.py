"""Keep the entries of a worker process that ends without running `atexit`, and so without the SDK's shutdown."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from opentelemetry.sdk.trace import ReadableSpan

from spinwatch.error_log import log


class ChildExit:
    """Calls `shut_down` before a child process leaves by `os._exit`, as those of multiprocessing, Celery and RQ do.

    That function has no hook, so it is wrapped. In a main process it means "abort", and is left alone.
    """

    def __init__(self, shut_down: Callable[[], None]) -> None:
        self.forked = False
        self._shut_down = shut_down
        self._real_exit: Callable[[int], NoReturn] | None = None

    def watch(self) -> None:
        """Call this when a processor begins."""
        if self._real_exit is not None or not (self.forked or _is_multiprocessing_child()):
            return
        real_exit = self._real_exit = os._exit

        def exit_after_shutdown(status: int) -> NoReturn:
            with suppress(BaseException):  # whatever happens, the caller must not go on
                self._shut_down()
            real_exit(status)

        os._exit = exit_after_shutdown


class PoolWorker:
    """In a daemonic child, delivers what came of a verdict before the job that got it returns.

    Such a child is killed by a signal, as at the end of `with Pool()`, so nothing of it runs at exit. A signal handler
    would be worse than this wait: with one, a child that is busy in native code could not be terminated.
    """

    def __init__(self) -> None:
        self.has_verdict = False
        self._began = time.time_ns()
        self._gave_up = False

    def note_verdict(self) -> None:
        self.has_verdict = not self._gave_up and _is_multiprocessing_child() and _is_daemonic()

    def deliver(self, flush: Callable[[], bool], enclosing: ReadableSpan | None) -> None:
        """Flush, unless the job goes on in the `enclosing` span. One from before the fork is the parent's."""
        if enclosing is not None and not enclosing.end_time and (enclosing.start_time or 0) >= self._began:
            return
        self.has_verdict = False
        if not flush():
            self._gave_up = True
            log.warning("spinwatch: the exporters are too slow to wait for, so this worker may lose entries at exit")


def _is_multiprocessing_child() -> bool:
    module = sys.modules.get("multiprocessing.process")
    return module is not None and module.parent_process() is not None


def _is_daemonic() -> bool:
    return bool(sys.modules["multiprocessing.process"].current_process().daemon)
