"""The queue between the host's threads and the worker. It is bounded in jobs and in bytes, and takes no lock."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Generic, TypeVar

J = TypeVar("J")

# A span's own objects, apart from its texts.
_JOB_BYTES = 2_000
# The spans of a guarded trace may fill the queue to this many times its bounds.
_RESERVE = 2


class GuardedTrace:
    """While a guard holds this, its trace's spans get the queue's reserve, and those that miss it are counted here."""

    def __init__(self) -> None:
        self.lost = 0


class JobQueue(Generic[J]):
    """Any thread may put, and whoever holds the detector's lock takes."""

    def __init__(self, max_jobs: int, max_bytes: int) -> None:
        self._max_jobs = max_jobs
        self._max_bytes = max_bytes
        # The waiting jobs. Each carries the running total of bytes put, so that taking it tells how many are left.
        # If two threads race on that total, the queue's size is off only until both jobs are taken.
        self._jobs: deque[tuple[J, int]] = deque()
        self._bytes_put = 0
        self._bytes_taken = 0
        self._guarded: weakref.WeakValueDictionary[int, GuardedTrace] = weakref.WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def fullness(self) -> float:
        """From 0 for empty to 1 for at one of its bounds."""
        return max(len(self._jobs) / self._max_jobs, (self._bytes_put - self._bytes_taken) / self._max_bytes)

    def guard(self, trace_id: int) -> GuardedTrace:
        return self._guarded.setdefault(trace_id, GuardedTrace())

    def has_room_for(self, trace_id: int) -> bool:
        """Whether a full queue still takes one more job of this trace."""
        guarded = self._guarded.get(trace_id)
        if guarded is None:
            return False
        has_room = self.fullness < _RESERVE
        guarded.lost += not has_room
        return has_room

    def put(self, job: J, size: int = 0) -> None:
        self._bytes_put += _JOB_BYTES + size
        self._jobs.append((job, self._bytes_put))

    def take(self) -> J:
        job, self._bytes_taken = self._jobs.popleft()
        return job
