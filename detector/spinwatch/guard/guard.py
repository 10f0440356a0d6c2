"""A guard that the agent cannot extend."""

from __future__ import annotations

import json
import time
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct
from opentelemetry import context, trace

from spinwatch.dialects import evaluations, guards
from spinwatch.dialects.genai import GUARD_SPAN, TASK_TYPE
from spinwatch.dialects.remedies import remedy
from spinwatch.errors import GuardError
from spinwatch.formats.batch import NANO
from spinwatch.guard.attempts import Reviews
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.handoff_writer import Stop
from spinwatch.guard.ladder import Ladder, Ruling, Spending, refusal_after
from spinwatch.guard.stops import StopRequest, Stops
from spinwatch.guard.watch import Watch
from spinwatch.model.findings import Severity
from spinwatch.model.rulings import Intervention, RecordedRuling
from spinwatch.sdk.live import Ended, attributes_of
from spinwatch.sdk.open_spans import Node
from spinwatch.sdk.processor import LoopDetectorProcessor, live, open_node, worker_of
from spinwatch.sdk.providers import real_provider, sdk_is_disabled, takes_processors

T = TypeVar("T")

_PATIENCE_SECONDS = 30
# Waking the worker would leave it holding the lock at the next check too, so a check waits this long for the lock.
_LOCK_SECONDS = 0.05
_PASSED = Ruling("passed", "the latest work passed every evaluation")
_ENCLOSING_GUARD = context.create_key("spinwatch.guard")


class Question(Struct, frozen=True):
    """What a guard is asked about. Only its own loop's `work` can pass: a framework's agent ends by itself."""

    about: Literal["work", "model call", "tool call", "stop"]
    output: str | None = None
    account: str | None = None
    tool: str = ""
    arguments: object = None


