"""What the signals of all runs have in common."""

from __future__ import annotations

from collections.abc import Callable

from spinwatch.signals.base import Observation
from spinwatch.signals.repetition import SHIPPED, Reruns, Weights


class SignalContext:
    """State that outlives any one run."""

    def __init__(self) -> None:
        self.reruns = Reruns()
        self.weights: Weights = SHIPPED
        # For fitting the weights: hears each observation, with its trace and span.
        self.recorder: Callable[[int, int, Observation], None] | None = None
