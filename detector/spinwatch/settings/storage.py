"""The settings of stored state."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from spinwatch.settings.values import Positive, Section


class Baselines(Section, frozen=True):
    """How medians are shared between processes."""

    redis_url: Annotated[str, Meta(pattern=r"^(rediss?|unix)://")] | None = None
    sync_seconds: Positive = 15.0
