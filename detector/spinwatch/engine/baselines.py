"""What each task type's runs cost, in a sketch that is bounded, mergeable and follows drift."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from msgspec import Meta

from spinwatch.model.costs import UsualCost

Key = tuple[str, str]
"""A service and a task type."""
Buckets = dict[int, float]
"""Weights by the logarithm of a run's tokens. They add up to the number of runs, and recent runs weigh more."""

# Neighbouring buckets are 2% apart, so the median is right to 1%.
_GROWTH = 1.02
MAX_BUCKET = 1_500
StoredBuckets = dict[Annotated[int, Meta(ge=0, le=MAX_BUCKET)], Annotated[float, Meta(ge=0, le=1e9)]]
# The count of runs stops here.
_MAX_RUNS = 400.0
# A run's weight halves with this many later runs, so the median follows a change of level after as many.
_HALF_LIFE_RUNS = 24
_HIGH_SHARE = 0.05
# One run keeps this share of the weight for about 120 later runs, and an earlier level for about 240.
_HIGHEST_SHARE = 0.001
_FORGOTTEN_SHARE = 0.00002
# A run that was critical for its cost counts this much. So a lone one excuses no other, while three in a row,
# or a steady one run in fifteen, show a new kind of job.
RUNAWAY_WEIGHT = 0.015


def merged(older: Mapping[int, float], newer: Mapping[int, float]) -> Buckets:
    """One set of weights for the runs of both, in which the older ones have faded."""
    older_runs = sum(older.values())
    newer_runs = sum(newer.values())
    if not (older_runs and newer_runs):
        return dict(newer if newer_runs else older)
    runs = min(older_runs + newer_runs, _MAX_RUNS)
    older_share = min(older_runs / (older_runs + newer_runs), 0.5 ** (newer_runs / _HALF_LIFE_RUNS))
    fade = runs * older_share / older_runs
    result = {bucket: weight * fade for bucket, weight in older.items() if weight * fade >= runs * _FORGOTTEN_SHARE}
    scale = (runs - sum(result.values())) / newer_runs
    for bucket, weight in newer.items():
        result[bucket] = result.get(bucket, 0.0) + weight * scale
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
    """The costs of one task type's cleanly finished runs, and the figures that a run is held to."""

    __slots__ = ("buckets", "usual")

    def __init__(self, buckets: Buckets) -> None:
        self.buckets = buckets
        runs = sum(buckets.values())
        dearest_first = sorted(buckets.items(), reverse=True)
        self.usual = UsualCost(
            runs=runs,
            median=_cost_past(dearest_first, runs * 0.5),
            high=_cost_past(dearest_first, runs * _HIGH_SHARE),
            highest=_cost_past(dearest_first, runs * _HIGHEST_SHARE),
        )


def _cost_past(dearest_first: list[tuple[int, float]], weight: float) -> float:
    """The highest cost that is left once this much weight is taken off the dear end."""
    for bucket, own in dearest_first:
        weight -= own
        if weight < -1e-9:
            return _GROWTH**bucket
    return 0.0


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
            if known is None or sketch.usual.runs >= min(known.usual.runs, _MAX_RUNS / 4):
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
