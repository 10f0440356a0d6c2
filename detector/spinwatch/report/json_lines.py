"""A run as one line of JSON."""

from __future__ import annotations

from typing import Any

from spinwatch.engine.events import Announcer
from spinwatch.engine.run import Run
from spinwatch.model.spans import trace_hex


def run_to_dict(run: Run, announcer: Announcer) -> dict[str, Any]:
    ledger, decision = run.ledger, run.outcome
    return {
        "trace_id": trace_hex(run.trace_id),
        "service": run.names.service,
        "task_type": run.names.task_type,
        "model_calls": ledger.calls,
        "tool_calls": run.tool_calls,
        "input_tokens": ledger.input,
        "output_tokens": ledger.output,
        "estimated_tokens": ledger.estimated,
        "tokens_estimated": ledger.estimated > 0,
        "wasted_tokens": run.wasted_tokens,
        "median_tokens": run.median and round(run.median),
        "blind_spots": sorted(run.blind),
        "findings": [announcer.finding(finding) for finding in run.findings.raised],
        "reflection": {"admitted": decision.admitted, "reason": decision.reason, "explanation": decision.explanation},
    }
