"""What a guard hears from outside: that a person wants its run stopped, and what a receiver makes of the run."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import msgspec
from opentelemetry import context
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY

from spinwatch.errors import UserError
from spinwatch.model.actions import GuardSeen
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.runtime.detector import Detector
from spinwatch.web.actions import RunActions
from spinwatch.web.client import LiveViewClient
from spinwatch.web.protocol import GUARD_PATH, MAX_ENCLOSING, GuardAnswer, GuardCheck, RunState, StopOrder

# A receiver that is down would otherwise cost every check of every guard its whole time limit.
_RETRY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class StopRequest:
    """A person's request, and the way to tell them that it was obeyed."""

    order: StopOrder
    confirm: Callable[[], object]

    @property
    def explanation(self) -> str:
        asked = f"{self.order.by} asked for a stop"
        return f"{asked} ({self.order.note})" if self.order.note else asked


class _Receiver:
    """One receiver, as all the guards of a process ask it."""

    def __init__(self, url: str, token: str | None, timeout_seconds: float) -> None:
        self._client = LiveViewClient(url, token, timeout_seconds)
        self._retry_at = 0.0

    def ask(self, check: GuardCheck) -> GuardAnswer | None:
        """Raises UserError, and after that asks nothing for a while."""
        if time.monotonic() < self._retry_at:
            return None
        # An instrumented HTTP client would record this request as part of the run.
        quiet = context.attach(context.set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            return msgspec.convert(self._client.ask(GUARD_PATH, check), GuardAnswer)
        except (UserError, msgspec.ValidationError) as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise UserError(f"no stop can reach it: {error}") from None
        finally:
            context.detach(quiet)


_receiver = lru_cache(maxsize=64)(_Receiver)


class Stops:
    """Where one guard asks. It is called on the thread that called the guard."""

    def __init__(self, detector: Detector, trace_id: int, span_id: int, *, remote: bool = False) -> None:
        """A guard is `remote` if the work that it guards is in another process."""
        self._remote = remote
        self.detector = detector
        self._actions = RunActions(detector)
        self._trace_id = trace_id
        self._span_id = span_id
        # The second, the actions and the spans of the last check-in that found no stop. It need not be repeated.
        self._found_no_stop: object = None

    def here(self, enclosing: Sequence[int]) -> StopRequest | None:
        """Tell this process's live view that the guard is there. It never waits for a disk or a network."""
        now = time.time()
        question = int(now), self.detector.actions.version, enclosing
        if question == self._found_no_stop:
            return None
        guard = GuardSeen(
            trace_id=self._trace_id,
            span_id=self._span_id,
            enclosing=tuple(enclosing[-MAX_ENCLOSING:]),
            time=now,
            remote=self._remote,
        )
        stop = self._actions.check_in(guard)
        if stop is None:
            self._found_no_stop = question
            return None
        return StopRequest(StopOrder(stop.by, stop.note), partial(self._actions.pick_up, stop))

    def elsewhere(self, enclosing: Sequence[int]) -> tuple[StopRequest | None, RunState | None]:
        """Ask each receiver. One that does not answer is counted, and the run goes on under the guard's own limits."""
        settings = self.detector.settings
        states = []
        for url in settings.guard.receivers:
            receiver = _receiver(url, settings.server.token, settings.guard.timeout_seconds)
            ask = partial(self._ask, receiver, enclosing)
            answer = ask(picked_up=False) or GuardAnswer()
            if answer.stop is not None:
                return StopRequest(answer.stop, partial(ask, picked_up=True)), answer.run
            if answer.run is not None:
                states.append(answer.run)
        return None, max(states, key=lambda state: state.until, default=None)

    def leave(self) -> None:
        self.detector.guards.remove(self._trace_id, self._span_id)

    def _ask(self, receiver: _Receiver, enclosing: Sequence[int], *, picked_up: bool) -> GuardAnswer | None:
        check = GuardCheck(
            trace_id=trace_hex(self._trace_id),
            span_id=span_hex(self._span_id),
            enclosing=tuple(map(span_hex, enclosing[-MAX_ENCLOSING:])),
            picked_up=picked_up,
        )
        return self.detector.errors.attempt("guard", receiver.ask, check)
