"""Attribute a step to the agent that took it, or to an evaluator, by the spans above it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from spinwatch.model.steps import Ancestor, Role, Step

OWNER_ROLES = frozenset({Role.AGENT, Role.TOOL})
"""The roles of spans below which the steps are an agent's of their own. A tool may hide a sub-agent."""


class Attribution(Struct, frozen=True):
    """Whose step it is."""

    # The span of the agent that took the step. Where the spans above are not all known, the first unknown one.
    owner: int
    # Whether the owner is such an unknown span, which may turn out to be a mere wrapper.
    provisional: bool
    # Whether the step is an evaluator's work, and not the agent's.
    evaluating: bool
    # The known spans above the step, nearest first.
    ancestors: Sequence[Ancestor] = ()


def attribute(step: Step, ancestors: Sequence[Ancestor]) -> Attribution:
    """The steps below a guard's span are an agent's of their own too, so that guards in one trace do not mix."""
    owner = 0
    evaluating = step.identity.evaluating
    for ancestor in ancestors:
        identity = ancestor.identity
        if identity.evaluating and is_evaluator(ancestor):
            evaluating = True
        if not owner and (ancestor.root or identity.role in OWNER_ROLES or identity.guard):
            owner = ancestor.span_id
    if owner:
        return Attribution(owner, False, evaluating, ancestors)
    if step.root:
        # The calls of a client loop are each a root, and all one agent's.
        return Attribution(0 if step.identity.role is Role.MODEL else step.span_id, False, evaluating)
    top = ancestors[-1] if ancestors else step
    return Attribution(top.parent_id, True, evaluating, ancestors)


def owns_steps(span: Step | Ancestor) -> bool:
    return span.identity.role in OWNER_ROLES


def is_evaluator(span: Step | Ancestor) -> bool:
    """On a root span, an evaluator's attributes describe a verdict on the run, and not who is working."""
    return span.identity.evaluating and (not span.root or span.identity.role is Role.EVALUATOR)


def is_unread(step: Step) -> bool:
    """Whether a span that is no call shows that there were some: it looks like one, or is a sub-agent's."""
    return step.unread or (step.identity.role is Role.AGENT and not step.root)
