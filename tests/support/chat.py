"""Write a run whose model calls carry their whole history, as most instrumentations record it."""

import json

from msgspec.structs import replace

from tests.support.traces import message, text_of


class Chat:
    """One agent's conversation with its model, played into a trace."""

    def __init__(self, trace, request=None):
        self.trace = trace
        self.history = [message("user", request)] if request else []

    def hear(self, text):
        self.history.append(message("user", text))
        return self

    def say(self, text, *, finish="stop", keep=True, **attributes):
        reply = {"role": "assistant", "parts": [{"type": "text", "content": text}] if text else []}
        self._model(reply, finish, keep, attributes)

    def use(self, name, arguments, result, *, saying=None, error=None, seconds=0.3, **attributes):
        call_id = self.ask_for(name, arguments, saying=saying, **attributes)
        self.trace.tool(name, arguments, result, error=error, seconds=seconds)
        answer = {"type": "tool_call_response", "id": call_id, "response": text_of(result)}
        self.history.append({"role": "tool", "parts": [answer]})

    def ask_for(self, name, arguments, *, saying=None, finish="tool_call", keep=True, **attributes):
        call_id = f"call_{len(self.trace.steps)}"
        words = [{"type": "text", "content": saying}] if saying else []
        call = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        self._model({"role": "assistant", "parts": [*words, call]}, finish, keep, attributes)
        return call_id

    def be_refused(self, error, code):
        attributes = {"gen_ai.input.messages": json.dumps(self.history), "error.type": code}
        refused = self.trace.model(tokens=None, **attributes)
        self.trace.steps[-1] = replace(refused, error=error)

    def _model(self, reply, finish, keep, attributes):
        content = {
            "gen_ai.input.messages": json.dumps(self.history),
            "gen_ai.output.messages": json.dumps([{**reply, "finish_reason": finish}]),
            "gen_ai.response.finish_reasons": [finish],
        }
        self.trace.model(**{"tokens": 100 + 40 * len(self.history), **content, **attributes})
        if keep:
            self.history.append(reply)