class _Answer(Struct, frozen=True):
    """A ruling, and what is left to do about it once the detector's lock is free."""

    ruling: Ruling
    to_record: RecordedRuling | None = None
    obeyed: StopRequest | None = None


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

    A run that is stuck is nudged once, then has the call that it repeats refused by `check_call()`, and is then
    stopped. `nudge=False`, `block=False` and `stop_on=None` each switch off one of those rungs.

    A round is a piece of work that failed an evaluation, or that a `reviewing()` block did not pass. None lifts a
    limit. Nothing can change the limits afterwards, and every stop but a pass is final. A person can stop the run from
    the live view.
    """

    __slots__ = (
        "__weakref__", "_exit", "_final", "_ladder", "_latest_stops", "_limits", "_lost_before", "_node", "_processor",
        "_provider", "_reviews", "_span", "_start", "_task", "_trace", "_type", "_watch",
    )  # fmt: skip

    def __init__(
        self,
        task: str | None = None,
        *,
        max_rounds: int | None = 3,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        nudge: bool = True,
        block: bool = True,
        stop_on: Severity | None = "critical",
        task_type: str | None = None,
        tracer_provider: trace.TracerProvider | None = None,
    ) -> None:
        for name, limit in {"max_rounds": max_rounds, "max_tokens": max_tokens, "max_seconds": max_seconds}.items():
            if limit is not None and not (isinstance(limit, int | float) and limit > 0):
                raise ValueError(f"{name} must be above 0, or None for no limit; got {limit!r}")
        if stop_on not in ("warning", "critical", None):
            raise ValueError(f"stop_on must be 'warning', 'critical' or None; got {stop_on!r}")
        self._limits = max_rounds, max_tokens, max_seconds
        self._ladder = Ladder(nudge=nudge, block=block, stop_on=stop_on)
        self._task = task
        self._type = task_type
        self._provider: Any = tracer_provider
        self._exit: ExitStack | None = None
        self._final: Ruling | None = None
        self._latest_stops: Stops | None = None
        self._reviews = Reviews()

    def __enter__(self) -> Self:
        return self._open(shared=True)

    def __exit__(self, *error: Any) -> None:
        if self._exit is not None:
            self._exit.__exit__(*error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)

    @property
    def handoff(self) -> Handoff | None:
        """That of the stop, once there was one."""
        return None if self._final is None else self._final.handoff

    def reviewing(self, name: str = "review") -> _ReviewerSpan:
        """A span for the verifier's work, for `with` or `async with`. Model calls inside it are not the agent's."""
        tracer = trace.get_tracer("spinwatch", tracer_provider=self._provider)
        return _ReviewerSpan(tracer.start_as_current_span(name, attributes={evaluations.NAME: name}), self._reviews)

    def check(self, *, output: str | None = None, account: str | None = None) -> Ruling:
        """Rule on all spans so far, waiting for them to be read. Pass a `warning` on to the model: it comes once.

        For the handoff, `output` names the work that was just evaluated, and `account` is what the agent says of it.
        """
        return self._ask(Question("work", output, account))

    async def acheck(self, *, output: str | None = None, account: str | None = None) -> Ruling:
        """`check`, without blocking the event loop."""
        return await self._aask(Question("work", output, account))

    def check_call(self, tool: str, arguments: object = None) -> Ruling:
        """Rule on a call that the model has asked for. If there is a `refusal`, it takes the place of the result.

        `arguments` are a mapping, or the JSON text that the model wrote.
        """
        return self._ask(Question("tool call", tool=tool, arguments=arguments))

    async def acheck_call(self, tool: str, arguments: object = None) -> Ruling:
        """`check_call`, without blocking the event loop."""
        return await self._aask(Question("tool call", tool=tool, arguments=arguments))

    # Beginning. Middleware calls `_open` or `_attach` for a guard of its own.

    def _open(self, *, shared: bool) -> Self:
        """Start a span, and guard what happens in it. Middleware inside a guard that is `shared` may carry it."""
        self._find_provider()
        attributes = {TASK_TYPE: self._type} if self._type else None
        with ExitStack() as stack:
            tracer = self._provider.get_tracer("spinwatch")
            self._watch_below(stack.enter_context(tracer.start_as_current_span(GUARD_SPAN, attributes=attributes)))
            stack.callback(self._farewell())
            stack.callback(context.detach, context.attach(context.set_value(_ENCLOSING_GUARD, shared and self)))
            self._exit = stack.pop_all()
        return self

    def _attach(self, span: Any) -> None:
        """Guard the rest of a span that a framework has started, for as long as this object is kept."""
        self._find_provider()
        if self._type:
            span.set_attribute(TASK_TYPE, self._type)
        self._watch_below(span)
        weakref.finalize(self, self._farewell()).atexit = False
        self._exit = ExitStack()

    def _find_provider(self) -> None:
        if self._exit is not None:
            raise GuardError("a guard serves one run; make a new one")
        self._provider = provider_or_global(self._provider)

    def _watch_below(self, span: Any) -> None:
        self._start = time.monotonic()
        self._processor, self._node = watching(self._provider, [span])
        self._span = span.get_span_context()
        worker = worker_of(self._processor)
        self._trace = worker.queue.guard(self._span.trace_id)
        self._lost_before = self._trace.lost
        worker.put(partial(self._begin, span))

    def _begin(self, span: Any) -> None:
        worker = worker_of(self._processor)
        step = worker.detector.pipeline.reader.step(
            worker.live_spans.convert(Ended(span, attributes_of(span), self._node))
        )
        self._watch = Watch(worker.detector, step, worker.live_spans.lineage(self._node), self._reviews)
        self._stops.here(self._watch.enclosing)

    def _farewell(self) -> partial[None]:
        """What ends the watch. It does not hold this guard, and never blocks: the garbage collector may call it."""
        worker = worker_of(self._processor)
        stops = self._stops
        span_id = self._span.span_id

        def leave() -> None:
            worker.detector.engine.close_guard(span_id)
            stops.leave()

        return partial(worker.put, leave)

    @property
    def _stops(self) -> Stops:
        """A forked child has another detector, and its parent's locks may be held."""
        detector = worker_of(self._processor).detector
        if self._latest_stops is None or self._latest_stops.detector is not detector:
            self._latest_stops = Stops(detector, self._span.trace_id, self._span.span_id)
        return self._latest_stops

    # Asking, on the caller's thread.

    def _ask(self, question: Question) -> Ruling:
        node = self._innermost_node()
        request = None
        if self._has_receivers and self._final is None:
            request, state = self._stops.elsewhere(self._wait_for(partial(self._catch_up, node)))
            self._watch.at_receiver = state or self._watch.at_receiver
        return self._act_on(self._wait_for(partial(self._answer, question, node, request)))

    async def _aask(self, question: Question) -> Ruling:
        import asyncio  # noqa: PLC0415 - slow to import, and loaded already wherever this runs

        node = self._innermost_node()
        worker = worker_of(self._processor)
        answer = None if self._has_receivers else worker.ask_at_once(partial(self._answer, question, node, None))
        if answer is None:
            return await asyncio.to_thread(self._ask, question)
        # Recording a ruling may wait for a disk or an exporter.
        return self._act_on(answer) if answer.to_record is None else await asyncio.to_thread(self._act_on, answer)

    @property
    def _has_receivers(self) -> bool:
        return bool(worker_of(self._processor).detector.settings.guard.receivers)

    def _innermost_node(self) -> Node:
        if self._exit is None:
            raise GuardError("check() belongs inside the guard's `with` block")
        current = open_node(self._processor, trace.get_current_span().get_span_context().span_id)
        return current if current is not None and current.is_below(self._node) else self._node

    def _wait_for(self, work: partial[T]) -> T:
        worker = worker_of(self._processor)
        try:
            return worker.ask_at_once(work, _LOCK_SECONDS) or worker.ask(work, time.monotonic() + _PATIENCE_SECONDS)
        except TimeoutError:
            raise GuardError("the detector did not answer; it is shut down or overloaded") from None

    def _act_on(self, answer: _Answer) -> Ruling:
        if answer.to_record is not None:
            parent = trace.set_span_in_context(trace.NonRecordingSpan(self._span))
            attributes = guards.ruling_attributes(answer.to_record, self._node.length_limit)
            self._provider.get_tracer("spinwatch").start_span(guards.RULING_SPAN, parent, attributes=attributes).end()
        if answer.obeyed is not None:
            answer.obeyed.confirm()
        if self._trace.lost > self._lost_before and not answer.ruling.stop:
            raise GuardError(
                "the detector's queue lost some of this run's spans, so its budget is not known; see [limits]"
            )
        return answer.ruling

    # Ruling, under the detector's lock.

    def _catch_up(self, node: Node) -> list[int]:
        self._watch.catch_up(worker_of(self._processor).live_spans.lineage(node))
        return self._watch.enclosing

    def _answer(self, question: Question, node: Node, request: StopRequest | None) -> _Answer:
        answer = self._rule(question, node, request) if self._final is None else _Answer(self._final)
        if question.about == "tool call" and answer.ruling.stop:
            refused = replace(answer.ruling, refusal=refusal_after(answer.ruling))
            return _Answer(refused, answer.to_record, answer.obeyed)
        return answer

    def _rule(self, question: Question, node: Node, request: StopRequest | None) -> _Answer:
        watch = self._watch
        request = self._stops.here(self._catch_up(node)) or request
        if question.output is not None:
            watch.attempts.name_output(str(question.output))
        if question.about == "work" and watch.passed:
            return _Answer(_PASSED)
        situation = watch.situation(self._spending(question), request.explanation if request else None)
        if question.about == "stop" or (question.about == "tool call" and not situation.findings):
            ruling = self._ladder.stop_if_due(situation)
        elif question.about == "tool call":
            ruling = self._ladder.before_tool_call(
                situation, self._tool_name(question), _text_of(question), time.time()
            )
        else:
            ruling = self._ladder.before_model_call(situation)
        if ruling.rung is None:
            return _Answer(ruling)
        intervention = Intervention(ruling.rung, ruling.signal or "", ruling.tool)
        if ruling.reason is None:
            return _Answer(ruling, RecordedRuling(intervention))
        seconds = time.monotonic() - self._start
        handoff, scope = watch.hand_off(Stop(ruling.reason, ruling.explanation, seconds, self._task, question.account))
        self._final = replace(ruling, handoff=handoff)
        redacted = handoff.redacted(worker_of(self._processor).detector.engine.events.redact)
        obeyed = request if ruling.reason == "requested" else None
        return _Answer(self._final, RecordedRuling(intervention, redacted, scope), obeyed)

    def _tool_name(self, question: Question) -> str:
        return worker_of(self._processor).detector.pipeline.reader.tool_name(question.tool)

    def _spending(self, question: Question) -> list[Spending]:
        rounds, tokens, seconds = self._limits
        spending = []
        if rounds is not None:
            spent = self._watch.attempts.spent_rounds(must_pass=question.about == "work")
            spending.append(Spending(rounds, spent, "round"))
        if tokens is not None:
            spending.append(Spending(tokens, self._watch.tokens, "token"))
        if seconds is not None:
            spending.append(Spending(seconds, time.monotonic() - self._start, "second"))
        return spending


