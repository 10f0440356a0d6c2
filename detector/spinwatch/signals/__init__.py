"""The signals. Each is one module or folder behind `Signal`, listed here."""

from __future__ import annotations

from collections.abc import Callable

from spinwatch.signals.base import Signal
from spinwatch.signals.cost import Cost
from spinwatch.signals.verifier import Verifier

# One instance for each agent of a run, so that sub-agents are judged apart. Each agent also has a `Repetition`,
# which it makes itself, since that one is handed on from agent to agent.
PER_AGENT: dict[str, Callable[[], Signal]] = {"verifier": Verifier}
# One instance for the whole run.
PER_RUN: dict[str, Callable[[], Signal]] = {"cost": Cost}
SIGNALS = (*PER_AGENT, "repetition", *PER_RUN)
