"""Build a model call or a tool call, with clean names, from a span's fields."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from spinwatch.dialects.base import Dialect, Fields
from spinwatch.dialects.billing import billed_as
from spinwatch.dialects.content import arguments_text, known, result_text
from spinwatch.dialects.messages.history import adds_no_user_message, continuation_of, read_prompt, read_tail
from spinwatch.dialects.messages.media import lacks_media
from spinwatch.dialects.messages.message import Message
from spinwatch.dialects.messages.response import finish_reason, tool_calls
from spinwatch.dialects.values import as_text
from spinwatch.model.rulings import is_refusal, without_notices
from spinwatch.model.spans import Span
from spinwatch.model.steps import UNNAMED_TOOL, ModelCall, Prompt, ToolCall
from spinwatch.text.basics import label
from spinwatch.text.names import NameCleaner, without_prose

_UNKNOWN_PROMPT = Prompt()


def model_call(
    span: Span, dialect: Dialect, fields: Fields[Any], clean: NameCleaner, *, with_results: bool
) -> ModelCall:
    """Read a model call. Without `with_results`, the tool results in its input are known already and are not read."""
    response = dialect.response(span, fields)
    reply = response.reply or Message()
    reason = finish_reason(fields.finish_reason, response.finish_reason)
    requested, served = tool_calls(reply) if reply.calls else ((), ())
    if requested and reason in (None, "stop"):  # some providers say "stop" for these too
        reason = "tool_calls"
    # A reply that was recorded without the calls that it asks for will look different in the next history.
    whole_reply = Message() if reason == "tool_calls" and not reply.calls else reply
    prompt, continuation = _prompt(span, dialect, fields, whole_reply, with_results=with_results)
    if prompt.results:
        prompt = replace(prompt, results=_with_clean_names(_without_noise(prompt.results, dialect), clean))
    model = clean.attribute(fields.model) or clean.attribute(response.model)
    return ModelCall(
        model=model,
        usage=dialect.usage(span, fields) or response.usage,
        response_id=label(fields.response_id or response.response_id),
        text=_words(reply, span.length_limit, requests_tools=bool(requested)),
        requests_tools=bool(requested) or reason == "tool_calls",
        prompt=prompt,
        continuation=continuation,
        failed=span.error is not None,
        finish_reason=reason,
        requested=requested and _with_clean_names(requested, clean),
        served=served and _with_clean_names(served, clean),
        error=None if span.error is None else _error_text(span),
        billed_as=billed_as(model, fields, clean),
        reasoning="\n".join(reply.reasoning) or None,
    )


def tool_call(span: Span, dialect: Dialect, fields: Fields[Any], clean: NameCleaner) -> ToolCall:
    dialect.complete_tool_call(span, fields)
    limit = span.length_limit
    failed = span.error is not None or fields.error is not None
    arguments = arguments_text(fields.arguments, limit)
    result = result_text(fields.result, limit)
    if result:
        result = None if lacks_media(result) else _tools_own_words(result, dialect)
    said_nothing = fields.result is None or result == ""
    # Without the arguments content is off, and equal error messages say too little.
    if failed and said_nothing and arguments is not None:
        result = _error_text(span)
    return ToolCall(
        name=clean.callee(label(fields.tool_name) or _tool_in_name(span.name)),
        call_id=label(fields.call_id),
        arguments=arguments,
        result=result,
        state=None if fields.tool_state is None else known(as_text(fields.tool_state), limit),
        failed=failed,
    )


def delegation(span: Span, dialect: Dialect, fields: Fields[Any], agent: str | None) -> ToolCall:
    """A sub-agent's order and answer, as a call that its parent made."""
    order, answer = dialect.delegation(span, fields)
    return ToolCall(
        name=agent or "agent",
        arguments=arguments_text(order, span.length_limit),
        result=result_text(answer, span.length_limit),
        failed=span.error is not None,
    )


def agent_total(span: Span, dialect: Dialect, fields: Fields[Any], clean: NameCleaner) -> ModelCall | None:
    """The usage that an agent's span gives for all of its model calls."""
    used = dialect.usage(span, fields)
    if used is None or not used.input + used.output:
        return None
    model = clean.attribute(fields.model)
    return ModelCall(model=model, usage=used, billed_as=billed_as(model, fields, clean))


def _words(reply: Message, length_limit: int | None, *, requests_tools: bool) -> str | None:
    """What a reply says. That is unknown if a part of it cannot be read, and nothing only if it has no part."""
    if reply.attachments or not (reply.texts or requests_tools or reply.is_empty):
        return None
    text = reply.text
    return None if text is None or len(text) == length_limit else text


def _prompt(
    span: Span, dialect: Dialect, fields: Fields[Any], reply: Message, *, with_results: bool
) -> tuple[Prompt, int | None]:
    """What is new in a call's input, and the digest by which the next call's history will be known."""
    # Most calls only follow tool results and ask for more. Their input holds nothing that the tool spans do not.
    if reply.calls and not with_results and adds_no_user_message(fields.input):
        return Prompt(characters=len(fields.input), has_history=True), None
    request = dialect.request(span, fields)
    if request is None:
        return _UNKNOWN_PROMPT, None
    tail = read_tail(request)
    return read_prompt(request, tail, span.span_id, with_results=with_results), continuation_of(tail, reply)


def _without_noise(calls: tuple[ToolCall, ...], dialect: Dialect) -> tuple[ToolCall, ...]:
    ran = [call for call in calls if not is_refusal(call.result)]
    return tuple(replace(call, result=call.result and _tools_own_words(call.result, dialect)) for call in ran)


def _tools_own_words(result: str, dialect: Dialect) -> str:
    """A guard's nudge may have been added to a result. Its refusal is left for the reader to find."""
    return result if is_refusal(result) else dialect.without_noise(without_notices(result))


def _with_clean_names(calls: tuple[ToolCall, ...], clean: NameCleaner) -> tuple[ToolCall, ...]:
    """Calls whose names are clean, as nearly all are, are not copied."""
    for call in calls:
        if clean.callee(call.name) != call.name:
            return tuple(replace(each, name=clean.callee(each.name)) for each in calls)
    return calls


def _tool_in_name(name: str) -> str:
    name = name.removeprefix("execute_tool ").removeprefix("tools/call ").removesuffix(".__call__")
    return label(without_prose(name)) or UNNAMED_TOOL


def _error_text(span: Span) -> str | None:
    raised = (event.attributes.get("exception.message") for event in span.events if event.name == "exception")
    return known(as_text(next(raised, None) or span.error or span.attributes.get("error.type")), span.length_limit)
