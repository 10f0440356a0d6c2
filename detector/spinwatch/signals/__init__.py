"""The signals. Each is one module behind `Signal`, listed here."""

from __future__ import annotations

from collections.abc import Callable

from spinwatch.signals.base import Signal
from spinwatch.signals.cost import Cost
from spinwatch.signals.repetition import Repetition
from spinwatch.signals.verifier import Verifier

# One instance for each agent of a run, so that sub-agents are judged apart.
PER_AGENT: dict[str, Callable[[], Signal]] = {"verifier": Verifier, "repetition": Repetition}
# One instance for the whole run.
PER_RUN: dict[str, Callable[[], Signal]] = {"cost": Cost}
SIGNALS = (*PER_AGENT, *PER_RUN)
