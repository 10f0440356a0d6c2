"""The facts about one attempt. An attempt is a tool call, or a model call that is judged by itself."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

from spinwatch.text.replies import PLAIN_REPLY, ReplyKind


class Variation(Enum):
    """How a call's arguments differ from those of the tool's call before."""

    NONE = "none"
    # The same question in other words.
    REWORDED = "reworded"
    # The same, but for the next page.
    PAGED = "paged"
    # The same, but for a number that only counts the calls.
    COUNTED = "counted"
    # A point a few pixels away.
    NUDGED = "nudged"
    # The same form, filled in with the next number or with an item that the agent was given.
    NEXT_ITEM = "next_item"
    # The same form, filled in with a name that the agent was not given.
    GUESS = "guess"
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


class CallFeatures(Struct, kw_only=True):
    """A tool call, or a model call that was refused, empty or cut off. Shares run from 0 (all new) to 1 (all seen)."""

    # The tool's name, or None for a model call.
    tool: str | None
    timing: Timing
    failed: bool
    reply: ReplyKind = PLAIN_REPLY
    # For a model call: "error", "empty", or the reason that it was cut off.
    why: str = ""
    # Digests of the call and of its outcome. They are the same in every process.
    call: int = 0
    outcome: int = 0
    # How often this outcome has come, in all and from this very call, and how often the call was made.
    times: int = 1
    repeats: int = 1
    calls: int = 1
    # Whether the agent has learned or changed anything since it last made this call.
    news_since: bool = True
    # Whether the outcome before this one was a new one, or a failure; and whether an edit has just been made.
    after_news: bool = False
    after_failure: bool = False
    after_edit: bool = False
    # Whether the result is the tool's stock answer: it has no word but those of its last answers and of the arguments.
    stock: bool = False
    # The same, but it may have other numbers.
    same_wording: bool = False
    # The seen shares of the result, the arguments, the model's words beside the call and its reasoning.
    # The arguments, their variation and the words are not looked at if the result is plainly new.
    result: float = 0.0
    arguments: float = 0.0
    variation: Variation = Variation.OTHER
    words: float = 0.0
    reasoning: float = 0.0
    # The result's length, and whether it says more than a receipt does.
    size: int = 0
    substantial: bool = False
    # Whether the result mostly shows what the agent itself wrote.
    echo: bool = False
    # Whether the result is a screen: a view that all the agent's tools return, and most actions change little.
    screen: bool = False
    # Whether the outcome is a state that the tool reported.
    by_state: bool = False
    # Whether it works through a count that was stated: "3 of 8", or 1,000 rows at a time out of 9,400.
    counted: bool = False


class ReplyFeatures(Struct, kw_only=True):
    """A model call that answers a message, or that calls no tool."""

    timing: Timing = Timing()
    new_request: bool = False
    # Whether it reports on tool calls that came just before.
    after_tools: bool = False
    # Whether the incoming message is another agent's reply.
    handed_on: bool = False
    # The seen shares of the incoming message and of the reply.
    message: float = 0.0
    words: float = 0.0
    # How alike the reply is to one of the latest, in any order of words, and how many of its bytes are new.
    likeness: float = 0.0
    new_bytes: float = 0.0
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
