"""Keep the host's forks out of the moments in which one of Spinwatch's threads holds a lock.

A forked child has its parent's locks, but none of the threads that would let them go. It would wait for ever for a
module that was being imported or a stream that was being written, and keep a file locked for as long as it lives.
"""

from __future__ import annotations

import codecs

# Its own hook takes a lock that those who are waited for may need. A hook that is registered earlier runs later.
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

# Writing a batch or a file takes less. Past this the host's fork goes ahead.
_PATIENCE_SECONDS = 1.0
# A library is imported once, which can take seconds on a busy machine.
_IMPORT_PATIENCE_SECONDS = 10.0


class Forks:
    """Has a fork wait, for a limited time, until no thread is in a `postponed` block."""

    def __init__(self) -> None:
        self.after_in_child()

    @contextmanager
    def postponed(self, seconds: float = _PATIENCE_SECONDS) -> Iterator[None]:
        """A fork waits up to `seconds` for this block, and the block does not begin during a fork."""
        thread = threading.get_ident()
        # Either would wait for itself: a block within a block, and one in another library's hook for the fork.
        if thread in self._patience or thread in self._forking:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._forking)
            self._patience[thread] = seconds
        try:
            yield
        finally:
            with self._changed:
                self._patience.pop(thread, None)
                self._changed.notify_all()

    def postponed_for_import(self) -> AbstractContextManager[None]:
        """For a block that may import a library, on a thread other than the host's."""
        return self.postponed(_IMPORT_PATIENCE_SECONDS)

    def before(self) -> None:
        with self._changed:
            self._forking.add(threading.get_ident())
            self._changed.wait_for(lambda: not self._patience, max(self._patience.values(), default=0))

    def after_in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def after_in_child(self) -> None:
        self._changed = threading.Condition()
        # For each thread that is in a block, how long a fork waits for it.
        self._patience: dict[int, float] = {}
        # The threads whose fork has begun and not ended.
        self._forking: set[int] = set()


# Python imports a codec at its first use, as in a thread's first connection, where no block surrounds it.
for _codec in ("idna", "raw_unicode_escape"):
    codecs.lookup(_codec)

forks = Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=forks.before, after_in_parent=forks.after_in_parent, after_in_child=forks.after_in_child)
