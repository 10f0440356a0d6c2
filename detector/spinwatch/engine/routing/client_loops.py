"""Follow a client loop: a plain loop around a model's client, in which every call is a trace of its own."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.run.agents import Agent
from spinwatch.model.steps import Prompt, Step

_RUNS_PER_HISTORY = 16
_CONVERSATIONS = 2_000


class Predecessor(Struct, frozen=True):
    """A run that a later call or run may go on from. It is named by its ids, so that it can be forgotten."""

    trace_id: int
    job_id: int
    lead: Agent


class ClientLoops:
    """Tells which run a lone call belongs to: by the history that it extends, or else by its conversation."""

    def __init__(self, max_runs: int) -> None:
        self._awaited: BoundedDict[tuple[str, int], list[Predecessor]] = BoundedDict(max_runs)
        self._first_traces: BoundedDict[int, int] = BoundedDict(max_runs)
        # The conversations that have lone calls, and the first trace of each one's latest run.
        self._conversations: BoundedDict[tuple[str, str], int] = BoundedDict(_CONVERSATIONS)

    def first_trace(self, trace_id: int) -> int:
        """The trace that names the run which this trace is part of."""
        return self._first_traces.get(trace_id, trace_id)

    def has_trace(self, trace_id: int) -> bool:
        return trace_id in self._first_traces

    def note_conversation(self, step: Step) -> None:
        """Hear of a lone call before its run is known."""
        if step.identity.conversation:
            key = step.service, step.identity.conversation
            self._conversations.put(key, self._conversations.get(key, 0))

    def has_conversation(self, step: Step) -> bool:
        return (step.service, step.identity.conversation) in self._conversations

    def trace_of_conversation(self, step: Step) -> int:
        """The first trace of the latest client loop in this step's conversation, or 0."""
        return self._conversations.get((step.service, step.identity.conversation or ""), 0)

    def join(self, step: Step, run: Predecessor) -> None:
        """Note a call's run, and how the history of that run's next call will look. Two runs may expect the same."""
        self._first_traces.put(step.trace_id, run.trace_id)
        if step.identity.conversation:
            self._conversations.put((step.service, step.identity.conversation), run.trace_id)
        if step.model is not None and step.model.continuation is not None:
            key = step.service, step.model.continuation
            others = self._awaited.get(key, [])[1 - _RUNS_PER_HISTORY :]
            self._awaited.put(key, [*others, run])

    def claim(self, service: str, prompt: Prompt) -> Predecessor | None:
        """The run whose history a call extends. Each expectation is met once."""
        for continues in (prompt.continues, *prompt.continues_loosely):
            if continues is not None and (runs := self._awaited.get((service, continues))):
                if len(runs) == 1:
                    del self._awaited[service, continues]
                return runs.pop(0)
        return None
