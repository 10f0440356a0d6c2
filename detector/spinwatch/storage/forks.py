"""Keep a fork from falling inside a use of SQLite.

SQLite notes its locks in the process's memory. A child that is forked while another thread holds one would take the
file to be locked for as long as it lives.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A batch takes less. Past this the host's fork goes ahead, and the child counts its failures to write.
_PATIENCE_SECONDS = 1.0


class OpenConnections:
    """Counts this process's connections, and has a fork wait until there is none."""

    def __init__(self) -> None:
        # Whether this process was forked while a file was open all the same. It could damage the file.
        self.inherited = False
        self._files = 0
        self.reset()

    def reset(self) -> None:
        self.inherited = self.inherited or self._files > 0
        self._changed = threading.Condition()
        self._open = 0
        self._forks = 0

    @contextmanager
    def one_more(self, *, to_file: bool = False) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._open += 1
            self._files += to_file
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._files -= to_file
                self._changed.notify_all()

    def before_fork(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: self._open <= 0, _PATIENCE_SECONDS)

    def after_fork(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


open_connections = OpenConnections()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=open_connections.before_fork,
        after_in_parent=open_connections.after_fork,
        after_in_child=open_connections.reset,
    )
