"""A guard that the agent cannot extend."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

from opentelemetry import trace

from spinwatch.dialects import evaluations
from spinwatch.dialects.genai import GUARD_SPAN, TASK_TYPE
from spinwatch.dialects.remedies import remedy
from spinwatch.errors import GuardError
from spinwatch.formats.batch import NANO
from spinwatch.guard.attempts import Reviews
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.handoff_writer import Stop
from spinwatch.guard.stops import Stops
from spinwatch.guard.watch import Watch
from spinwatch.model.findings import Severity
from spinwatch.sdk.live import Ended, attributes_of
from spinwatch.sdk.open_spans import Node
from spinwatch.sdk.processor import LoopDetectorProcessor, live, open_node, worker_of
from spinwatch.sdk.providers import real_provider, sdk_is_disabled, takes_processors
from spinwatch.text.basics import plural

_PATIENCE_SECONDS = 30
# The share of a budget from which the model is warned.
_NEARLY = 0.8
_ADVICE = "Try a different approach, or stop and say what is blocking you."
_StopReason = Literal["budget", "no_progress", "requested"]


@dataclass(frozen=True, slots=True)
class Ruling:
    """A guard's answer."""

    # Why to stop, or None to continue.
    reason: Literal["passed"] | _StopReason | None = None
    explanation: str = ""
    # A sentence for the model, while a stop is near.
    warning: str | None = None
    # On every stop but a pass.
    handoff: Handoff | None = None

    @property
    def stop(self) -> bool:
        return self.reason is not None


@dataclass(frozen=True, slots=True)
class _Budget:
    """The limits that a guard was given."""

    rounds: int | None
    tokens: int | None
    seconds: float | None
    stop_on: Severity | None


class _ReviewerSpan:
    """A `reviewing()` block, which may be entered by `async with` as well as by `with`."""

    def __init__(self, span: AbstractContextManager[trace.Span], reviews: Reviews) -> None:
        self._span = span
        self._reviews = reviews

    def __enter__(self) -> trace.Span:
        # Read as an evaluation's time is, so that both are rounded alike.
        self._review = self._reviews.begin(time.time_ns() * NANO)
        return self._span.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._span.__exit__(*error)
        self._review.end = time.time_ns() * NANO

    async def __aenter__(self) -> trace.Span:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)


