"""The level of repetition: repeats raise it and news lowers it.

So a cycle raises it, while repeats that are spread through real work do not.
"""

from __future__ import annotations

# This many attempts in a row that bring news are progress, however high the level was.
_RECOVERY = 3
_MIN_RELIEF = 0.3
# From this many medians of cost on, the level counts for more, up to this many times as much.
_COSTLY_RATIO = 1.5
_MAX_SCALE = 2.0


def scale_for(cost: float, median: float | None) -> float:
    """Patience falls as a run gets dear."""
    return min(max(cost / (_COSTLY_RATIO * median), 1.0), _MAX_SCALE) if median else 1.0


class Level:
    """A running sum of weights that never falls below zero. Its unit is one plain repeat."""

    __slots__ = ("_before_batch", "_change", "_news_in_a_row", "value")

    def __init__(self) -> None:
        self.value = 0.0
        self._before_batch = 0.0
        self._change = 0.0
        self._news_in_a_row = 0

    def add(self, change: float, *, fade: float, in_batch: bool) -> bool:
        """Add an attempt, once the share `fade` of the level is gone.

        A batch counts as its least repeated call, so returns whether this one counts.
        """
        if not in_batch:
            self._before_batch = self.value * (1 - fade)
        elif change >= self._change:
            return False
        self._change = change
        self._news_in_a_row = self._news_in_a_row + 1 if change <= -_MIN_RELIEF else 0
        self.value = 0.0 if self._news_in_a_row >= _RECOVERY else max(self._before_batch + change, 0.0)
        return True

    def scale(self, factor: float) -> None:
        self.value *= factor
        self._before_batch *= factor

    def reset(self) -> None:
        self.value = 0.0
        self._before_batch = 0.0
