"""Chain lone calls into client loops: plain loops around a model's client, in which each call is a trace of its own."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.calls.trace_calls import TraceCalls
from spinwatch.engine.merged import LoneCall
from spinwatch.model.steps import Prompt, Step

_LOOPS_PER_HISTORY = 16
_CONVERSATIONS = 2_000


class ClientLoop(Struct, frozen=True):
    """Lone calls that follow on from each other. Their records are merged as those of one trace are."""

    # The trace of its first call.
    id: int
    calls: TraceCalls


class ClientLoops:
    """Tells which client loop a lone call belongs to: by the history that it extends, or else by its conversation."""

    def __init__(self, size: int) -> None:
        self._by_trace: BoundedDict[int, ClientLoop] = BoundedDict(size)
        # By service, and by how the history of the loop's next call will look. Two loops may expect the same.
        self._by_history: BoundedDict[tuple[str, int], list[ClientLoop]] = BoundedDict(size)
        # By service and conversation: the latest loop, or None while its first call waits.
        self._by_conversation: BoundedDict[tuple[str, str | None], ClientLoop | None] = BoundedDict(_CONVERSATIONS)

    def of_trace(self, trace_id: int) -> ClientLoop | None:
        return self._by_trace.get(trace_id)

    def note_conversation(self, step: Step) -> None:
        """Hear of a lone call that has yet to wait."""
        if step.identity.conversation:
            key = step.service, step.identity.conversation
            self._by_conversation.put(key, self._by_conversation.get(key))

    def has_conversation(self, step: Step) -> bool:
        return (step.service, step.identity.conversation) in self._by_conversation

    def add_model_call(self, step: Step, prompt: Prompt, new_calls: TraceCalls) -> tuple[ClientLoop, LoneCall]:
        """Add a call to the loop that it goes on from, or to a new one with `new_calls`."""
        loop = self._take_by_history(step.service, prompt)
        extends_history = loop is not None
        if loop is None and prompt.turn is None:
            loop = self._by_conversation.get((step.service, step.identity.conversation))
        loop = loop or ClientLoop(step.trace_id, new_calls)
        self._add(step, loop)
        return loop, LoneCall(loop.id, extends_history)

    def add_tool_call(self, step: Step) -> ClientLoop | None:
        """Add a call to the loop of its conversation, if that has one."""
        loop = self._by_conversation.get((step.service, step.identity.conversation))
        if loop is not None:
            self._add(step, loop)
        return loop

    def _add(self, step: Step, loop: ClientLoop) -> None:
        self._by_trace.put(step.trace_id, loop)
        if step.identity.conversation:
            self._by_conversation.put((step.service, step.identity.conversation), loop)
        if step.model is not None and step.model.continuation is not None:
            key = step.service, step.model.continuation
            others = self._by_history.get(key, [])[1 - _LOOPS_PER_HISTORY :]
            self._by_history.put(key, [*others, loop])

    def _take_by_history(self, service: str, prompt: Prompt) -> ClientLoop | None:
        """Each expectation is met once."""
        for continues in (prompt.continues, *prompt.continues_loosely):
            if continues is not None and (loops := self._by_history.get((service, continues))):
                if len(loops) == 1:
                    del self._by_history[service, continues]
                return loops.pop(0)
        return None
