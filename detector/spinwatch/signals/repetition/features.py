"""The facts about one attempt. An attempt is a tool call, or a model call that is judged by itself."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

from spinwatch.text.replies import ReplyKind


class Variation(Enum):
    """How a call's arguments differ from those of the tool's call before."""

    NONE = "none"
    # The same question in other words.
    REWORDED = "reworded"
    # The same, but for the next page or for a number that only counts the calls.
    RENUMBERED = "renumbered"
    # A point a few pixels away.
    NUDGED = "nudged"
    # The same form, filled in for another thing.
    NEXT_ITEM = "next_item"
    OTHER = "other"


class Timing(Struct, frozen=True):
    """When an attempt came."""

    # Whether it is in one parallel batch with the attempt before.
    in_batch: bool = False
    # Seconds since the attempt before, and those of them in which the agent only waited.
    gap: float = 0.0
    rest: float = 0.0
    # Whether that rest was longer than the ones before.
    backing_off: bool = False


class CallFeatures(Struct, frozen=True, kw_only=True):
    """A tool call, or a model call that was refused, empty or cut off. Shares run from 0 (all new) to 1 (all seen)."""

    # The tool's name, or None for a model call.
    tool: str | None
    timing: Timing
    failed: bool
    reply: ReplyKind
    # For a model call: "error", "empty", or the reason that it was cut off.
    why: str = ""
    # How often this outcome has come, after masking: in all, and from this very call.
    times: int
    repeats: int
    # Whether the agent has learned or changed anything since it last made this call.
    news_since: bool
    # Whether the outcome before this one was a new one.
    after_news: bool = False
    # This and the arguments' share are not worked out for a result that is plainly new.
    variation: Variation = Variation.NONE
    # The seen shares of the result, of the arguments, and of what the model said as it made the call.
    result: float = 1.0
    arguments: float = 1.0
    words: float = 0.0
    # Whether the result mostly shows what the agent itself wrote.
    echo: bool = False
    # Whether the result says more than a receipt does.
    substantial: bool = False
    # Whether the result is a screen: a view that all the agent's tools return, and most actions change little.
    screen: bool = False
    # Whether the outcome is a state that the tool reported.
    by_state: bool = False
    # Whether the agent's latest score failed to improve.
    falling_short: bool = False
    # Whether it works through a count that was stated: "3 of 8", or 1,000 rows at a time out of 9,400.
    counted: bool = False


class ReplyFeatures(Struct, frozen=True, kw_only=True):
    """A model call that answers a message, or that calls no tool."""

    timing: Timing = Timing()
    new_request: bool = False
    # Whether that request begins a history of its own, and gets an answer unlike the earlier ones.
    another_task: bool = False
    # Whether it reports on tool calls that came just before.
    after_tools: bool = False
    # The seen shares of the incoming message and of the reply.
    message: float = 0.0
    words: float = 0.0
    # How alike the reply is to one of the latest, in any order of words, and how many of its shingles are new.
    likeness: float = 0.0
    new_shingles: int = 0
    # Whether the reply is one phrase over and over.
    degenerate: bool = False


class RerunFeatures(Struct, frozen=True, kw_only=True):
    """A whole run that took the same steps to the same failure as the runs before it."""

    # The tool that failed, or None for the model.
    tool: str | None
    times: int
    timing: Timing = Timing()
    failed: bool = True


Features = CallFeatures | ReplyFeatures | RerunFeatures
