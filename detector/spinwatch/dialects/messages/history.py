"""Read what a model call's input adds to the call before it.

A history grows with every call, and only its end is new. So it is read from the end, and no further back than the
model's last reply.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw, Struct

from spinwatch.dialects.content import is_repr, known
from spinwatch.dialects.messages.media import shows_its_content
from spinwatch.dialects.messages.message import ASSISTANT, SYSTEM, USER, Message, joined, read_message
from spinwatch.dialects.messages.parts import answered_call, call_id, call_name, is_run_by_provider, result_value
from spinwatch.dialects.values import as_structure, as_text, dig, first, is_table, raw_fields
from spinwatch.model.rulings import without_notices
from spinwatch.model.steps import Prompt, ToolCall
from spinwatch.text.basics import digest, parse_json

_PARSED_WHOLE_CHARS = 2_000
_MAX_TAIL_MESSAGES = 256
_MAX_WRAPPINGS = 4
# Local servers number their tool calls from 0, and providers give each a long random id.
_UNIQUE_ID_CHARS = 20
_HISTORY_KEYS = ("messages", "contents", "input", "chat_history", "kwargs")
_INSTRUCTION_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_FIRST_KEY = re.compile(r'\[(\{"\w+":)')
_split_list = msgspec.json.Decoder(list[Raw]).decode


class Request(Struct):
    """A model call's input, not yet read."""

    # The messages, newest first. They can be gone through once.
    from_end: Iterable[Any] = ()
    instructions: object = None
    characters: int = 0


class Tail(Struct):
    """The end of a history."""

    # The messages since the model last spoke, oldest first.
    new_messages: list[Message] = []
    reply: Message | None = None
    before_reply: Message | None = None
    # Whether a new message lacks its role or its body, so that what the user said is not fully known.
    has_gaps: bool = False


def read_request(value: object, instructions: object = None) -> Request:
    """The input in a list of messages, a provider's request body or a bare prompt, as JSON text or structured."""
    request = Request(instructions=instructions, characters=len(value) if isinstance(value, str) else 0)
    for _ in range(_MAX_WRAPPINGS):
        fields = _fields(value)
        if fields is None:
            request.from_end = _from_end(value)
            break
        if "role" in fields:
            request.from_end = [as_structure(value)]
            break
        request.instructions = request.instructions or first(fields, _INSTRUCTION_KEYS)
        value = first(fields, _HISTORY_KEYS)
    return request


def read_tail(request: Request) -> Tail:
    """Read a history backwards, as far as the message before the model's last reply."""
    tail = Tail()
    replies: list[Message] = []
    for raw in islice(request.from_end, _MAX_TAIL_MESSAGES):
        message = read_message(raw)
        if message.role == ASSISTANT:
            replies.append(message)
        elif replies:
            tail.before_reply = message
            break
        elif message.role is None:
            if not message.is_empty:
                # It may be the model's reply, and then all that lies before it is old.
                tail.has_gaps = True
                break
        else:
            tail.has_gaps = tail.has_gaps or (message.role == USER and not message.has_body)
            tail.new_messages.append(message)
    tail.new_messages.reverse()
    if replies:
        tail.reply = joined(replies[::-1])
    return tail


def read_prompt(request: Request, tail: Tail, span_id: int, *, with_results: bool) -> Prompt:
    """What the end of a history adds: the user's words, tool results, and digests that tie it to the call before."""
    if tail.reply is None and not tail.new_messages:
        return Prompt(characters=request.characters, has_gaps=tail.has_gaps)
    asked = _new_user_message(tail)
    user_text = without_notices(asked.text or "") or None
    attachments = _attachments_digest(asked.attachments, span_id)
    calls = [call for call in tail.reply.calls if not is_run_by_provider(call)] if tail.reply else []
    result_ids = tuple(call_id(result) for message in tail.new_messages for result in message.results)
    continues = None
    # Where the server keeps the history, an input has only the results, with the ids of the calls that they answer.
    loosely = [hash(result_ids)] if result_ids else []
    if tail.reply is not None and tail.before_reply is not None:
        continues = _boundary_digest(tail.before_reply, tail.reply)
        loosely += (
            _boundary_digest(tail.before_reply, tail.reply, by_name=True),
            _boundary_digest(tail.before_reply, Message()),
        )
    return Prompt(
        user_text=user_text,
        results=tuple(_answered_calls(calls, tail.new_messages)) if with_results else (),
        continues=continues,
        continues_loosely=tuple(loosely),
        characters=request.characters,
        turn=_turn_digest(request, tail, user_text, attachments),
        attachments=attachments,
        has_history=tail.reply is not None or bool(result_ids),
        has_gaps=tail.has_gaps,
    )


