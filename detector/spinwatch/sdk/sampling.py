"""See every span while exporting only a sample."""

from __future__ import annotations

from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import Decision, ParentBasedTraceIdRatio, Sampler, SamplingResult
from opentelemetry.trace import SpanKind
from opentelemetry.util.types import Attributes


class RecordAll(Sampler):
    """Records the spans that `sampler` would drop. Processors see them; exporters do not."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: SpanKind | None = None,
        attributes: Attributes = None,
        *more: Any,
        **named: Any,
    ) -> SamplingResult:
        result = self._sampler.should_sample(parent_context, trace_id, name, kind, attributes, *more, **named)
        if result.decision is Decision.DROP:
            return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        return result

    def get_description(self) -> str:
        return f"RecordAll{{{self._sampler.get_description()}}}"


def record_all_with_ratio(ratio: str | None) -> Sampler:
    """For `OTEL_TRACES_SAMPLER=spinwatch_record_all`; `OTEL_TRACES_SAMPLER_ARG` is the share to export."""
    return RecordAll(ParentBasedTraceIdRatio(float(ratio or 1)))


def drops_spans(sampler: Sampler) -> bool:
    description = sampler.get_description()
    for_roots = description.partition(",remoteParent")[0]
    partial = "RatioBased" in for_roots and "RatioBased{1.0}" not in for_roots and "RatioBased{1}" not in for_roots
    return (partial or "AlwaysOff" in for_roots) and not description.startswith(("RecordAll", "AlwaysRecord"))
