"""A run as one line of JSON."""

from __future__ import annotations

from typing import Any

from spinwatch.engine.publishing.events import Events
from spinwatch.engine.report import RunReport
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.report.prices import cost_of


def run_to_dict(run: RunReport, events: Events) -> dict[str, Any]:
    decision = run.decision
    dollars = cost_of(run.by_model, run.settings.prices)
    return {
        "trace_id": trace_hex(run.trace_id),
        "root_span_id": span_hex(run.root_id) if run.root_id else None,
        "service": run.service,
        "task_type": run.task_type,
        "instance": run.instance,
        "conversation": run.conversation,
        "model_calls": run.model_calls,
        "tool_calls": run.tool_calls,
        "input_tokens": run.tokens.input,
        "output_tokens": run.tokens.output,
        "estimated_tokens": run.tokens.estimated,
        "tokens_estimated": run.tokens.estimated > 0,
        "usd": dollars.usd if dollars else None,
        "wasted_tokens": run.wasted_tokens,
        "wasted_usd": dollars.share(run.wasted_tokens, run.tokens.total).usd if dollars else None,
        "median_tokens": run.median and round(run.median),
        "blind_spots": sorted(run.blind),
        "findings": [events.finding(finding) for finding in run.findings],
        "reflection": {"admitted": decision.admitted, "reason": decision.reason, "explanation": decision.explanation},
    }
