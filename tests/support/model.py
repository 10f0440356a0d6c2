"""A scripted model behind OpenAI's chat API, on loopback."""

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
_SEARCHES = {STUCK: 24, FINE: 10}


class ScriptedModel(Endpoint):
    """Asked `STUCK`, it rewords one search; asked `FINE`, it pages through results."""

    def __init__(self, before_answering=lambda: None):
        super().__init__(self._complete)
        self.tokens, self._before_answering = 0, before_answering

    @property
    def environment(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "none"}

    def _complete(self, _, body):
        messages = json.loads(body)["messages"]
        question = STUCK if STUCK in json.dumps(messages) else FINE
        turn = sum(each["role"] == "tool" for each in messages)
        if turn < _SEARCHES[question]:
            arguments = {"query": _WORDINGS[turn % 4]} if question == STUCK else {"query": "topics", "page": turn + 1}
            function = {"name": "search", "arguments": json.dumps(arguments)}
            calls = [{"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}]
            reply, finish = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
        else:
            self._before_answering()
            reply, finish = {"role": "assistant", "content": "That is all I found."}, "stop"
        prompt = 200 + 60 * turn
        self.tokens += prompt + 20
        completion = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 1_790_000_000,
            "model": "gpt-4o-mini",
            "choices": [{"index": 0, "message": reply, "finish_reason": finish}],
            "usage": {"prompt_tokens": prompt, "completion_tokens": 20, "total_tokens": prompt + 20},
        }
        return 200, json.dumps(completion).encode()