class Guard:
    """Bounds the work done inside its `with` block. Call `check()` between steps, and stop when it says so.

    A round is a piece of work that failed an evaluation, or that a `reviewing()` block did not pass. None lifts a
    limit. Nothing can change the limits afterwards, and every stop but a pass is final. A person can stop the run from
    the live view.
    """

    __slots__ = (
        "_budget", "_exit", "_final", "_lost_before", "_node", "_processor", "_provider", "_reviews", "_span", "_start",
        "_task", "_trace", "_type", "_watch",
    )  # fmt: skip

    def __init__(
        self,
        task: str | None = None,
        *,
        max_rounds: int | None = 3,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        stop_on: Severity | None = "critical",
        task_type: str | None = None,
        tracer_provider: trace.TracerProvider | None = None,
    ) -> None:
        for name, limit in {"max_rounds": max_rounds, "max_tokens": max_tokens, "max_seconds": max_seconds}.items():
            if limit is not None and not (isinstance(limit, int | float) and limit > 0):
                raise ValueError(f"{name} must be above 0, or None for no limit; got {limit!r}")
        if stop_on not in ("warning", "critical", None):
            raise ValueError(f"stop_on must be 'warning', 'critical' or None; got {stop_on!r}")
        self._budget = _Budget(max_rounds, max_tokens, max_seconds, stop_on)
        self._task = task
        self._type = task_type
        self._provider = tracer_provider
        self._exit: ExitStack | None = None
        self._final: Ruling | None = None
        self._reviews = Reviews()

    def __enter__(self) -> Self:
        if self._exit is not None:
            raise GuardError("a guard serves one run; make a new one")
        provider: Any = self._provider or trace.get_tracer_provider()
        if not takes_processors(real_provider(provider)):
            raise GuardError(
                "a guard reads spans; call opentelemetry.trace.set_tracer_provider(TracerProvider()) first"
            )
        self._provider = provider
        self._start = time.monotonic()
        attributes = {TASK_TYPE: self._type} if self._type else None
        with ExitStack() as stack:
            span = stack.enter_context(
                provider.get_tracer("spinwatch").start_as_current_span(GUARD_SPAN, attributes=attributes)
            )
            if not span.is_recording():
                cause = "a guard reads spans; unset OTEL_SDK_DISABLED" if sdk_is_disabled() else remedy("sampled")
                raise GuardError(cause)
            self._span = span
            self._processor, self._node = _watching(real_provider(provider), span)
            worker = worker_of(self._processor)
            span_id = span.get_span_context().span_id
            self._trace = worker.queue.guard(span.get_span_context().trace_id)
            self._lost_before = self._trace.lost
            worker.put(self._begin)
            stack.callback(worker.put, self._stops.leave)
            stack.callback(worker.put, partial(worker.detector.engine.close_guard, span_id))
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._exit is not None:
            self._exit.__exit__(*error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)

    def reviewing(self, name: str = "review") -> _ReviewerSpan:
        """A span for the verifier's work, for `with` or `async with`. Model calls inside it are not the agent's."""
        tracer = trace.get_tracer("spinwatch", tracer_provider=self._provider)
        return _ReviewerSpan(tracer.start_as_current_span(name, attributes={evaluations.NAME: name}), self._reviews)

    def check(self, *, output: str | None = None, account: str | None = None) -> Ruling:
        """Rule on all spans so far, waiting for them to be read.

        For the handoff, `output` names the work that was just evaluated, and `account` is what the agent says of it.
        """
        return self._check(output, account, stop_on_pass=True)

    async def acheck(self, *, output: str | None = None, account: str | None = None) -> Ruling:
        """`check`, without blocking the event loop."""
        import asyncio  # noqa: PLC0415 - slow to import, and loaded already wherever this runs

        return await asyncio.to_thread(self.check, output=output, account=account)

    def _check(self, output: str | None, account: str | None, *, stop_on_pass: bool) -> Ruling:
        if self._exit is None:
            raise GuardError("check() belongs inside the guard's `with` block")
        current = open_node(self._processor, trace.get_current_span().get_span_context().span_id)
        node = current if current is not None and current.is_below(self._node) else self._node
        ruling = self._ask(partial(self._rule, output, account, node, stop_on_pass=stop_on_pass))
        if ruling.stop:
            return ruling
        if self._trace.lost > self._lost_before:
            raise GuardError(
                "the detector's queue lost some of this run's spans, so its budget is not known; see [limits]"
            )
        enclosing = self._watch.enclosing
        request = self._stops.here(enclosing) or self._stops.elsewhere(enclosing)
        if request is None:
            return ruling
        ruling = self._ask(partial(self._stop, "requested", request.explanation, account))
        request.confirm()
        return ruling

    def _ask(self, rule: Callable[[], Ruling]) -> Ruling:
        try:
            return worker_of(self._processor).ask(rule, time.monotonic() + _PATIENCE_SECONDS)
        except TimeoutError:
            raise GuardError("the detector did not answer; it is shut down or overloaded") from None

    @property
    def _stops(self) -> Stops:
        """Made anew each time, since a forked child has another detector, and its parent's lock may be held."""
        span = self._span.get_span_context()
        return Stops(worker_of(self._processor).detector, span.trace_id, span.span_id)

    def _begin(self) -> None:
        worker = worker_of(self._processor)
        pipeline = worker.detector.pipeline
        own: Any = self._span
        span = pipeline.reader.step(worker.live_spans.convert(Ended(own, attributes_of(own), self._node)))
        self._watch = Watch(worker.detector, span, worker.live_spans.lineage(self._node), self._reviews)
        self._stops.here(self._watch.enclosing)

    def _rule(self, output: str | None, account: str | None, node: Node, *, stop_on_pass: bool) -> Ruling:
        if self._final is not None:
            return self._final
        watch = self._watch
        seconds = time.monotonic() - self._start
        watch.catch_up(worker_of(self._processor).live_spans.lineage(node))
        if output is not None:
            watch.attempts.name_output(str(output))
        if stop_on_pass and watch.passed and watch.attempts.rounds[-1].is_known:
            return Ruling("passed", "the latest work passed every evaluation")
        spending = self._spending(seconds, must_pass=stop_on_pass)
        if over := [plural(limit, unit) for limit, spent, unit in spending if spent >= limit]:
            return self._stop("budget", f"the budget of {over[0]} is spent", account)
        if stuck := [each for each in watch.findings if self._budget.stop_on in (each.severity, "warning")]:
            return self._stop("no_progress", stuck[0].summary, account)
        return Ruling(warning=_warning(watch, spending))

    def _stop(self, reason: _StopReason, explanation: str, account: str | None) -> Ruling:
        if self._final is None:
            seconds = time.monotonic() - self._start
            handoff = self._watch.hand_off(Stop(reason, explanation, seconds, task=self._task, account=account))
            self._final = Ruling(reason, explanation, handoff=handoff)
        return self._final

    def _spending(self, seconds: float, *, must_pass: bool) -> list[tuple[float, float, str]]:
        """Each limit that is set, how much of it is spent, and its unit."""
        spending: list[tuple[float | None, float, str]] = [
            (self._budget.rounds, self._watch.attempts.spent_rounds(must_pass=must_pass), "round"),
            (self._budget.tokens, self._watch.record.tokens.total, "token"),
            (self._budget.seconds, seconds, "second"),
        ]
        return [(limit, spent, unit) for limit, spent, unit in spending if limit is not None]


def handoff_if_stopped(guard: Guard) -> Handoff | None:
    """For frameworks, whose agents end by themselves: a pass is no reason to cut one off."""
    return guard._check(None, None, stop_on_pass=False).handoff  # noqa: SLF001 - for this package


def _watching(provider: Any, span: Any) -> tuple[LoopDetectorProcessor, Node]:
    """The processor that saw `span` start. A guard works without `install()`, so there may be none yet."""
    span_id = span.get_span_context().span_id
    for processor in list(live):
        if (node := open_node(processor, span_id)) is not None:
            return processor, node
    processor = LoopDetectorProcessor()
    provider.add_span_processor(processor)
    processor.on_start(span)
    if (node := open_node(processor, span_id)) is None:
        raise GuardError("the tracer provider's spans are not the OpenTelemetry SDK's")
    return processor, node


def _warning(watch: Watch, spending: list[tuple[float, float, str]]) -> str | None:
    if findings := watch.findings:
        return f"You are not making progress: {findings[0].evidence.sentence}. {_ADVICE}"
    calls = [step for step in watch.attempts if step.tool][-2:]
    if len(calls) == 2 and all(step.repeat_weight >= 1 for step in calls):
        return f"Your last two calls returned nothing new. {_ADVICE}"
    for limit, spent, unit in spending:
        if spent and (limit - spent <= 1 if unit == "round" else spent >= _NEARLY * limit):
            left = plural(max(round(limit - spent), 1), unit)
            return f"You have {left} left. Finish with your best answer, and say what is unresolved."
    return None
