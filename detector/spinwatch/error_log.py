"""Count what goes wrong inside Spinwatch, and log each kind once."""

from __future__ import annotations

import logging
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, TypeVar

from spinwatch.bounded import BoundedDict
from spinwatch.errors import UserError
from spinwatch.forks import forks
from spinwatch.text.basics import printable

T = TypeVar("T")
R = TypeVar("R")

_KINDS = 256


class _Log(logging.LoggerAdapter[logging.Logger]):
    """Spinwatch's logger. A child that was forked in the middle of a line could never write to that stream."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        is_our_thread = threading.current_thread().name.startswith("spinwatch")  # the host's must not wait
        with forks.postponed() if is_our_thread else nullcontext():
            self.logger.log(level, msg, *args, stacklevel=2, **kwargs)


log = _Log(logging.getLogger("spinwatch"))


class ErrorLog:
    """Counts faults by component, and logs each kind once. It is safe to call from any thread."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._said: BoundedDict[object, None] = BoundedDict(_KINDS)

    def once(self, key: object, message: str) -> None:
        if key not in self._said:
            self._said.put(key, None)
            log.warning("spinwatch: %s", printable(message))

    def caught(self, component: str, error: BaseException) -> None:
        self.counts[component] += 1
        self.once((component, type(error)), f"{component} failed ({describe(error)}); such faults are now only counted")

    def attempt(self, component: str, work: Callable[..., R], *arguments: object) -> R | None:
        """The result of `work`, or None if it failed."""
        try:
            return work(*arguments)
        except Exception as error:  # noqa: BLE001 - the caller must go on
            self.caught(component, error)
            return None

    def each(self, component: str, items: Iterable[T], work: Callable[[T], R]) -> list[R]:
        """The results of `work`, without those of the items that it failed on."""
        results = []
        for item in items:
            try:
                results.append(work(item))
            except Exception as error:  # noqa: BLE001 - one bad item must not cost the others
                self.caught(component, error)
        return results


def describe(error: BaseException) -> str:
    """An error's kind and place. Its message is left out unless it is known not to quote span content."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    place = f" in {frames[-1].name}, line {frames[-1].lineno}" if frames else ""
    return f"{getattr(error, 'sqlite_errorname', type(error).__name__)}{place}"
