"""What a task type's runs usually cost."""

from __future__ import annotations

from msgspec import Struct


class UsualCost(Struct, frozen=True):
    """The costs, in tokens, of a task type's recent runs that finished cleanly."""

    # How many runs are behind the figures.
    runs: float = 0.0
    median: float = 0.0
    # One run in twenty costs this much or more.
    high: float = 0.0
    # The dearest that is still remembered.
    highest: float = 0.0

    def is_warm(self, min_runs: int) -> bool:
        """Whether there are enough runs to trust the median."""
        return self.runs >= min_runs - 1e-6  # weights are sums of floats
