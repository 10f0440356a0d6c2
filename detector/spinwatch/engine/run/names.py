"""What a run is called: its service, task type, scope and conversation."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from operator import attrgetter

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import Ancestor, Identity, Role, Step

MisleadingNames = BoundedDict[tuple[str, str], None]
"""By service, the agents' names on the first steps of runs that turned out to be of another task type."""

_identity = attrgetter("identity")
_what_it_names = attrgetter("agent", "task_type", "conversation", "scope")


class _Trust(IntEnum):
    """Where a task type came from. A later source replaces an earlier one."""

    SERVICE = 0
    ROOT_NAME = 1
    AGENT_OF_A_STEP = 2
    OUTERMOST_AGENT = 3
    DECLARED = 4


class Names:
    """A run's names, as far as its spans have told."""

    __slots__ = (
        "_agents_disagree",
        "_declared_scope",
        "_heard",
        "_misleading",
        "_root_known",
        "_trust",
        "conversation",
        "service",
        "task_type",
    )

    def __init__(self, service: str, misleading: MisleadingNames) -> None:
        self.service = service
        self.task_type = service
        self.conversation: str | None = None
        self._declared_scope: str | None = None
        self._misleading = misleading
        self._trust = _Trust.SERVICE
        self._root_known = False
        self._agents_disagree = False
        # What the last two steps said. Most steps say just what the last but one did.
        self._heard: tuple[object, object] = None, None

    @property
    def scope(self) -> str:
        return self._declared_scope or f"{self.service}/{self.task_type}"

    @property
    def certain(self) -> bool:
        """Whether the task type is sure enough to hold the run to its median."""
        if self._root_known or self._trust is _Trust.DECLARED:
            return True
        doubted = self._agents_disagree or (self.service, self.task_type) in self._misleading
        return self._trust is _Trust.AGENT_OF_A_STEP and not doubted

    def learn(self, step: Step, ancestors: Sequence[Ancestor]) -> bool:
        """Take in what a step and the spans above it say, and return whether any of it may be new."""
        top = ancestors[-1] if ancestors else step
        said = _what_it_names(step.identity), step.identity.role is Role.AGENT, top.root, *map(_identity, ancestors)
        if step.root:
            said += (step.identity,)
        if said in self._heard:
            return False
        self._heard = self._heard[1], said
        before = self.task_type
        was_a_guess = self._trust is _Trust.AGENT_OF_A_STEP and not self._root_known
        self._root_known = self._root_known or top.root
        spans: tuple[Step | Ancestor, ...] = (*reversed(ancestors), step)
        for span in spans:
            outermost = top.root and (span.identity.role is Role.AGENT or span is top)
            self._hear(span.identity, outermost=outermost)
        if top.root and top.identity.title:
            self._offer(top.identity.title, _Trust.ROOT_NAME)
        if was_a_guess and self.task_type != before:
            self._misleading.put((self.service, before), None)
        return True

    def _hear(self, identity: Identity, *, outermost: bool) -> None:
        self.conversation = self.conversation or identity.conversation
        self._declared_scope = self._declared_scope or identity.scope
        if identity.task_type:
            self._offer(identity.task_type, _Trust.DECLARED)
        elif identity.agent:
            if self._trust is _Trust.AGENT_OF_A_STEP and identity.agent != self.task_type:
                self._agents_disagree = True
            self._offer(identity.agent, _Trust.OUTERMOST_AGENT if outermost else _Trust.AGENT_OF_A_STEP)

    def _offer(self, name: str, trust: _Trust) -> None:
        if trust > self._trust:
            self.task_type = name
            self._trust = trust
