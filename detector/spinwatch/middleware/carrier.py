"""What all middleware shares: finding the guard of a run, and asking it."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from opentelemetry import trace

from spinwatch.dialects.guards import is_agent_span
from spinwatch.error_log import ErrorLog
from spinwatch.errors import GuardError
from spinwatch.guard.guard import Guard, Question, enclosing_guard, provider_or_global, watching
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.ladder import GO_ON, Ruling, public_explanation
from spinwatch.sdk.open_spans import Node
from spinwatch.sdk.processor import live, worker_of

OnHandoff = Callable[[Handoff], object]
MODEL_CALL = Question("model call")

_KEPT_NUDGES = 8
_NO_AGENT_SPAN = (
    "no span around the agent was found; instrument it and call spinwatch.install() first, "
    "or run it inside `with spinwatch.Guard():`"
)
# There may be no detector whose log could take these.
_errors = ErrorLog()


class RunStoppedError(Exception):
    """A guard stopped a run at a point where its framework could not end it with a reply."""

    def __init__(self, handoff: Handoff) -> None:
        super().__init__(handoff)
        self.handoff = handoff

    def __str__(self) -> str:
        return last_words(self.handoff)


class _Nudge:
    """A nudge, and the place in a model's input where it was first given."""

    def __init__(self, words: str) -> None:
        self.words = words
        self._place: tuple[int, list[Any]] | None = None

    def place_in(self, messages: list[Any]) -> int | None:
        """None if the history has since been cut or rewritten."""
        if self._place is None:
            self._place = len(messages), messages[-1:]
        index, before = self._place
        return index if messages[index - 1 : index] == before else None


class Carrier:
    """Asks the guard of one run. With no guard, the run goes on.

    A guard that the user opened raises if it cannot see. One that middleware opened must not harm the application.
    """

    def __init__(self, guard: Guard | None, on_handoff: OnHandoff | None = None, *, is_own: bool = False) -> None:
        self._guard = guard
        self._on_handoff = on_handoff
        self._is_own = is_own
        self._nudges: deque[_Nudge] = deque(maxlen=_KEPT_NUDGES)

    def ask(self, question: Question) -> Ruling:
        try:
            return self._heard(self._guard._ask(question)) if self._guard else GO_ON  # noqa: SLF001 - for middleware
        except GuardError as error:
            return self._without_answer(error)

    async def aask(self, question: Question) -> Ruling:
        try:
            return self._heard(await self._guard._aask(question)) if self._guard else GO_ON  # noqa: SLF001 - as above
        except GuardError as error:
            return self._without_answer(error)

    def with_nudges(self, messages: Sequence[Any], as_message: Callable[[str], Any]) -> list[Any]:
        """A model's input with the run's nudges. Each keeps its place, so that a cached prompt stays valid."""
        nudged = list(messages)
        for nudge in self._nudges:
            if (index := nudge.place_in(nudged)) is not None:
                nudged.insert(index, as_message(nudge.words))
        return nudged

    def _heard(self, ruling: Ruling) -> Ruling:
        if ruling.warning is not None:
            self._nudges.append(_Nudge(ruling.warning))
        if ruling.handoff is not None and ruling.refusal is None and self._on_handoff is not None:
            on_handoff, self._on_handoff = self._on_handoff, None
            on_handoff(ruling.handoff)
        return ruling

    def _without_answer(self, error: GuardError) -> Ruling:
        if not self._is_own:
            raise error
        _count(error)
        return GO_ON


class Carriers:
    """Gives each run of one middleware a guard with these limits. With none, an enclosing guard comes first."""

    def __init__(self, limits: dict[str, Any], on_handoff: OnHandoff | None) -> None:
        Guard(**limits)  # refuses a bad limit now, and not in the first run
        self._limits = limits
        self._on_handoff = on_handoff
        # By the span around each run. A guard lasts until the framework lets go of that span.
        self._by_span: weakref.WeakKeyDictionary[object, Carrier] = weakref.WeakKeyDictionary()
        self._by_guard: weakref.WeakKeyDictionary[Guard, Carrier] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    @contextmanager
    def around_run(self) -> Iterator[Carrier]:
        """For a framework that lets middleware wrap a whole run."""
        with ExitStack() as stack:
            carrier = self._of_enclosing_guard()
            if carrier is None:
                try:
                    guard = stack.push(Guard(**self._limits)._open(shared=False))  # noqa: SLF001 - as above
                    carrier = Carrier(guard, self._on_handoff, is_own=True)
                except GuardError as error:
                    _count(error)
            yield carrier or Carrier(None)

    def of_run(self, spans: Sequence[trace.Span], find_run: Callable[[Node], Node | None]) -> Carrier:
        """For a framework that calls middleware only at each step.

        `spans` are the open ones that it knows, the outermost first. `find_run` goes from the last to the run's.
        """
        if (carrier := self._of_enclosing_guard()) is not None:
            return carrier
        try:
            provider = provider_or_global(self._limits.get("tracer_provider"))
            if not spans[-1].get_span_context().is_valid:
                raise GuardError(_NO_AGENT_SPAN)
            with self._lock:
                return self._attached_to(find_run(watching(provider, spans)[1]))
        except GuardError as error:
            _count(error)
            return Carrier(None)

    def _attached_to(self, node: Node | None) -> Carrier:
        span = None if node is None else node()
        if span is None:
            raise GuardError(_NO_AGENT_SPAN)
        if span not in self._by_span:
            guard = Guard(**self._limits)
            guard._attach(span)  # noqa: SLF001 - as above
            self._by_span[span] = Carrier(guard, self._on_handoff, is_own=True)
        return self._by_span[span]

    def _of_enclosing_guard(self) -> Carrier | None:
        guard = None if self._limits else enclosing_guard()
        if guard is None:
            return None
        return self._by_guard.setdefault(guard, Carrier(weakref.proxy(guard), self._on_handoff))


def nearest_agent(node: Node | None) -> Node | None:
    """The span of the agent that this one is, or is inside."""
    while node is not None and not is_agent_span(getattr(node(), "attributes", None) or {}):
        node = node.parent
    return node


def last_words(handoff: Handoff) -> str:
    """The reply that ends a stopped run. It may reach an end user, so it quotes nothing that a tool returned."""
    return f"This run was stopped before it finished: {public_explanation(handoff)}. Trace {handoff.trace_id}."


def _count(error: GuardError) -> None:
    for processor in list(live):
        worker_of(processor).detector.errors.counts["guard"] += 1
    _errors.once(str(error), f"a run goes on unguarded: {error}")
