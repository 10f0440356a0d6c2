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
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Writing a batch or importing a library takes less. A block that is older than this holds up no fork.
_BLOCK_SECONDS = 5.0
# A fork takes less, unless it waits for a lock that the block's own thread holds.
_FORK_SECONDS = 1.0


class Forks:
    """Has a fork and a `postponed` block wait for each other, both for a limited time."""

    def __init__(self) -> None:
        self.after_in_child()

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """A block that a fork should not fall in: it uses SQLite, locks a file, logs or may import a library."""
        thread = threading.get_ident()
        # Either would wait for itself: a block within a block, and one in another library's hook for the fork.
        if thread in self._blocks or thread in self._forking:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._forking, _FORK_SECONDS)
            self._blocks[thread] = time.monotonic() + _BLOCK_SECONDS
        try:
            yield
        finally:
            with self._changed:
                self._blocks.pop(thread, None)
                self._changed.notify_all()

    def before(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._forking.add(thread)
            latest = time.monotonic() + _BLOCK_SECONDS
            while (seconds := min(self._end_of_blocks(other_than=thread), latest) - time.monotonic()) > 0:
                self._changed.wait(seconds)

    def after_in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def after_in_child(self) -> None:
        self._changed = threading.Condition()
        # For each thread that is in a block, until when a fork waits for it.
        self._blocks: dict[int, float] = {}
        # The threads whose fork has begun and not ended.
        self._forking: set[int] = set()

    def _end_of_blocks(self, other_than: int) -> float:
        return max((end for thread, end in self._blocks.items() if thread != other_than), default=0.0)


# Python imports a codec at its first use, as in a thread's first connection, where no block surrounds it.
for _codec in ("idna", "raw_unicode_escape"):
    codecs.lookup(_codec)

forks = Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=forks.before, after_in_parent=forks.after_in_parent, after_in_child=forks.after_in_child)
