"""The median cost of each task type, in a sketch that is bounded, mergeable and follows drift."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

Key = tuple[str, str]
"""A service and a task type."""
Buckets = dict[int, float]
"""Runs by the logarithm of their tokens."""

# Neighbouring buckets are 2% apart, so the median is right to 1%.
_GROWTH = 1.02
MAX_BUCKET = 1_500
# Past this many runs all weights are halved, so the last few hundred runs decide.
_MAX_WEIGHT = 400.0
_MIN_WEIGHT = 0.001
# A runaway counts this much: a storm of them cannot become normal, yet a lasting change does in the end.
RUNAWAY_WEIGHT = 0.01


def merged(base: Mapping[int, float], more: Mapping[int, float]) -> Buckets:
    """`base` with `more` added. Older runs fade to make room for newer ones."""
    added = sum(more.values())
    fade = 1.0
    while sum(base.values()) * fade + added > _MAX_WEIGHT and fade > _MIN_WEIGHT:
        fade /= 2
    result = {bucket: weight * fade for bucket, weight in base.items() if weight * fade >= _MIN_WEIGHT}
    for bucket, weight in more.items():
        result[bucket] = result.get(bucket, 0.0) + weight
    return result


def surplus(oldest_first: Iterable[tuple[Key, Mapping[int, float]]], keep: int) -> list[Key]:
    """The baselines to forget so that `keep` are left.

    The service that has the most gives them up, so that a noisy one crowds out no other. Of its older half, those
    with the fewest runs go first, so that its own established task types stay and its new ones can warm up.
    """
    by_service: dict[str, list[tuple[float, int, Key]]] = {}
    count = 0
    for count, (key, buckets) in enumerate(oldest_first, 1):
        by_service.setdefault(key[0], []).append((sum(buckets.values()), count, key))
    turns = []
    for own in by_service.values():
        older = (len(own) + 1) // 2
        in_turn = sorted(own[:older]) + own[older:]
        turns += [(turn - len(own), age, key) for turn, (_, age, key) in enumerate(in_turn)]
    return [key for *_, key in sorted(turns)[: max(count - keep, 0)]]


class Sketch:
    """The costs of one task type's finished runs, and their median."""

    __slots__ = ("buckets", "median", "runs")

    def __init__(self, buckets: Buckets) -> None:
        self.buckets = buckets
        self.runs = sum(buckets.values())
        self.median = 0.0
        below = 0.0
        for bucket in sorted(buckets):
            below += buckets[bucket]
            if below >= self.runs / 2:
                self.median = _GROWTH**bucket
                break

    def is_warm(self, min_runs: int) -> bool:
        return self.runs >= min_runs - 1e-6  # weights are sums of floats


class Baselines:
    """Sketches by key, and what was learned since they were last shared with a store."""

    def __init__(self, size: int) -> None:
        self._size = size
        # The one that last learned a run is last.
        self._sketches: dict[Key, Sketch] = {}
        # Its keys are among those of the sketches.
        self._unshared: dict[Key, Buckets] = {}

    def get(self, key: Key) -> Sketch | None:
        return self._sketches.get(key)

    def items(self) -> Iterator[tuple[Key, Sketch]]:
        return iter(self._sketches.items())

    def learn(self, key: Key, tokens: float, weight: float) -> int:
        """Add a finished run, and return how many baselines were forgotten to make room."""
        run = {min(round(math.log(max(tokens, 1), _GROWTH)), MAX_BUCKET): weight}
        known = self._sketches.pop(key, None)
        self._sketches[key] = Sketch(merged(known.buckets if known else {}, run))
        self._unshared[key] = merged(self._unshared.pop(key, {}), run)
        return self._make_room()

    def take_unshared(self) -> dict[Key, Buckets]:
        taken = dict(self._unshared)
        self._unshared.clear()
        return taken

    def give_back(self, taken: Mapping[Key, Buckets]) -> None:
        """Undo `take_unshared` after the store could not be reached."""
        for key, buckets in taken.items():
            if key in self._sketches:
                self._unshared[key] = merged(buckets, self._unshared.get(key, {}))

    def adopt(self, shared: Mapping[Key, Buckets]) -> None:
        """Take over a store's sketches, keeping what was learned while it was being asked."""
        for key, buckets in shared.items():
            sketch = Sketch(merged(buckets, self._unshared.get(key, {})))
            known = self._sketches.get(key)
            # A store that came back empty must not send a warm baseline back to warming up.
            if known is None or sketch.runs >= min(known.runs, _MAX_WEIGHT / 4):
                self._sketches[key] = sketch
        self._make_room()

    def _make_room(self) -> int:
        if len(self._sketches) <= self._size:
            return 0
        # Choosing walks over all of them, so several go at once.
        held = ((key, sketch.buckets) for key, sketch in self._sketches.items())
        forgotten = surplus(held, keep=self._size - self._size // 16)
        for key in forgotten:
            del self._sketches[key]
            self._unshared.pop(key, None)
        return len(forgotten)
