"""Record an evaluation as a standard event."""

from __future__ import annotations

import time
from typing import Any, get_args

from opentelemetry import trace

from spinwatch.dialects import evaluations as names
from spinwatch.error_log import ErrorLog
from spinwatch.formats.batch import NANO
from spinwatch.model.spans import log_record
from spinwatch.model.verdicts import LateVerdict, parse_id
from spinwatch.sdk import processor
from spinwatch.sdk.logs import logs_module
from spinwatch.settings import EvaluatorType, Settings
from spinwatch.storage import existing_store

_errors = ErrorLog()


def record_evaluation(
    name: str,
    *,
    score: float | None = None,
    label: str | None = None,
    passed: bool | None = None,
    pass_mark: float | None = None,
    lower_is_better: bool | None = None,
    explanation: str | None = None,
    evaluator_type: EvaluatorType | None = None,
    evaluator_id: str | None = None,
    evaluator_model: str | None = None,
    authored_by_agent: bool | None = None,
    span: trace.Span | None = None,
    trace_id: str | int | None = None,
    span_id: str | int | None = None,
) -> None:
    """Write a `gen_ai.evaluation.result` event on `span`, by default the current one. Never raises.

    `passed` is short for the label `pass` or `fail`. If the span has ended, the event is a log record
    that points at it. `authored_by_agent=False` declares that the agent did not write the check.

    With `trace_id`, it judges that trace's run, or its span `span_id`, which may have been in another process. If
    Spinwatch is not running in this one, the verdict is also written to the store that the settings name, and the
    call waits for that.
    """
    try:
        if evaluator_type is None and evaluator_model is not None:
            evaluator_type = "llm_judge"
        if evaluator_type not in (None, *get_args(EvaluatorType)):
            _errors.once(
                "type", f"evaluator_type must be one of {', '.join(get_args(EvaluatorType))}; the gate refuses others"
            )
        if score is None and label is None and passed is None:
            _errors.once("empty", "record_evaluation was given no score, label or passed, so it says nothing")
        given: dict[str, Any] = {
            names.NAME: name,
            names.SCORE: None if score is None else float(score),
            names.LABEL: label if passed is None else _verdict(passed),
            names.PASS_MARK: pass_mark,
            names.LOWER_IS_BETTER: lower_is_better,
            names.EXPLANATION: explanation,
            names.EVALUATOR_TYPE: evaluator_type,
            names.EVALUATOR_ID: evaluator_id,
            names.EVALUATOR_MODEL: evaluator_model,
            names.AUTHORED_BY_AGENT: authored_by_agent,
        }
        attributes = {key: value for key, value in given.items() if value is not None}
        if trace_id is None:
            _write(attributes, span or trace.get_current_span())
        else:
            _write_by_id(attributes, parse_id(trace_id, "trace"), parse_id(span_id, "span") if span_id else 0)
    except Exception as error:  # noqa: BLE001 - nothing reaches the host
        _errors.caught("record_evaluation", error)


def _verdict(passed: object) -> str:
    """Text from a judge's reply is true to Python whatever it says, so it is read instead."""
    if isinstance(passed, str):
        return {"true": "pass", "yes": "pass", "false": "fail", "no": "fail"}.get(passed.strip().lower(), passed)
    return "pass" if passed else "fail"


def _write(attributes: dict[str, Any], span: trace.Span) -> None:
    context = span.get_span_context()
    if span.is_recording():
        span.add_event(names.EVENT, attributes)
        return
    if not context.is_valid:
        _errors.once("no span", "record_evaluation was called outside any span, so it judges nothing; pass span=")
        return
    _log(attributes, context)


def _write_by_id(attributes: dict[str, Any], trace_id: int, span_id: int) -> None:
    # A log processor may drop the records of traces that were not sampled.
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    _log(attributes, trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=sampled))
    if processor.live:
        return
    settings = Settings.load()
    if settings.enabled and (settings.store or settings.state_dir):
        from spinwatch.storage.late_verdicts import give_verdicts  # noqa: PLC0415 - loads SQLAlchemy

        verdict = LateVerdict(names.read_evaluation(attributes, time.time(), trace_id, span_id), just_given=True)
        (answer,) = give_verdicts(existing_store(settings), settings, [verdict])
        if answer.problem:
            _errors.once(answer.fate, f"record_evaluation: {answer.problem}")
    elif settings.enabled and not hasattr(logs_module("opentelemetry").get_logger_provider(), "shutdown"):
        _errors.once("nowhere", "record_evaluation has nowhere to send a verdict; set state_dir or a logger provider")


def _log(attributes: dict[str, Any], context: trace.SpanContext) -> None:
    now = time.time_ns()
    pointer = trace.set_span_in_context(trace.NonRecordingSpan(context))
    logger = logs_module("opentelemetry").get_logger("spinwatch")
    logger.emit(timestamp=now, context=pointer, event_name=names.EVENT, attributes=attributes)
    # There may be no logger provider. If there is one, the engine takes the two records for one.
    for each in list(processor.live):
        processor.submit_log(
            each, log_record(context.trace_id, context.span_id, names.EVENT, now * NANO, attributes, None)
        )