def enclosing_guard() -> Guard | None:
    """The guard whose `with` block the caller is in, unless middleware opened that one for itself."""
    guard = context.get_value(_ENCLOSING_GUARD)
    return guard if isinstance(guard, Guard) else None


def provider_or_global(given: trace.TracerProvider | None) -> Any:
    provider = given or trace.get_tracer_provider()
    if not takes_processors(real_provider(provider)):
        raise GuardError("a guard reads spans; call opentelemetry.trace.set_tracer_provider(TracerProvider()) first")
    return provider


def watching(provider: Any, spans: Sequence[Any]) -> tuple[LoopDetectorProcessor, Node]:
    """The processor that saw the last of these nested spans start. Without `install()` there may be none yet."""
    if not spans[-1].is_recording():
        raise GuardError("a guard reads spans; unset OTEL_SDK_DISABLED" if sdk_is_disabled() else remedy("sampled"))
    span_id = spans[-1].get_span_context().span_id
    for processor in list(live):
        if (node := open_node(processor, span_id)) is not None:
            return processor, node
    processor = LoopDetectorProcessor()
    real_provider(provider).add_span_processor(processor)
    for span in spans:
        processor.on_start(span)
    if (node := open_node(processor, span_id)) is None:
        raise GuardError("the tracer provider's spans are not the OpenTelemetry SDK's")
    return processor, node


def _text_of(question: Question) -> str:
    """A call's arguments as JSON. What cannot be written so equals no recorded call, and is let through."""
    arguments = {} if question.arguments is None else question.arguments
    try:
        return arguments if isinstance(arguments, str) else json.dumps(arguments, default=dict)
    except (TypeError, ValueError, RecursionError):
        return object.__repr__(arguments)
