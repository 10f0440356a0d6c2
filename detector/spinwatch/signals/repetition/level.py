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
# Weak signs must come close together: over a long run of healthy work, enough of them add up to anything.
_FADE = 0.12


def scale_for(cost: float, median: float | None) -> float:
    """Patience falls as a run gets dear."""
    return min(max(cost / (_COSTLY_RATIO * median), 1.0), _MAX_SCALE) if median else 1.0


def fade_of(change: float, patience: float) -> float:
    """Nothing fades before an attempt that is as good as a plain repeat, so that the level counts those exactly."""
    return 0.0 if change * patience >= 1 - 1e-9 else _FADE / patience


class Level:
    """Running sums that never fall below zero. Their unit is one plain repeat."""

    __slots__ = ("_before_batch", "_change", "_news_in_a_row", "duration", "value")

    def __init__(self) -> None:
        # How stuck the agent is now, and for how long it has been: the same sum, with no fading and no reset.
        self.value = 0.0
        self.duration = 0.0
        self._before_batch = 0.0, 0.0
        self._change = 0.0
        self._news_in_a_row = 0

    def add(self, change: float, patience: float, *, in_batch: bool) -> bool:
        """Add an attempt. A batch counts as its least repeated call, so returns whether this one counts."""
        if not in_batch:
            self._before_batch = self.value and self.value * (1 - fade_of(change, patience)), self.duration
        elif change >= self._change:
            return False
        value, duration = self._before_batch
        self._change = change
        self._news_in_a_row = self._news_in_a_row + 1 if change <= -_MIN_RELIEF else 0
        self.value = 0.0 if self._news_in_a_row >= _RECOVERY else max(value + change, 0.0)
        self.duration = max(duration + change, 0.0)
        return True

    def scale(self, factor: float) -> None:
        self.value *= factor
        self.duration *= factor
        self._before_batch = self.value, self.duration
