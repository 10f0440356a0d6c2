"""Follow a conversation from one run to the next, so that a loop of whole turns is seen."""

from __future__ import annotations

from collections.abc import Sequence

from spinwatch.bounded import BoundedDict
from spinwatch.engine.agents import Agent
from spinwatch.engine.client_loops import Predecessor
from spinwatch.engine.run import Run
from spinwatch.engine.run_table import RunTable
from spinwatch.model.steps import Ancestor, Step

_CONVERSATIONS = 2_000

ConversationKey = tuple[str, str]
"""A service and a conversation id."""


class Conversations:
    """The latest run of each recent conversation."""

    def __init__(self, runs: RunTable) -> None:
        self._runs = runs
        self._latest: BoundedDict[ConversationKey, Predecessor] = BoundedDict(_CONVERSATIONS)

    def add(self, key: ConversationKey, run: Run) -> None:
        self._latest.put(key, Predecessor(run.trace_id, run.job_id, run.lead))

    def agent_before(self, key: ConversationKey, first: Step) -> Agent | None:
        """The agent that a run beginning with this step follows on from."""
        before = self._latest.get(key)
        # With its input lost, a step cannot show that the user said something new.
        if before is None or first.dropped_attributes or not before.lead.goes_on_at(first.start):
            return None
        run = self._runs.find(before.trace_id, before.job_id)
        side_by_side = run is not None and self._runs.is_open(run) and run.end > first.start
        return None if side_by_side else before.lead

    def latest_run(self, conversation: str) -> Run | None:
        """In whichever service."""
        for (_, name), latest in reversed(self._latest.items()):
            if name == conversation:
                return self._runs.find(latest.trace_id, latest.job_id)
        return None


def conversation_of(step: Step, ancestors: Sequence[Ancestor]) -> ConversationKey | None:
    spans: tuple[Step | Ancestor, ...] = (*reversed(ancestors), step)
    for span in spans:
        if span.identity.conversation:
            return step.service, span.identity.conversation
    return None
