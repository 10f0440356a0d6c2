"""What a guard writes in spans, and how its middleware knows an agent's span.

A ruling is a span of its own. It goes wherever the run's other spans go, so every detector hears of it.
"""

from __future__ import annotations

import json
from dataclasses import asdict

import msgspec

from spinwatch.dialects.genai import OPERATION
from spinwatch.dialects.openinference import KIND
from spinwatch.dialects.values import as_items
from spinwatch.model.handoffs import HandoffData
from spinwatch.model.rulings import RUNGS, Intervention, RecordedRuling
from spinwatch.model.spans import Attributes
from spinwatch.text.names import NameCleaner

RULING_SPAN = "spinwatch.ruling"
RUNG = "spinwatch.ruling.rung"
_SIGNAL = "spinwatch.ruling.signal"
_TOOL = "spinwatch.ruling.tool"
_SCOPE = "spinwatch.ruling.scope"
_HANDOFF = "spinwatch.ruling.handoff"


def is_agent_span(attributes: Attributes) -> bool:
    """Whether an open span is around a whole agent or graph."""
    return attributes.get(OPERATION) in ("invoke_agent", "invoke_workflow") or attributes.get(KIND) == "AGENT"


def was_not_sent(attributes: Attributes) -> bool:
    """Whether a capability answered in the model's place. pydantic-ai then makes a span that names no model."""
    return "pydantic_ai.active_capabilities" in attributes and "gen_ai.request.model" not in attributes


def ruling_attributes(ruling: RecordedRuling, length_limit: int | None) -> dict[str, str | list[str]]:
    """The SDK cuts each text at `length_limit`, so the handoff's JSON goes in pieces of that size."""
    intervention = ruling.intervention
    texts = {RUNG: intervention.rung, _SIGNAL: intervention.signal, _TOOL: intervention.tool, _SCOPE: ruling.scope}
    attributes: dict[str, str | list[str]] = {name: text for name, text in texts.items() if text}
    if ruling.handoff is not None:
        whole = json.dumps(asdict(ruling.handoff))
        size = length_limit or len(whole)
        attributes[_HANDOFF] = [whole[start : start + size] for start in range(0, len(whole), size)]
    return attributes


def read_ruling(attributes: Attributes, clean: NameCleaner) -> RecordedRuling | None:
    rung = next((each for each in RUNGS if each == attributes.get(RUNG)), None)
    if rung is None:
        return None
    signal = clean.attribute(attributes.get(_SIGNAL)) or "unknown"
    intervention = Intervention(rung, signal, clean.attribute(attributes.get(_TOOL)))
    return RecordedRuling(intervention, _handoff(attributes.get(_HANDOFF)), clean.attribute(attributes.get(_SCOPE)))


def _handoff(pieces: object) -> HandoffData | None:
    """One that was cut or blanked on its way is lost, and its stop still counts."""
    try:
        return msgspec.json.decode("".join(map(str, as_items(pieces))), type=HandoffData)
    except (ValueError, RecursionError):
        return None
