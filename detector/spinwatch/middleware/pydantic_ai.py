"""The guard as a pydantic-ai capability."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any

from pydantic_ai import Agent, RunContext, SkipModelRequest, SkipToolExecution
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, UserPromptPart
from pydantic_ai.result import FinalResult
from pydantic_graph import End

from spinwatch.guard.guard import Question
from spinwatch.guard.handoff import Handoff
from spinwatch.middleware.carrier import MODEL_CALL, Carrier, Carriers, OnHandoff, last_words


class GuardCapability(AbstractCapability[Any]):  # type: ignore[misc]
    """Nudges, blocks and stops an agent that is stuck: `Agent(model, capabilities=[GuardCapability()])`.

    `limits` are those of `spinwatch.Guard`, for each run. A stopped run ends with a short reply, whose
    `metadata["spinwatch_handoff"]` is the handoff as JSON. An agent whose output cannot be text has the `Handoff` as
    its output. `on_handoff` is given it in either case.
    """

    def __init__(self, *, on_handoff: OnHandoff | None = None, **limits: Any) -> None:
        super().__init__()
        self._around_run: Callable[[], AbstractContextManager[Carrier]] = Carriers(limits, on_handoff).around_run
        # These are set in each run's own copy.
        self._carrier = Carrier(None)
        self._handoff: Handoff | None = None
        self._output: object = None

    @classmethod
    def carrying(cls, carrier: Carrier) -> GuardCapability:
        """For one run, whose guard is open already."""
        capability = cls()
        capability._around_run = lambda: nullcontext(carrier)
        return capability

    async def for_run(self, ctx: RunContext[Any]) -> GuardCapability:
        return copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        with self._around_run() as self._carrier:
            return await handler()

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if Agent.is_model_request_node(node):
            ruling = await self._carrier.aask(MODEL_CALL)
            self._handoff = ruling.handoff
            if ruling.warning is not None:
                node.request.parts = [*node.request.parts, UserPromptPart(ruling.warning)]
        return node

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if self._handoff is None:
            return request_context
        words = last_words(self._handoff)
        self._output = words if request_context.model_request_parameters.output_mode == "text" else self._handoff
        raise SkipModelRequest(
            ModelResponse([TextPart(words)], metadata={"spinwatch_handoff": self._handoff.to_dict()})
        )

    async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
        """The last reply is not the model's, so it is not validated, and not sent back for another try."""
        if self._handoff is not None and Agent.is_call_tools_node(node):
            return End(FinalResult(self._output))
        return await handler(node)

    async def wrap_output_validate(self, ctx: RunContext[Any], *, output: Any, handler: Any, **_: Any) -> Any:
        """A stream validates its reply before any further node runs."""
        return await handler(output) if self._handoff is None else self._output

    async def wrap_output_process(self, ctx: RunContext[Any], *, output: Any, handler: Any, **_: Any) -> Any:
        return await handler(output) if self._handoff is None else self._output

    async def before_tool_execute(self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any) -> Any:
        ruling = await self._carrier.aask(Question("tool call", tool=call.tool_name, arguments=call.args))
        if ruling.refusal is not None:
            raise SkipToolExecution(ruling.refusal)
        return args