def continuation_of(tail: Tail, reply: Message) -> int | None:
    """The digest by which the history of the next call will be known to extend this one's."""
    if not tail.new_messages:
        return None
    last_input = tail.new_messages[-1]
    # Without the reply, only the id of a tool's result tells one history from another.
    if reply.calls or reply.texts or any(map(call_id, last_input.results)):
        return _boundary_digest(last_input, reply)
    return None


def _boundary_digest(last_input: Message, reply: Message, *, by_name: bool = False) -> int:
    """A digest of the place where one call's history ends and its reply begins."""
    given = [call_id(result) or as_text(result_value(result)) for result in last_input.results] or last_input.texts
    ids = [] if by_name else list(filter(None, map(call_id, reply.calls)))
    if ids and len(ids[0]) >= _UNIQUE_ID_CHARS:
        return hash(tuple(ids))  # this holds even if the framework rewrites earlier messages
    answered: Iterable[object] = ids or [call_name(call) for call in reply.calls] or reply.texts
    return hash((*given, None, *answered))


def adds_no_user_message(value: object) -> bool:
    """Whether a history in JSON text surely has no new user message, which can be told without parsing it."""
    if type(value) is not str:
        return False
    start = value.rfind('"assistant"')
    if start < 0:  # some senders record only the new messages
        start = 0 if '"tool"' in value else -1
    return start >= 0 and value.find('"user"', start) < 0 and value.find('"human"', start) < 0


def _fields(value: Any) -> Any:
    """The fields of an object, unparsed where it is JSON text. None if `value` is no object."""
    if type(value) is str:
        return raw_fields(value) if value[:1] == "{" else None
    if type(value) is Raw:
        return raw_fields(value) if bytes(memoryview(value)[:1]) == b"{" else None
    return value if is_table(value) else None


def _from_end(value: Any) -> Iterator[Any]:
    if isinstance(value, Raw | bytes):
        value = as_text(value)
    if isinstance(value, str) and value[:1] == "[" and len(value) > _PARSED_WHOLE_CHARS:
        yield from _text_from_end(value)
        return
    if isinstance(value, str) and value[:1] in ("[", '"'):
        value = parse_json(value)
    if isinstance(value, str):
        if value != "null" and known(value, None) and not is_repr(value):
            yield {"role": USER, "content": value}
    elif isinstance(value, list | tuple) and value:
        is_batch = len(value) == 1 and isinstance(value[0], list) and not isinstance(dig(value, 0, 0), str)
        yield from reversed(value[0] if is_batch else value)


def _text_from_end(text: str) -> Iterator[Any]:
    """The items of a JSON list, last first, without a look at what lies before those that are asked for.

    Messages tend to begin alike. A piece that begins like the first one, reaches to the end of a message and parses
    can only consist of whole messages. Where that fails, the rest is split the slow way.
    """
    if text.startswith("[["):  # LangChain sends a batch of one history
        text = text[1:-1]
    opening = _FIRST_KEY.match(text)
    end = text.rfind("]")
    while opening and end > 0 and (start := text.rfind(opening[1], 0, end)) > 0:
        items = parse_json(f"[{text[start:end]}]")
        if items is None or not text[max(start - 3, 0) : start].rstrip().endswith((",", "[")):
            break
        yield from reversed(items)
        if start == 1:
            return
        end = text.rfind(",", 0, start)
    try:
        yield from map(parse_json, reversed(_split_list(f"{text[:end]}]")))
    except (ValueError, RecursionError):
        return


def _new_user_message(tail: Tail) -> Message:
    """The new user messages as one. Words beside a tool's result are the framework's notes on that result."""
    if tail.has_gaps:
        return Message()
    return joined([message for message in tail.new_messages if message.role == USER and not message.results])


def _attachments_digest(attachments: list[Any], span_id: int) -> int | None:
    """An attachment whose content is unknown is like no other."""
    if not attachments:
        return None
    if all(map(shows_its_content, attachments)):
        return digest(as_text(attachments) or "")
    return span_id


def _turn_digest(request: Request, tail: Tail, user_text: str | None, attachments: int | None) -> int | None:
    """A digest of all that the new user messages ask."""
    if user_text is None and attachments is None:
        return None
    instructions: list[str | None] = []
    if tail.reply is None:
        instructions = [message.text for message in tail.new_messages if message.role == SYSTEM]
        if request.instructions is not None:
            instructions.append(as_text(request.instructions))
    return hash((user_text, attachments, *instructions))


def _answered_calls(calls: list[Any], new_messages: list[Message]) -> Iterator[ToolCall]:
    """The tool calls whose results are among `new_messages`."""
    by_id = {call_id(call): call for call in calls}
    results = (result for message in new_messages for result in message.results)
    for position, result in enumerate(results):
        result_id = call_id(result)
        call = by_id.get(result_id) if result_id else None
        if call is None:
            call = calls[position] if position < len(calls) else {"name": call_name(result)}
        yield answered_call(call, result)
