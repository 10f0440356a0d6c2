"""What a span means, in one shape whatever dialect it came in. Unknown content is always None."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from spinwatch.model.rulings import RecordedRuling


class Role(StrEnum):
    """What kind of work a span records."""

    MODEL = "model"
    TOOL = "tool"
    AGENT = "agent"
    EVALUATOR = "evaluator"
    OTHER = "other"


UNNAMED_TOOL = "tool"

FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "error"]


class Identity(Struct, frozen=True, gc=False):
    """What a span says about itself and the spans below it. It can be read while the span is open."""

    role: Role
    # The span's name, unless that is a framework's generic one.
    title: str | None = None
    agent: str | None = None
    task_type: str | None = None
    conversation: str | None = None
    scope: str | None = None
    # Tells sub-agents apart where the spans above them do not.
    branch: str | None = None
    evaluating: bool = False
    # Whether it is an agent's or a guard's span that declares a task type itself, and so may be a run of its own.
    job: bool = False
    # Whether it is a guard's span. The guard itself takes the evaluations on it.
    guard: bool = False


class ToolCall(Struct, frozen=True, gc=False):
    """One call of a tool, and what came of it."""

    name: str
    call_id: str | None = None
    arguments: str | None = None
    result: str | None = None
    state: str | None = None
    failed: bool = False

    @property
    def has_result(self) -> bool:
        return self.result is not None or self.state is not None


class Usage(Struct, frozen=True, gc=False):
    """The tokens of model calls. `input` includes those that were read from the cache or written to it."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_writes: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cache_writes + other.cache_writes,
        )

    def __sub__(self, other: Usage) -> Usage:
        return Usage(
            self.input - other.input,
            self.output - other.output,
            self.cached - other.cached,
            self.cache_writes - other.cache_writes,
        )


class Prompt(Struct, frozen=True, gc=False):
    """What a model call's input adds to the call before it."""

    # The words of the user-role messages that came in since the model last spoke.
    user_text: str | None = None
    # Tool calls whose results arrive in this input.
    results: tuple[ToolCall, ...] = ()
    # Equals `ModelCall.continuation` of the call whose history this one extends.
    continues: int | None = None
    characters: int = 0
    # A digest of a new user message, with its attachments and, at the start of a history, the instructions.
    turn: int | None = None
    # The same as `continues`, where one of the two calls has only part of the reply between them.
    continues_loosely: tuple[int, ...] = ()
    # Whether the input holds an earlier reply of the model. None if the input is unknown.
    has_history: bool | None = None
    # Whether a new message was recorded without its role or its body.
    has_gaps: bool = False
    # A digest of the new user messages' media and unknown parts. It is like no other if their content is unknown.
    attachments: int | None = None


class ModelCall(Struct, frozen=True, gc=False):
    """One call of a model, and its reply."""

    model: str | None = None
    usage: Usage | None = None
    response_id: str | None = None
    # The model's own words, without its reasoning. Empty if the reply is known to have none.
    text: str | None = None
    requests_tools: bool = False
    prompt: Prompt = Prompt()
    continuation: int | None = None
    failed: bool = False
    # Why the reply ended, in one spelling for all providers.
    finish_reason: FinishReason | None = None
    # The tool calls that the reply asks for: names, ids and arguments.
    requested: tuple[ToolCall, ...] = ()
    # The tool calls that the provider itself ran on the way to the reply, with their results.
    served: tuple[ToolCall, ...] = ()
    # What a failed call said went wrong.
    error: str | None = None
    # What the model thought before it replied, where that is recorded in words.
    reasoning: str | None = None
    # The key under which its tokens are added up and priced: see `BilledModel`.
    billed_as: str | None = None

    @property
    def has_reply(self) -> bool:
        """Whether it shows what the model said or asked for."""
        if self.text is not None:
            return True
        return any(each.arguments is not None for each in self.requested) or any(
            each.has_result for each in self.served
        )


class Receipt(Struct, frozen=True):
    """Usage that a span repeats for the model call directly inside it."""

    usage: Usage
    response_id: str | None


class Evaluation(Struct, frozen=True):
    """What an evaluator said about a piece of work: a score, a label or both."""

    name: str
    time: float
    trace_id: int
    # The span that was judged; 0 for the whole run.
    span_id: int
    score: float | None = None
    label: str | None = None
    explanation: str | None = None
    errored: bool = False
    evaluator_type: str | None = None
    evaluator_id: str | None = None
    evaluator_model: str | None = None
    authored_by_agent: bool = False
    # Whether it is declared that the agent did not write the check.
    held_out: bool = False
    pass_mark: float | None = None
    lower_is_better: bool | None = None
    # Other ways to name the target, for evaluations that have no trace context.
    response_id: str | None = None
    conversation: str | None = None


class Ancestor(Struct, frozen=True):
    """A span that encloses a step, as far as it is known when the step ends."""

    span_id: int
    parent_id: int
    root: bool
    start: float
    identity: Identity
    evaluations: tuple[Evaluation, ...] = ()
    # Whether it is known not to have ended yet. A receiver never knows that.
    open: bool = False
    # The other traces that it links to.
    linked_traces: tuple[int, ...] = ()


class Step(Struct, frozen=True, gc=False):
    """One ended span. Those that are neither a model call nor a tool call only give structure."""

    trace_id: int
    span_id: int
    parent_id: int
    root: bool
    start: float
    end: float
    service: str
    identity: Identity
    dialect: str | None = None
    # On an agent's span: its total usage, which counts if its own model calls are never seen.
    model: ModelCall | None = None
    # On an agent's span: the order that it was given and its answer.
    tool: ToolCall | None = None
    # On an agent's span: the model that it says it uses.
    agent_model: str | None = None
    receipt: Receipt | None = None
    evaluations: tuple[Evaluation, ...] = ()
    # Whether the span ended in an error.
    failed: bool = False
    dropped_attributes: bool = False
    local_parent: bool = False
    # Tells the instrumentations that record one call apart: each of them records it once.
    recorders: tuple[int, ...] = ()
    # Whether it only says more about a call that another record counts.
    supplement: bool = False
    # Whether it looks like the work of a model, a tool or an agent, although no dialect reads it as such.
    unread: bool = False
    # The process, pod or host that made it.
    instance: str | None = None
    # The other traces that it links to.
    linked_traces: tuple[int, ...] = ()
    # On the span in which a guard recorded one.
    ruling: RecordedRuling | None = None
