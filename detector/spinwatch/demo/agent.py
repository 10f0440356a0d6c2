"""An agent that records its calls as GenAI spans."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.trace import Tracer

MODEL = "scripted-model"
_SYSTEM_PROMPT_TOKENS = 400
_CHARS_PER_TOKEN = 4


class Agent:
    """A script says what the model does next. Each model call is billed for the whole history, as real ones are."""

    def __init__(self, tracer: Tracer, request: str) -> None:
        self._tracer = tracer
        self._history: list[dict[str, Any]] = []
        self.hear(request)

    def hear(self, text: str) -> None:
        self._history.append({"role": "user", "parts": [{"type": "text", "content": text}]})

    def say(self, text: str) -> None:
        self._model({"type": "text", "content": text})

    def use(self, tool: Callable[..., str], **arguments: Any) -> str:
        name = tool.__name__
        call_id = f"call_{len(self._history)}"
        self._model({"type": "tool_call", "id": call_id, "name": name, "arguments": arguments})
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
        }
        with self._tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
            result = tool(**arguments)
            span.set_attribute("gen_ai.tool.call.result", result)
        response = {"type": "tool_call_response", "id": call_id, "response": result}
        self._history.append({"role": "tool", "parts": [response]})
        return result

    def _model(self, part: dict[str, Any]) -> None:
        history = json.dumps(self._history)
        reply = {"role": "assistant", "parts": [part]}
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": MODEL,
            "gen_ai.input.messages": history,
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.usage.input_tokens": _SYSTEM_PROMPT_TOKENS + len(history) // _CHARS_PER_TOKEN,
            "gen_ai.usage.output_tokens": len(json.dumps(part)) // _CHARS_PER_TOKEN,
        }
        self._tracer.start_span(f"chat {MODEL}", attributes=attributes).end()
        self._history.append(reply)


@contextmanager
def run(tracer: Tracer, name: str, request: str, conversation: str | None = None) -> Iterator[Agent]:
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    if conversation is not None:
        attributes["gen_ai.conversation.id"] = conversation
    with tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes):
        yield Agent(tracer, request)
