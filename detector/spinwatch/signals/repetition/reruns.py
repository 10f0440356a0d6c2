"""Notice a schedule or a queue that runs one failing job again and again."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.signals.base import Observation, Repeat
from spinwatch.signals.repetition.features import RerunFeatures
from spinwatch.signals.repetition.path import PathDigest
from spinwatch.signals.repetition.weights import Weights, weigh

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

    def add(self, task: tuple[str, str], path: PathDigest, run: Observation, weights: Weights) -> Repeat | None:
        """Note a finished run. A run that begins alike and takes another path ends the series."""
        if path.opening is None or path.steps is None:
            return None
        key = hash((task, path.opening))
        before = self._failures.pop(key, None)
        if not path.failed:
            return None
        times = 1
        if before is not None and before.steps == path.steps and 0 <= run.start - before.end <= _MAX_PAUSE_SECONDS:
            times += before.times
        self._failures.put(key, _Failure(path.steps, run.end, times))
        if times == 1:
            return None
        return weigh(RerunFeatures(tool=path.last_tool, times=times), run.settings, weights)
