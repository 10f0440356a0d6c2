"""The settings for people on call: the live view, the guards that obey it, and the prices that it shows."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from spinwatch.settings.values import NonNegative, Section

# Other things are appended to it, so it has no query and no fragment. It is shown, so it has no password.
BaseUrl = Annotated[str, Meta(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")]


class View(Section, frozen=True):
    """How people reach the live view, and where it sends them."""

    # The address that a browser uses, for the links in alerts. Unset, they use the address that Prometheus scrapes.
    url: BaseUrl | None = None
    # Further names by which it is reached. `*.example.com` stands for every name below that one.
    hosts: tuple[str, ...] = ()
    # For actions, content and verdicts that are posted to a receiver. Agents must not have it.
    token: Annotated[str, Meta(min_length=1)] | None = None
    # The page of a trace in the user's own backend, with `{trace_id}` in it. `{span_id}` stands for a finding's span.
    trace_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None

    def __post_init__(self) -> None:
        if self.url is not None and not urlsplit(self.url).hostname:
            raise ValueError(f"url {self.url!r} names no host")
        if self.trace_url is not None and "{trace_id}" not in self.trace_url:
            raise ValueError("trace_url must have {trace_id} in it, where the trace's id goes")


class Guarding(Section, frozen=True):
    """Where a guard hears that a person wants its run stopped, if that is not in its own process."""

    receivers: tuple[BaseUrl, ...] = ()
    # A check waits this long for a receiver, and then goes on without it.
    timeout_seconds: Annotated[float, Meta(gt=0, le=60)] = 1.0


class Price(Section, frozen=True):
    """What a model costs, in US dollars for a million tokens."""

    input: NonNegative
    output: NonNegative
    # For input that was read from the provider's cache. Unset, it costs as much as other input.
    cached: NonNegative | None = None
    # The same for input that was written to the cache.
    cache_write: NonNegative | None = None
