"""A scripted model behind OpenAI's chat API and Anthropic's Messages API, on loopback."""

import json
import uuid

from tests.support.programs import Endpoint

STUCK, FINE = "Change the name on my invoice.", "What does the help centre cover?"
_WORDINGS = [
    "change invoice name",
    "edit the name on an invoice",
    "invoice has a wrong name",
    "correct an invoice name",
]
_ANSWER = "That is all I found."
_REPLY_TOKENS = 20
_SEARCHES = {STUCK: 24, FINE: 10}


class ScriptedModel(Endpoint):
    """Asked `STUCK`, it rewords one search; asked `FINE`, it pages through results."""

    def __init__(self, before_answering=lambda: None):
        super().__init__(self._complete)
        self.tokens = 0
        self.calls = 0
        self._before_answering = before_answering

    @property
    def environment(self):
        keys = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        return {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.url, **keys}

    def _complete(self, path, body):
        request = json.loads(body)
        messages = request["messages"]
        question = STUCK if STUCK in json.dumps(messages) else FINE
        turn = sum(each["role"] == "assistant" for each in messages)
        arguments = None
        if turn >= _SEARCHES[question]:
            self._before_answering()
        elif question == STUCK:
            arguments = {"query": _WORDINGS[turn % 4]}
        else:
            arguments = {"query": "topics", "page": turn + 1}
        prompt_tokens = 200 + 60 * turn
        self.tokens += prompt_tokens + _REPLY_TOKENS
        self.calls += 1
        if not path.endswith("/messages"):
            return 200, json.dumps(_completion(arguments, prompt_tokens)).encode()
        return 200, anthropic_reply(arguments, prompt_tokens, stream=request.get("stream"))


def anthropic_reply(arguments, prompt_tokens, *, stream, tool="search"):
    """A call of the tool with these arguments, or with none an answer."""
    message = _message(arguments, prompt_tokens, tool)
    return (_streamed(message) if stream else json.dumps(message)).encode()


def _completion(arguments, prompt_tokens):
    choice = {"index": 0, "message": {"role": "assistant", "content": _ANSWER}, "finish_reason": "stop"}
    if arguments:
        function = {"name": "search", "arguments": json.dumps(arguments)}
        calls = [{"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}]
        choice["message"] |= {"content": None, "tool_calls": calls}
        choice["finish_reason"] = "tool_calls"
    total = prompt_tokens + _REPLY_TOKENS
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": "gpt-4o-mini",
        "choices": [choice],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": _REPLY_TOKENS, "total_tokens": total},
    }


def _message(arguments, prompt_tokens, tool):
    """Nearly all of the input is read from the cache, which Anthropic counts apart."""
    call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": arguments}
    cache = {"cache_read_input_tokens": prompt_tokens - 4, "cache_creation_input_tokens": 0}
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [call if arguments else {"type": "text", "text": _ANSWER}],
        "stop_reason": "tool_use" if arguments else "end_turn",
        "usage": {"input_tokens": 4, "output_tokens": _REPLY_TOKENS, **cache},
    }


def _streamed(message):
    (block,) = message["content"]
    if block["type"] == "text":
        empty = {**block, "text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
    else:
        empty = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = {
        "message_start": {"message": {**message, "content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": _REPLY_TOKENS}},
        "message_stop": {},
    }
    return "".join(f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items())
