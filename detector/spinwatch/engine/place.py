"""Where a step stands in its run."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from spinwatch.model.steps import Ancestor, Role, Step


class Place(Struct, frozen=True):
    """Whose step it is."""

    # The span of the agent that took the step. Where the spans above are not all known, the first unknown one.
    owner: int
    # Whether the owner is such an unknown span, which may turn out to be a mere wrapper.
    provisional: bool
    # Whether the step is an evaluator's work, and not the agent's.
    evaluating: bool
    # The known spans above the step, nearest first.
    ancestors: Sequence[Ancestor] = ()


def place_of(step: Step, ancestors: Sequence[Ancestor]) -> Place:
    owner = 0
    evaluating = step.identity.evaluating
    for ancestor in ancestors:
        evaluating = evaluating or is_evaluator(ancestor)
        if not owner and (ancestor.root or owns_steps(ancestor)):
            owner = ancestor.span_id
    if owner:
        return Place(owner, False, evaluating, ancestors)
    if step.root:
        # The calls of a client loop are each a root, and all one agent's.
        return Place(0 if step.identity.role is Role.MODEL else step.span_id, False, evaluating)
    top = ancestors[-1] if ancestors else step
    return Place(top.parent_id, True, evaluating, ancestors)


def owns_steps(span: Step | Ancestor) -> bool:
    """Whether the steps below a span are an agent's of their own. A tool may hide a sub-agent."""
    return span.identity.role is Role.AGENT or span.identity.role is Role.TOOL


def is_evaluator(span: Step | Ancestor) -> bool:
    """On a root span, an evaluator's attributes describe a verdict on the run, and not who is working."""
    return span.identity.evaluating and (not span.root or span.identity.role is Role.EVALUATOR)


def is_work(step: Step) -> bool:
    return step.model is not None or step.identity.role is Role.TOOL


def is_unread(step: Step) -> bool:
    """Whether a span that is no work shows that there was some: it looks like a call, or is a sub-agent's."""
    return step.unread or (step.identity.role is Role.AGENT and not step.root)
