"""What the first stage hands on: a step, with what it adds to the calls that were known."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.attribution import Attribution
from spinwatch.model.steps import ModelCall, Step, ToolCall, Usage
from spinwatch.text.basics import digest

# The most that a run keeps of a call's text while it waits for the call's next record.
WAITING_CHARS = 16_000


class Recorded(Struct, gc=False):
    """Which parts of one call its records have shown. Only the first stage sets them, as further records come."""

    prompt: bool = False
    # A model's reply, or a tool's result.
    output: bool = False
    usage: bool = False


class ModelNews(Struct, frozen=True):
    """What a record adds to a model call."""

    # The parts that no earlier record had.
    call: ModelCall
    # The same with the earlier parts, if those lacked the reply.
    whole: ModelCall
    is_first: bool
    recorded: Recorded
    # By all of its records.
    start: float
    end: float


class Source(Enum):
    """Where a tool call was recorded."""

    SPAN = "its own span"
    HISTORY = "the input of the next model call"
    PROVIDER = "the reply of a model whose provider ran the tool"


class ToolNews(Struct, frozen=True):
    """A tool call that is new, or whose result is."""

    call: ToolCall
    is_first: bool
    recorded: Recorded
    source: Source


class LoneCall(Struct, frozen=True):
    """Marks a call that is a trace of its own."""

    # Names its client loop: the first trace of the calls that follow on from each other.
    loop: int
    # Whether it is in that loop by the history that it extends, and not only by its conversation.
    extends_history: bool = False


class Merged(Struct, frozen=True):
    """A step whose calls count once, however many records they have."""

    step: Step
    attribution: Attribution
    # Whether it is a record of a model call or a tool call. Other steps only give structure.
    is_call: bool = False
    model: ModelNews | None = None
    tools: tuple[ToolNews, ...] = ()
    lone: LoneCall | None = None
    # Whether it is another span in the trace of a lone call, which says nothing about the run that the call joins.
    beside_lone_call: bool = False


class UsageCorrection(Struct, frozen=True):
    """Tokens that a model call's first record lacked. The ids are those of that record."""

    trace_id: int
    span_id: int
    usage: Usage
    # False if `usage` replaces an estimate. True if it adds to a count, such as one that left the reasoning out.
    is_addition: bool = False
    billed_as: str | None = None


def kept_for_reply(call: ModelCall) -> ModelCall:
    """What is kept of a model call until a further record brings its reply. Its tool results have been handed on."""
    prompt = replace(call.prompt, user_text=stand_in(call.prompt.user_text, WAITING_CHARS), results=())
    return replace(call, prompt=prompt, reasoning=stand_in(call.reasoning, WAITING_CHARS))


def stand_in(text: str | None, size: int) -> str | None:
    """A text, or if it is longer than `size` its two ends and its digest, which still tell an exact repeat."""
    if text is None or len(text) <= size:
        return text
    end = size // 4
    return f"{text[:end]} … {digest(text)} … {text[-end:]}"
