"""Run a framework's agent under a guard, which is asked before every model call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from spinwatch.guard.guard import Guard, handoff_if_stopped
from spinwatch.guard.handoff import Handoff

_FRAMEWORKS = ("langgraph", "pydantic_ai", "agents")


@dataclass(frozen=True, slots=True)
class Guarded:
    """Either the framework's own result, or the handoff of a run that was stopped."""

    result: Any = None
    handoff: Handoff | None = None


class _Stop(BaseException):
    """Not an `Exception`, so that no retry or fallback inside the agent swallows it."""

    def __init__(self, handoff: Handoff) -> None:
        super().__init__(f"stopped by a Spinwatch guard: {handoff.explanation}")
        self.handoff = handoff


def run_guarded(agent: Any, request: Any, *, guard: Guard | None = None, **options: Any) -> Guarded:
    """Run a LangGraph graph, a pydantic-ai agent or an OpenAI Agents SDK agent until it ends or the guard stops it.

    `options` go to the framework's own `invoke` or `run`. The framework must be instrumented.
    """
    if _framework(agent) != "langgraph":
        import asyncio  # noqa: PLC0415 - slow to import

        return asyncio.run(arun_guarded(agent, request, guard=guard, **options))
    with guard or Guard() as active:
        try:
            return Guarded(agent.invoke(request, **_with_callback(active, options)))
        except _Stop as stop:
            return Guarded(handoff=stop.handoff)


async def arun_guarded(agent: Any, request: Any, *, guard: Guard | None = None, **options: Any) -> Guarded:
    """`run_guarded` for async code."""
    framework = _framework(agent)
    async with guard or Guard() as active:
        try:
            if framework == "langgraph":
                return Guarded(await agent.ainvoke(request, **_with_callback(active, options)))
            run = _run_pydantic_ai if framework == "pydantic_ai" else _run_agents_sdk
            return await run(agent, request, active, options)
        except _Stop as stop:
            return Guarded(handoff=stop.handoff)


def _framework(agent: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(agent).__mro__)
    if (known := next((name for name in packages if name in _FRAMEWORKS), None)) is None:
        raise TypeError(
            f"{type(agent).__name__} is not from LangGraph, pydantic-ai or the Agents SDK; use Guard.check()"
        )
    return known


def _enforce(guard: Guard) -> None:
    if handoff := handoff_if_stopped(guard):
        raise _Stop(handoff)


async def _ask(guard: Guard) -> Handoff | None:
    import asyncio  # noqa: PLC0415 - slow to import

    return await asyncio.to_thread(handoff_if_stopped, guard)


def _with_callback(guard: Guard, options: dict[str, Any]) -> dict[str, Any]:
    from langchain_core.callbacks import BaseCallbackHandler  # noqa: PLC0415 - the user's framework
    from langchain_core.runnables.config import merge_configs  # noqa: PLC0415

    def before(*_: Any, **__: Any) -> None:
        _enforce(guard)

    hooks = {"on_chat_model_start": before, "on_llm_start": before, "on_tool_start": before, "raise_error": True}
    handler = type("SpinwatchGuard", (BaseCallbackHandler,), hooks)()
    own = options.get("config") or {}
    # Merging whole configs would drop every value that equals LangChain's default, which LangGraph's may not be.
    callbacks = merge_configs({"callbacks": own.get("callbacks")}, {"callbacks": [handler]})["callbacks"]
    return {**options, "config": {**own, "callbacks": callbacks}}


async def _run_pydantic_ai(agent: Any, request: Any, guard: Guard, options: dict[str, Any]) -> Guarded:
    async with agent.iter(request, **options) as run:
        node = run.next_node
        while not agent.is_end_node(node):
            if agent.is_model_request_node(node) and (handoff := await _ask(guard)):
                return Guarded(handoff=handoff)
            node = await run.next(node)
    return Guarded(run.result)


async def _run_agents_sdk(agent: Any, request: Any, guard: Guard, options: dict[str, Any]) -> Guarded:
    from agents import RunHooks, Runner  # noqa: PLC0415 - the user's framework

    hooks: Any = RunHooks()
    own = options.get("hooks") or RunHooks()
    for name in (name for name in dir(hooks) if name.startswith("on_")):
        setattr(hooks, name, getattr(own, name))

    async def before(*arguments: Any, **named: Any) -> None:
        if handoff := await _ask(guard):
            raise _Stop(handoff)
        await own.on_llm_start(*arguments, **named)

    hooks.on_llm_start = before
    return Guarded(await Runner.run(agent, request, **{**options, "hooks": hooks}))
