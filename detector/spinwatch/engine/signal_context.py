"""What the signals of all runs have in common."""

from __future__ import annotations


class SignalContext:
    """State that outlives any one run."""
