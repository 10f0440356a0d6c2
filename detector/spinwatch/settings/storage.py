"""The settings of stored state."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from spinwatch.settings.values import Count, Positive, Section


class Baselines(Section, frozen=True):
    """How medians are shared between processes."""

    redis_url: Annotated[str, Meta(pattern=r"^(rediss?|unix)://")] | None = None
    sync_seconds: Positive = 15.0


class History(Section, frozen=True):
    """How long the store keeps finished runs, and so how late a verdict may come."""

    # Long enough for a weekly review that was put off once.
    max_age_days: Positive = 14.0
    # About a million ordinary runs.
    max_bytes: Count = 2**31
