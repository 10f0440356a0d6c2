"""Read a span's place in its run: what kind of work it is, whose, and what the run is called."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spinwatch.dialects.base import Dialect, Fields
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
        instance=clean.attribute(instance),
        task_type=clean.attribute(resource.get(TASK_TYPE)),
        scope=clean.attribute(resource.get(SCOPE)),
    )


def identify(span: Span, dialect: Dialect, fields: Fields[Any], sender: Sender, clean: NameCleaner) -> Identity:
    """Read what a span says about its run. The span may still be open."""
    role = dialect.role(span)
    is_call = role is Role.MODEL or role is Role.TOOL
    is_guard = span.name == GUARD_SPAN
    agent = fields.agent or dialect.agent(span, role)
    if agent is not None or role is Role.AGENT:
        agent = _agent_name(label(agent), span, dialect, role, clean)
    marked = fields.evaluator is not None
    return Identity(
        role=role,
        title=None if is_call else _title(span.name[:_MAX_NAME_CHARS], clean),
        agent=agent,
        task_type=clean.attribute(fields.task_type) or sender.task_type,
        conversation=clean.attribute(fields.conversation),
        scope=clean.attribute(fields.scope) or sender.scope,
        branch=dialect.branch(span.attributes),
        evaluating=role is Role.EVALUATOR or (marked and not dialect.is_judged(role, span.attributes)),
        job=fields.task_type is not None and (role is Role.AGENT or is_guard),
        guard=is_guard,
    )


def _agent_name(given: str | None, span: Span, dialect: Dialect, role: Role, clean: NameCleaner) -> str | None:
    name = None
    if given is not None:
        name = clean.callee(given)
    elif role is Role.AGENT:
        name = clean.span_name((dialect.agent_in_name(span.name) or "")[:_MAX_NAME_CHARS])
    return None if name and name != "agent" and _is_generic(name) else name


def _title(span_name: str, clean: NameCleaner) -> str | None:
    return None if _is_generic(span_name) else clean.span_name(span_name)


@lru_cache(maxsize=512)
def _is_generic(name: str) -> bool:
    return _GENERIC.fullmatch(name) is not None
