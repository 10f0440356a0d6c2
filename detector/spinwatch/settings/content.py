"""The settings for content: prompts, arguments, results and explanations."""

from __future__ import annotations

import re

from spinwatch.settings.values import Count, Section


class Content(Section, frozen=True):
    """Whether users' text may leave the process, and in what form."""

    capture: bool = False
    max_chars: Count = 500
    redact: tuple[str, ...] = ()
    # The sender's attribute length limit. Text of just this length was cut, so it is unknown.
    length_limit: Count | None = None

    def __post_init__(self) -> None:
        for pattern in self.redact:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"redact pattern {pattern!r} is not a regular expression ({error})") from None
