"""Run a framework's agent under a guard's last rung alone, so that nothing is added to its prompts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spinwatch.guard.guard import Guard, Question
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.ladder import GO_ON, Ruling
from spinwatch.middleware.carrier import Carrier

_STOP = Question("stop")


@dataclass(frozen=True, slots=True)
class Guarded:
    """Either the framework's own result, or the handoff of a run that was stopped."""

    result: Any = None
    handoff: Handoff | None = None


class _Stop(BaseException):
    """Not an `Exception`, so that no retry or fallback inside the agent swallows it."""


class _StopsOnly(Carrier):
    """Whatever middleware asks, it hears only whether to stop."""

    async def aask(self, question: Question) -> Ruling:
        return GO_ON if question.about == "tool call" else await super().aask(_STOP)


def run_guarded(agent: Any, request: Any, *, guard: Guard | None = None, **options: Any) -> Guarded:
    """Run a LangGraph graph, a pydantic-ai agent or an OpenAI Agents SDK agent until it ends or the guard stops it.

    `options` go to the framework's own `invoke` or `run`. The framework must be instrumented.
    """
    if _framework(agent) != "langgraph":
        import asyncio  # noqa: PLC0415 - slow to import

        return asyncio.run(arun_guarded(agent, request, guard=guard, **options))
    with guard or Guard() as active, suppress(_Stop):
        result = agent.invoke(request, **_with_callback(_StopsOnly(active), options))
        return _outcome(result, active)
    return _outcome(None, active)


async def arun_guarded(agent: Any, request: Any, *, guard: Guard | None = None, **options: Any) -> Guarded:
    """`run_guarded` for async code."""
    framework = _framework(agent)
    async with guard or Guard() as active:
        with suppress(_Stop):
            return _outcome(await _RUNNERS[framework](agent, request, _StopsOnly(active), options), active)
    return _outcome(None, active)


def _outcome(result: Any, guard: Guard) -> Guarded:
    return Guarded(result) if guard.handoff is None else Guarded(handoff=guard.handoff)


def _framework(agent: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(agent).__mro__)
    if (known := next((name for name in packages if name in _RUNNERS), None)) is None:
        raise TypeError(
            f"{type(agent).__name__} is not from LangGraph, pydantic-ai or the Agents SDK; use Guard.check()"
        )
    return known


async def _stop_if_due(carrier: Carrier) -> None:
    if (await carrier.aask(_STOP)).stop:
        raise _Stop


def _with_callback(carrier: Carrier, options: dict[str, Any]) -> dict[str, Any]:
    from langchain_core.callbacks import BaseCallbackHandler  # noqa: PLC0415 - the user's framework
    from langchain_core.runnables.config import merge_configs  # noqa: PLC0415

    def before(*_: Any, **__: Any) -> None:
        if carrier.ask(_STOP).stop:
            raise _Stop

    hooks = {"on_chat_model_start": before, "on_llm_start": before, "on_tool_start": before, "raise_error": True}
    handler = type("SpinwatchGuard", (BaseCallbackHandler,), hooks)()
    own = options.get("config") or {}
    # Merging whole configs would drop every value that equals LangChain's default, which LangGraph's may not be.
    callbacks = merge_configs({"callbacks": own.get("callbacks")}, {"callbacks": [handler]})["callbacks"]
    return {**options, "config": {**own, "callbacks": callbacks}}


async def _run_langgraph(graph: Any, request: Any, carrier: Carrier, options: dict[str, Any]) -> Any:
    return await graph.ainvoke(request, **_with_callback(carrier, options))


async def _run_pydantic_ai(agent: Any, request: Any, carrier: Carrier, options: dict[str, Any]) -> Any:
    from spinwatch.middleware.pydantic_ai import GuardCapability  # noqa: PLC0415 - the user's framework

    capabilities = [*(options.get("capabilities") or ()), GuardCapability.carrying(carrier)]
    return await agent.run(request, **{**options, "capabilities": capabilities})


async def _run_agents_sdk(agent: Any, request: Any, carrier: Carrier, options: dict[str, Any]) -> Any:
    from agents import RunHooks, Runner  # noqa: PLC0415 - the user's framework

    from spinwatch.middleware.openai_agents import with_hook  # noqa: PLC0415

    hooks = with_hook(RunHooks(), options.get("hooks"), lambda _: _stop_if_due(carrier))
    return await Runner.run(agent, request, **{**options, "hooks": hooks})


_RUNNERS = {"langgraph": _run_langgraph, "pydantic_ai": _run_pydantic_ai, "agents": _run_agents_sdk}
