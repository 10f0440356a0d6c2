"""Notice a schedule or a queue that runs one failing job again and again."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.novelty.course import Course
from spinwatch.novelty.features import Rerun

_JOBS = 2_000
# A daily job still counts.
_MAX_PAUSE_SECONDS = 25 * 3_600


class _Failure(Struct, frozen=True, gc=False):
    """The latest run that began in one way and failed."""

    steps: int
    end: float
    times: int


class Reruns:
    """Failed runs, by their task type and by how they began."""

    def __init__(self) -> None:
        self._failures: BoundedDict[int, _Failure] = BoundedDict(_JOBS)

    def add(self, task: tuple[str, str], course: Course, start: float, end: float) -> Rerun | None:
        """Note a finished run. A run that begins alike and takes another course ends the series."""
        if course.opening is None or course.steps is None:
            return None
        key = hash((task, course.opening))
        before = self._failures.pop(key, None)
        if not course.failed:
            return None
        again = before is not None and before.steps == course.steps and 0 <= start - before.end <= _MAX_PAUSE_SECONDS
        times = before.times + 1 if before and again else 1
        self._failures.put(key, _Failure(course.steps, end, times))
        return Rerun(tool=course.last_tool, times=times) if again else None
