"""Read a span's place in its run: what kind of work it is, whose, and what the run is called."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from spinwatch.dialects import evaluations
from spinwatch.dialects.base import Dialect
from spinwatch.dialects.genai import GUARD_SPAN, HOST, INSTANCE, SCOPE, SERVICE, TASK_TYPE
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Identity, Role
from spinwatch.text.basics import label
from spinwatch.text.names import NameCleaner

# Names that frameworks give when the user gave none.
_GENERIC = re.compile(
    r"(?:invoke_agent|invoke_workflow|agent(?: run| workflow)?|invocation|langgraph(?:\.workflow)?|runnable\w{0,20}"
    r"|agentexecutor|strands agents|ai\.[\w.]{1,40}|spinwatch\.guard|(?:code|toolcalling)agent(?:\.run)?)",
    re.I,
)
_MAX_NAME_CHARS = 300
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Sender(Struct, frozen=True):
    """What a resource says about all of its spans."""

    service: str
    instance: str | None
    task_type: str | None
    scope: str | None


def sender_of(resource: Attributes, clean: NameCleaner) -> Sender:
    instance = label(first(resource, INSTANCE))
    if instance and _UUID.fullmatch(instance):  # the SDK's own invention, which tells a person nothing
        instance = label(resource.get(HOST)) or instance
    return Sender(
        service=clean.name(label(resource.get(SERVICE)) or "unknown_service"),
        instance=clean.optional(instance),
        task_type=clean.optional(label(resource.get(TASK_TYPE))),
        scope=clean.optional(label(resource.get(SCOPE))),
    )


def identify(span: Span, dialect: Dialect, sender: Sender, clean: NameCleaner) -> Identity:
    """The span may still be open."""
    attributes = span.attributes
    role = dialect.role(span)
    is_call = role is Role.MODEL or role is Role.TOOL
    agent = label(dialect.agent(span, role))
    if agent is not None:
        agent = clean.callee(agent)
    elif role is Role.AGENT:
        agent = clean.span_name((dialect.agent_in_name(span.name) or "")[:_MAX_NAME_CHARS])
    name = span.name[:_MAX_NAME_CHARS]
    marked = not attributes.keys().isdisjoint(evaluations.EVALUATOR_MARKERS)
    return Identity(
        role=role,
        title=None if is_call or _is_generic(name) else clean.span_name(name),
        agent=agent and _own_name(agent),
        task_type=(TASK_TYPE in attributes and clean.optional(label(attributes[TASK_TYPE]))) or sender.task_type,
        conversation=clean.optional(label(dialect.conversation(attributes))),
        scope=(SCOPE in attributes and clean.optional(label(attributes[SCOPE]))) or sender.scope,
        branch=dialect.branch(attributes),
        evaluating=role is Role.EVALUATOR or (marked and not dialect.is_judged(role, attributes)),
        job=TASK_TYPE in attributes and (role is Role.AGENT or span.name == GUARD_SPAN),
        guard=span.name == GUARD_SPAN,
    )


@lru_cache(maxsize=512)
def _is_generic(name: str) -> bool:
    return _GENERIC.fullmatch(name) is not None


@lru_cache(maxsize=512)
def _own_name(agent: str) -> str | None:
    return None if agent != "agent" and _GENERIC.fullmatch(agent) else agent
