"""The guard as middleware for LangChain's `create_agent`."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessageChunk, HumanMessage, ToolMessage
from opentelemetry import trace

from spinwatch.guard.guard import Question
from spinwatch.guard.handoff import Handoff
from spinwatch.middleware.carrier import MODEL_CALL, Carrier, Carriers, OnHandoff, last_words, nearest_agent


class GuardMiddleware(AgentMiddleware):  # type: ignore[misc]
    """Nudges, blocks and stops an agent that is stuck: `create_agent(model, tools, middleware=[GuardMiddleware()])`.

    `limits` are those of `spinwatch.Guard`, for each run. A stopped run ends with a short reply, whose
    `response_metadata["spinwatch_handoff"]` is the handoff as JSON. `on_handoff` is given the handoff itself.
    """

    def __init__(self, *, on_handoff: OnHandoff | None = None, **limits: Any) -> None:
        super().__init__()
        self._carriers = Carriers(limits, on_handoff)

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> Any:
        carrier = self._carrier()
        handoff = carrier.ask(MODEL_CALL).handoff
        return handler(_nudged(request, carrier)) if handoff is None else _last_reply(handoff)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> Any:
        carrier = self._carrier()
        handoff = (await carrier.aask(MODEL_CALL)).handoff
        return await handler(_nudged(request, carrier)) if handoff is None else _last_reply(handoff)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        refusal = self._carrier().ask(_about(request.tool_call)).refusal
        return handler(request) if refusal is None else _refused(request.tool_call, refusal)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        refusal = (await self._carrier().aask(_about(request.tool_call))).refusal
        return await handler(request) if refusal is None else _refused(request.tool_call, refusal)

    def _carrier(self) -> Carrier:
        """OpenInference makes no span current, and has to be asked for the node's. Its parent is the graph's."""
        package = sys.modules.get("openinference.instrumentation.langchain")
        is_instrumented = package is not None and package.LangChainInstrumentor().is_instrumented_by_opentelemetry
        if package is not None and is_instrumented and (of_node := package.get_current_span()) is not None:
            return self._carriers.of_run([*package.get_ancestor_spans()[::-1], of_node], lambda node: node.parent)
        return self._carriers.of_run([trace.get_current_span()], nearest_agent)


def _about(call: dict[str, Any]) -> Question:
    return Question("tool call", tool=call["name"], arguments=call["args"])


def _refused(call: dict[str, Any], refusal: str) -> ToolMessage:
    return ToolMessage(refusal, tool_call_id=call["id"], name=call["name"], status="error")


def _nudged(request: ModelRequest, carrier: Carrier) -> ModelRequest:
    """A nudge stays out of the graph's state, from which it would be streamed to the user as the model node's."""
    return request.override(messages=carrier.with_nudges(request.messages, HumanMessage))


def _last_reply(handoff: Handoff) -> AIMessageChunk:
    """A chunk, since many applications stream nothing else. The graph's state makes a whole message of it."""
    return AIMessageChunk(last_words(handoff), response_metadata={"spinwatch_handoff": handoff.to_dict()})
