"""Build a model call or a tool call from the places that a dialect names."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.base import Dialect
from spinwatch.dialects.content import arguments_text, known, result_text
from spinwatch.dialects.genai import TOOL_STATE
from spinwatch.dialects.messages.history import adds_no_user_message, joint, read_prompt, read_tail
from spinwatch.dialects.messages.media import lacks_media
from spinwatch.dialects.messages.message import Message
from spinwatch.dialects.messages.parts import call_id
from spinwatch.dialects.messages.response import finish_reason, tool_calls
from spinwatch.dialects.values import as_text, first
from spinwatch.model.spans import Span
from spinwatch.model.steps import UNNAMED_TOOL, ModelCall, Prompt, ToolCall
from spinwatch.text.basics import label
from spinwatch.text.names import without_prose


def model_call(span: Span, dialect: Dialect, *, with_results: bool) -> ModelCall:
    """Read a model call. Without `with_results`, the tool results in its input are known already and are not read."""
    attributes = span.attributes
    keys = dialect.keys
    response = dialect.response(span)
    reply = response.reply or Message()
    reason = finish_reason(first(attributes, keys.finish_reason)) or finish_reason(response.finish_reason)
    requested, served = tool_calls(reply)
    if requested and reason in (None, "stop"):  # some providers say "stop" for these too
        reason = "tool_calls"
    # A reply that was recorded without the calls that it asks for will look different in the next history.
    whole_reply = Message() if reason == "tool_calls" and not reply.calls else reply
    prompt, continuation = _prompt(span, dialect, whole_reply, with_results=with_results)
    return ModelCall(
        model=named_model(span, dialect) or label(response.model),
        usage=dialect.usage(attributes) or response.usage,
        response_id=label(first(attributes, keys.response_id)) or label(response.response_id),
        text=known(_words(reply, requests_tools=bool(requested)), span.length_limit),
        requests_tools=bool(requested) or reason == "tool_calls",
        prompt=prompt,
        continuation=continuation,
        failed=span.error is not None,
        error=None if span.error is None else _error_text(span),
        finish_reason=reason,
        requested=requested,
        served=served,
        reasoning="\n".join(reply.reasoning) or None,
    )


def tool_call(span: Span, dialect: Dialect) -> ToolCall:
    fields = dialect.tool_fields(span)
    limit = span.length_limit
    arguments = arguments_text(fields.arguments, limit)
    result = result_text(fields.result, limit)
    if result:
        result = None if lacks_media(result) else dialect.bare_result(result)
    said_nothing = fields.result is None or result == ""
    # Without the arguments content is off, and equal error messages say too little.
    if fields.failed and said_nothing and arguments is not None:
        result = _error_text(span)
    return ToolCall(
        name=label(fields.name) or _tool_in_name(span.name),
        call_id=label(fields.call_id),
        arguments=arguments,
        result=result,
        state=known(as_text(span.attributes.get(TOOL_STATE)), limit),
        failed=fields.failed,
    )


def delegation(span: Span, dialect: Dialect, agent: str | None) -> ToolCall:
    """A sub-agent's order and answer, as a call that its parent made."""
    order, answer = dialect.delegation(span)
    return ToolCall(
        name=agent or "agent",
        arguments=arguments_text(order, span.length_limit),
        result=result_text(answer, span.length_limit),
        failed=span.error is not None,
    )


def agent_total(span: Span, dialect: Dialect) -> ModelCall | None:
    """The usage that an agent's span gives for all of its model calls."""
    used = dialect.usage(span.attributes)
    if used is None or not used.input + used.output:
        return None
    return ModelCall(model=named_model(span, dialect), usage=used)


def named_model(span: Span, dialect: Dialect) -> str | None:
    """The model that a span's attributes name."""
    return label(first(span.attributes, dialect.keys.model))


def _words(reply: Message, *, requests_tools: bool) -> str | None:
    """What a reply says. That is unknown if a part of it cannot be read, and nothing only if it has no part."""
    if reply.attachments:
        return None
    if reply.texts or reply.is_empty or requests_tools:
        return reply.text
    return None


def _prompt(span: Span, dialect: Dialect, reply: Message, *, with_results: bool) -> tuple[Prompt, int | None]:
    """What is new in a call's input, and the digest by which the next call's history will be known."""
    if reply.calls and not with_results:
        # Most calls only follow tool results and ask for more. Their input holds nothing that the tool spans do not.
        history = first(span.attributes, dialect.keys.input)
        if adds_no_user_message(history):
            return Prompt(characters=len(history), has_history=True), None
    request = dialect.request(span)
    tail = read_tail(request)
    prompt = read_prompt(request, tail, span.span_id, with_results=with_results)
    if prompt.results:
        prompt = replace(prompt, results=tuple(_bare(call, dialect) for call in prompt.results))
    # Without the reply, only the id of a tool's result tells one history from another.
    has_joint = tail.news and (reply.calls or reply.texts or any(map(call_id, tail.news[-1].results)))
    return prompt, joint(tail.news[-1], reply) if has_joint else None


def _bare(call: ToolCall, dialect: Dialect) -> ToolCall:
    return replace(call, result=dialect.bare_result(call.result)) if call.result else call


def _tool_in_name(name: str) -> str:
    name = name.removeprefix("execute_tool ").removeprefix("tools/call ").removesuffix(".__call__")
    return label(without_prose(name)) or UNNAMED_TOOL


def _error_text(span: Span) -> str | None:
    raised = (event.attributes.get("exception.message") for event in span.events if event.name == "exception")
    return known(as_text(next(raised, None) or span.error or span.attributes.get("error.type")), span.length_limit)
