"""Where a step stands in its run, and what the run is called."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from spinwatch.model.steps import Ancestor, Role, Step

# How much each source of a task type is trusted. A more trusted one replaces a lesser one.
_SERVICE, _ROOT_NAME, _STEP_AGENT, _OUTER_AGENT, _DECLARED = range(5)


class Place(Struct, frozen=True):
    # The span whose agent made this step. Where the spans above are not known yet, the first unknown one.
    owner: int
    provisional: bool
    evaluating: bool


def place_of(step: Step, ancestors: Sequence[Ancestor]) -> Place:
    owner, evaluating = 0, step.identity.evaluating
    for ancestor in ancestors:
        identity = ancestor.identity
        # On the root span such attributes describe a verdict on the run, not who is working.
        evaluating = evaluating or (identity.evaluating and (not ancestor.root or identity.role is Role.EVALUATOR))
        if not owner and (identity.role is Role.AGENT or identity.role is Role.TOOL or ancestor.root):
            owner = ancestor.span_id
    if owner or step.root:
        return Place(owner or (0 if step.identity.role is Role.MODEL else step.span_id), False, evaluating)
    return Place(ancestors[-1].parent_id if ancestors else step.parent_id, True, evaluating)


class Names:
    """A run's service, task type, scope and conversation, as far as its spans have told."""

    __slots__ = (
        "_ambiguous",
        "_rooted",
        "_said",
        "_trust",
        "conversation",
        "declared_scope",
        "doubted",
        "service",
        "task_type",
    )

    def __init__(self, service: str) -> None:
        self.service = self.task_type = service
        self.conversation: str | None = None
        self.declared_scope: str | None = None
        # Whether other runs whose steps gave this name turned out to be of another task type.
        self.doubted = False
        self._said: tuple[object, object] = None, None
        self._trust = _SERVICE
        self._rooted = self._ambiguous = False

    @property
    def scope(self) -> str:
        return self.declared_scope or f"{self.service}/{self.task_type}"

    @property
    def certain(self) -> bool:
        """Whether the task type is sure enough to hold the run to its median."""
        return self._rooted or self._trust == _DECLARED or (self.guessed and not (self._ambiguous or self.doubted))

    @property
    def guessed(self) -> bool:
        """Whether the task type is only the name of the agent that took the first steps."""
        return self._trust == _STEP_AGENT and not self._rooted

    def learn(self, step: Step, ancestors: Sequence[Ancestor]) -> bool:
        """Take in what a step and the spans above it say, and return whether the task type changed."""
        before, top = self.task_type, ancestors[-1] if ancestors else step
        self._rooted = self._rooted or top.root
        # Most steps say just what the last but one said.
        said = (step.identity, *[ancestor.identity for ancestor in ancestors], top.root)
        if said in self._said:
            return False
        self._said = self._said[1], said
        for identity in (*(ancestor.identity for ancestor in reversed(ancestors)), step.identity):
            self.conversation = self.conversation or identity.conversation
            self.declared_scope = self.declared_scope or identity.scope
            if identity.task_type:
                self._offer(identity.task_type, _DECLARED)
            elif identity.agent and self._trust < _OUTER_AGENT:
                self._ambiguous = self._ambiguous or (self._trust == _STEP_AGENT and identity.agent != self.task_type)
                outer = top.root and (identity.role is Role.AGENT or identity is top.identity)
                self._offer(identity.agent, _OUTER_AGENT if outer else _STEP_AGENT)
        if top.root and top.identity.title:
            self._offer(top.identity.title, _ROOT_NAME)
        return self.task_type != before

    def _offer(self, name: str, trust: int) -> None:
        if trust > self._trust:
            self.task_type, self._trust = name, trust
