"""A digest of everything that an agent was told, said and did. Agents with equal digests had the same outcome."""

from __future__ import annotations

from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.text.masking import result_digest


def extended(digest: int, step: object) -> int | None:
    """The digest after one more step; None if a part of that step is unknown."""
    if isinstance(step, ToolCall):
        if step.arguments is None or step.result is None:
            return None
        result = result_digest(step.result) if step.failed and step.result else step.result
        return hash((digest, step.name, step.arguments, result, step.state))
    if isinstance(step, ModelCall):
        if step.requests_tools:
            return hash((digest, step.prompt.turn))
        return None if step.text is None else hash((digest, step.prompt.turn, step.text))
    return digest
