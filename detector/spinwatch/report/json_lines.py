"""A run as one line of JSON."""

from __future__ import annotations

from typing import Any

from spinwatch.engine.publishing import Events
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.report.prices import cost_of
from spinwatch.settings import Settings


def run_to_dict(run: RunRecord, events: Events, settings: Settings) -> dict[str, Any]:
    decision = run.decision
    dollars = cost_of(run.totals.by_model, settings.prices)
    return {
        "trace_id": trace_hex(run.trace_id),
        "root_span_id": span_hex(run.root_id) if run.root_id else None,
        "service": run.service,
        "task_type": run.task_type,
        "instance": run.instance,
        "conversation": run.conversation,
        "model_calls": run.totals.model_calls,
        "tool_calls": run.totals.tool_calls,
        "input_tokens": run.tokens.input,
        "output_tokens": run.tokens.output,
        "estimated_tokens": run.tokens.estimated,
        "tokens_estimated": run.tokens.estimated > 0,
        "usd": dollars.usd if dollars else None,
        "usd_complete": dollars.complete if dollars else None,
        "wasted_tokens": run.totals.wasted_tokens,
        "wasted_usd": dollars.share(run.totals.wasted_tokens, run.tokens.total).usd if dollars else None,
        "median_tokens": run.median and round(run.median),
        "blind_spots": sorted(run.blind),
        "findings": [events.finding(finding) for finding in run.findings],
        "reflection": {"admitted": decision.admitted, "reason": decision.reason, "explanation": decision.explanation},
    }
