"""The thresholds of the signals."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from spinwatch.settings.values import Count, Multiple, Positive, Section, Share


class Repetition(Section, frozen=True):
    """When repeats that change nothing raise a finding."""

    enabled: bool = True
    # Successful runs often try a thing two or three times; few try it four times with nothing new between.
    warn_after: Positive = 3.0
    # Successful runs that do hold a loop have nearly all left it by then.
    critical_after: Positive = 15.0
    # A restatement with a new opening phrase scores above this, and a new paragraph far below.
    similarity: Share = 0.9
    # At the usual pace of a poll this waits out jobs of a quarter of an hour or more.
    patience: Annotated[float, Meta(ge=1, le=1e15)] = 10.0

    @property
    def critical(self) -> float:
        return _after_the_warning(self.critical_after, self.warn_after, default=Repetition().critical_after)


class Cost(Section, frozen=True):
    """When a run's tokens raise a finding."""

    enabled: bool = True
    # Under one per cent of successful runs cost more.
    multiple: Multiple = 10.0
    # Ten times may be a hard task; thirty is a runaway even with no other evidence.
    critical_multiple: Multiple = 30.0
    # The median of fewer runs moves too much to hold a run to without a margin.
    min_runs: Count = 20
    # Stands in for the learned median until `min_runs` runs have finished cleanly.
    median: Positive | None = None
    # Covers a task type with no median. Most long coding sessions that succeed stay under it.
    cap: Positive = 2_500_000
    # Cached tokens are cheaper, but a loop that rereads its cache is still a loop.
    cached_weight: Share = 1.0
    # The cap is about money, and providers charge about a tenth for a cache read.
    cap_cached_weight: Share = 0.1

    @property
    def critical(self) -> float:
        return _after_the_warning(self.critical_multiple, self.multiple, default=Cost().critical_multiple)


class Verifier(Section, frozen=True):
    """When scores that go nowhere raise a finding."""

    enabled: bool = True
    # A climb that zig-zags sets a new best every few rounds.
    warn_after: Count = 5
    critical_after: Count = 10
    # A smaller gain, as a share of the scale, is within a model judge's noise.
    min_gain: Share = 0.01
    # With no verdict, scores from this share of their scale up are left alone. The gate never uses it.
    good_enough: Share = 0.9

    @property
    def critical(self) -> float:
        return _after_the_warning(self.critical_after, self.warn_after, default=Verifier().critical_after)


class Tool(Section, frozen=True):
    """How one tool's calls are judged."""

    ignore: bool = False
    # Calls that change nothing do not make an earlier verdict stale.
    read_only: bool = False
    # Repeats of this tool count this many times less, whatever it replies.
    patience: Annotated[float, Meta(ge=1, le=1e15)] | None = None


def _after_the_warning(critical: float, warning: float, default: float) -> float:
    """A warning threshold that was raised to the critical one, or past it, takes that along."""
    overtaken = critical < warning or critical == warning == default
    return 2 * warning if overtaken else critical
