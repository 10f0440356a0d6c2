"""Follow a conversation from one run to the next, so that a loop of whole turns is seen."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.routing.run_table import RunTable
from spinwatch.engine.run import Agent, Run
from spinwatch.gate.tools import Workspace
from spinwatch.model.steps import Ancestor, Step

_CONVERSATIONS = 2_000
# Every run could be a turn, and most are not, so fewer of them are remembered.
_TURNS = 256
_WORKSPACES = 10_000

ConversationKey = tuple[str, str]
"""A service and a conversation id."""


class Predecessor(Struct, frozen=True):
    """A run that a later call or run may go on from. It is named by its ids, so that it can be forgotten."""

    trace_id: int
    job_id: int
    lead: Agent


class Conversations:
    """Finds the turn before a run: by a conversation id, by span links, or by the history that it extends."""

    def __init__(self, runs: RunTable) -> None:
        self._runs = runs
        self._latest: BoundedDict[ConversationKey, Predecessor] = BoundedDict(_CONVERSATIONS)
        self._by_trace: BoundedDict[int, Predecessor] = BoundedDict(_TURNS)
        self._by_history: BoundedDict[tuple[str, int | None], Predecessor] = BoundedDict(_TURNS)
        # For a trace that only passes a message on: the trace that the chain of links began in.
        self._origins: BoundedDict[int, int] = BoundedDict(_CONVERSATIONS)
        # By conversation id, or else by trace. However long a conversation pauses, its files stay.
        self._workspaces: BoundedDict[str | int, Workspace] = BoundedDict(_WORKSPACES)

    def workspace(self, key: ConversationKey | None, first: Step, ancestors: Sequence[Ancestor]) -> Workspace:
        """That of this step's run: its conversation's, or that of a trace that it is or links to."""
        names: list[str | int] = [first.trace_id] if key is None else [key[1]]
        spans: tuple[Step | Ancestor, ...] = (first, *ancestors)
        for span in spans:
            names += [self._origins.get(linked, linked) for linked in span.linked_traces]
        known = [workspace for workspace in map(self._workspaces.get, names) if workspace is not None]
        workspace = known[0] if known else Workspace()
        workspace.may_be_written = any(each.may_be_written for each in known)
        self._workspaces.put(names[0], workspace)
        return workspace

    def add(self, key: ConversationKey | None, run: Run) -> None:
        turn = Predecessor(run.trace_id, run.job_id, run.lead)
        if key is not None:
            self._latest.put(key, turn)
        elif not run.job_id:
            self._by_trace.put(run.trace_id, turn)

    def add_ending(self, service: str, run: Run) -> None:
        """Note how the history of a finished run would go on."""
        if run.continuation is not None:
            self._by_history.put((service, run.continuation), Predecessor(run.trace_id, run.job_id, run.lead))

    def add_links(self, step: Step) -> None:
        """Hear of a span in a trace that has no run. One that links to several gathers work, and is no turn."""
        if len(step.linked_traces) == 1:
            linked = step.linked_traces[0]
            self._origins.put(step.trace_id, self._origins.get(linked, linked))

    def agent_before(self, key: ConversationKey | None, first: Step, ancestors: Sequence[Ancestor]) -> Agent | None:
        """The agent that a run beginning with this step follows on from."""
        before = self._unnamed_turn(first, ancestors) if key is None else self._latest.get(key)
        # With its input lost, a step cannot show that the user said something new.
        if before is None or first.dropped_attributes or not before.lead.goes_on_at(first.start):
            return None
        run = self._runs.find(before.trace_id, before.job_id)
        side_by_side = run is not None and self._runs.is_open(run) and run.end > first.start
        return None if side_by_side else before.lead

    def _unnamed_turn(self, first: Step, ancestors: Sequence[Ancestor]) -> Predecessor | None:
        """Each turn is followed once, so jobs that one run queued do not all inherit from it."""
        for ancestor in ancestors:
            if len(ancestor.linked_traces) == 1:
                linked = ancestor.linked_traces[0]
                before = self._by_trace.pop(linked, None) or self._by_trace.pop(self._origins.get(linked, 0), None)
                if before is not None:
                    return before
        if first.model is None or first.root:
            return None
        return self._by_history.pop((first.service, first.model.prompt.continues), None)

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
