"""Stage 1: merge the records of each call, so that it counts once."""

from spinwatch.engine.calls.merger import CallMerger

__all__ = ["CallMerger"]
