"""The guard in the OpenAI Agents SDK: an agent's hooks, a guardrail on its tools, and its rule for ending a run."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolsToFinalOutputResult,
)
from opentelemetry import trace

from spinwatch.guard.guard import Question
from spinwatch.middleware.carrier import (
    MODEL_CALL,
    Carrier,
    Carriers,
    OnHandoff,
    RunStoppedError,
    last_words,
    nearest_agent,
)
from spinwatch.sdk.open_spans import Node


def guarded(agent: Agent[Any], *, on_handoff: OnHandoff | None = None, **limits: Any) -> Agent[Any]:
    """A copy of an agent that is nudged, blocked and stopped if it is stuck, as are those that it hands off to.

    `limits` are those of `spinwatch.Guard`, for each run. A stopped run's `final_output` is a short reply, or the
    `Handoff` if the agent has an `output_type`. `on_handoff` is given it in either case.
    """
    return _Guarding(Carriers(limits, on_handoff)).copy_of(agent, {})


def with_hook(hooks: Any, own: Any, before_model_call: Callable[[list[Any]], Awaitable[None]]) -> Any:
    """Fill in new `hooks`, of a run or an agent, with the user's `own` and one more that is given each model input."""
    own = own or copy(hooks)
    for name in dir(hooks):
        if name.startswith("on_"):
            setattr(hooks, name, getattr(own, name))

    async def on_llm_start(context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]) -> None:
        await before_model_call(input_items)
        await own.on_llm_start(context, agent, system_prompt, input_items)

    hooks.on_llm_start = on_llm_start
    return hooks


class _Guarding:
    """What the guarded copies of one agent and its handoffs share."""

    def __init__(self, carriers: Carriers) -> None:
        self._carriers = carriers
        self._guardrail = ToolInputGuardrail(self._before_tool_call, name="spinwatch")

    def copy_of(self, agent: Agent[Any], copies: dict[int, Agent[Any]]) -> Agent[Any]:
        """`copies` are those made so far, by the id of each original. Handoffs may form a cycle."""
        if id(agent) in copies:
            return copies[id(agent)]
        made = copies[id(agent)] = agent.clone()
        made.hooks = with_hook(AgentHooks(), agent.hooks, self._before_model_call)
        made.tools = [self._with_guardrail(tool) for tool in agent.tools]
        made.tool_use_behavior = self._after_tools(agent)
        made.handoffs = [self._handoff_to(target, copies) for target in agent.handoffs]
        return made

    def _handoff_to(self, target: Any, copies: dict[int, Agent[Any]]) -> Any:
        if isinstance(target, Agent):
            return self.copy_of(target, copies)

        async def on_invoke(*arguments: Any) -> Agent[Any]:
            return self.copy_of(await target.on_invoke_handoff(*arguments), {})

        return replace(target, on_invoke_handoff=on_invoke)

    def _with_guardrail(self, tool: Any) -> Any:
        if not isinstance(tool, FunctionTool):
            return tool
        made = copy(tool)
        made.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), self._guardrail]
        return made

    def _carrier(self) -> Carrier:
        return self._carriers.of_run([trace.get_current_span()], _around_handoffs)

    async def _before_model_call(self, input_items: list[Any]) -> None:
        carrier = self._carrier()
        if (handoff := (await carrier.aask(MODEL_CALL)).handoff) is not None:
            # No function tool ran in the last turn, and the SDK has no other way to end a run.
            raise RunStoppedError(handoff)
        input_items[:] = carrier.with_nudges(input_items, lambda words: {"role": "user", "content": words})

    async def _before_tool_call(self, data: Any) -> ToolGuardrailFunctionOutput:
        call = data.context
        ruling = await self._carrier().aask(Question("tool call", tool=call.tool_name, arguments=call.tool_arguments))
        if ruling.refusal is None:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(ruling.refusal)

    def _after_tools(self, agent: Agent[Any]) -> Any:
        async def decide(context: Any, results: list[Any]) -> ToolsToFinalOutputResult:
            own = await _own_decision(agent.tool_use_behavior, context, results)
            if own.is_final_output or (handoff := (await self._carrier().aask(MODEL_CALL)).handoff) is None:
                return own
            return ToolsToFinalOutputResult(True, last_words(handoff) if agent.output_type in (None, str) else handoff)

        return decide


async def _own_decision(behaviour: Any, context: Any, results: list[Any]) -> ToolsToFinalOutputResult:
    """What the agent's own `tool_use_behavior` makes of its tools' results."""
    if callable(behaviour):
        decision = behaviour(context, results)
        return await decision if inspect.isawaitable(decision) else decision
    names = behaviour.get("stop_at_tool_names", ()) if isinstance(behaviour, dict) else ()
    for result in results:
        if behaviour == "stop_on_first_tool" or result.tool.name in names or result.tool.qualified_name in names:
            return ToolsToFinalOutputResult(True, result.output)
    return ToolsToFinalOutputResult(False)


def _around_handoffs(node: Node) -> Node | None:
    """The agents of one run have their spans side by side, below one that the same instrumentation made."""
    agent = nearest_agent(node)
    if agent is None or agent.parent is None:
        return agent
    own, around = (getattr(each(), "instrumentation_scope", None) for each in (agent, agent.parent))
    return agent.parent if own == around else agent
