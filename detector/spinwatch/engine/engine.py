"""The engine's front: it wires the four stages together, and is all that the ways in call."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from spinwatch.engine.baselines import Baselines
from spinwatch.engine.calls import CallMerger
from spinwatch.engine.publishing import Counters, Events, Publisher, Snapshot, TaskKey, ToStore
from spinwatch.engine.publishing.snapshot import take_snapshot
from spinwatch.engine.routing import Router, RunTable
from spinwatch.engine.run import Guarded, Repeats, Run, RunContext, Transcript
from spinwatch.model.actions import RunId
from spinwatch.model.events import Event
from spinwatch.model.rulings import RecordedRuling
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Ancestor, Evaluation, Identity, Role, Step
from spinwatch.settings import Settings
from spinwatch.text.similarity import Similarity, word_similarity


class Engine:
    """Judges steps and emits events. It does no I/O, is not thread-safe, and knows the time only from `advance`."""

    def __init__(
        self,
        settings: Settings,
        emit: Callable[[Event], None],
        *,
        wall_clock: Callable[[], float] | None = None,
        similarity: Similarity = word_similarity,
        to_store: ToStore | None = None,
        stores_every_run: bool = True,
        on_forget: Callable[[RunRecord], None] | None = None,
        transcript_chars: int = 0,
        hold_seconds: float = 1.0,
    ) -> None:
        """`on_forget` gets each run's last record. With `transcript_chars`, records hold that much of each text.

        A model call that is a trace of its own waits `hold_seconds` for the calls before it.
        """
        self.baselines = Baselines(settings.limits.max_baselines)
        self.counters = Counters(settings.limits.max_task_types)
        self.context = RunContext(settings, self.baselines, self.counters, similarity)
        self.events = Events(settings.content, emit, wall_clock)
        self._on_forget = on_forget
        self._publisher = Publisher(
            self.counters, self.baselines, self.events, to_store, stores_every_run=stores_every_run
        )
        self._runs = RunTable(self.context, self._publisher, self._forget)
        self._router = Router(self.context, self._runs, self._publisher, transcript_chars)
        self._calls = CallMerger(
            settings.limits, self.counters, hold_seconds, on_step=self._router.add, on_usage=self._router.correct_usage
        )
        self.early_evaluations = self._router.early_evaluations

    def add(self, step: Step, ancestors: Sequence[Ancestor] = ()) -> None:
        """Take in an ended span. `ancestors` are the known spans above it, nearest first."""
        self.counters.spans += 1
        self._calls.add(step, ancestors)

    def evaluate(self, evaluation: Evaluation) -> None:
        """Take in an evaluation that came apart from its span. It may name that span by its response's id."""
        answered = self._calls.span_of(evaluation.response_id)
        if answered and self._router.run_of_span(evaluation.trace_id, evaluation.span_id) is None:
            evaluation = replace(evaluation, trace_id=answered[0], span_id=answered[1])
        self._router.evaluate(evaluation)

    def advance(self, now: float) -> None:
        """Let time pass. Only differences between the times matter."""
        self._runs.advance(now)
        self._calls.advance(now)
        self._router.unread.advance(now)

    def resume(self, stored: RunRecord) -> None:
        """Take in what the store has of a run that was `Wanted`."""
        self._runs.resume(stored)

    def add_earlier_turns(self, run_id: RunId, stored: Sequence[RunRecord]) -> None:
        """Take in the latest turns that the store has of the conversation of a turn that was `Wanted`."""
        self._runs.add_earlier_turns(run_id, stored)

    def end_trace(self, trace_id: int) -> None:
        """No more spans will come for this trace, so the gate decides on its runs now."""
        self._calls.end_trace(trace_id)
        self._router.end_trace(trace_id)
        self._runs.settle()

    def end_input(self) -> None:
        """No more spans will come at all. Unlike a shutdown, that ends the runs that end by going idle."""
        self._calls.release(math.inf)
        for run in self._runs.active():
            self._runs.give_up(run, "ended")
        self.close("ended")

    def flush(self) -> None:
        """Decide everything that waits only for a moment to pass."""
        self._calls.release(math.inf)
        self._router.unread.check()
        self._runs.settle()

    def close(self, reason: str) -> None:
        """End every run."""
        self._calls.release(math.inf)
        self._runs.close(reason)
        self._router.unread.check()
        self.early_evaluations.give_up()

    def open_guard(self, span: Step, ancestors: Sequence[Ancestor], transcript: Transcript) -> Guarded:
        """From now on, add up apart the steps below a guard's open span."""
        guard = Guarded(span, ancestors, self.context, transcript)
        self._router.guards[span.span_id] = guard
        return guard

    def catch_up(self, guard: Guarded, ancestors: Sequence[Ancestor]) -> None:
        """Have a guard take in the evaluations that are on these open spans by now."""
        self._router.catch_up(guard, ancestors)

    def close_guard(self, span_id: int) -> None:
        self._router.guards.pop(span_id, None)

    def open_run_of(self, conversation: str) -> tuple[RunRecord, Repeats] | None:
        """For a guard that knows only a conversation: its latest run if that is open, and the calls that it repeats."""
        run = self._router.open_run_of(conversation)
        return None if run is None else (run.record(), run.repeats)

    def add_ruling(self, run: RunRecord, ruling: RecordedRuling, ruling_id: int) -> None:
        """Take in the ruling of a guard that makes no spans."""
        span = Step(run.trace_id, ruling_id, run.root_id, False, run.end, run.end, run.service, Identity(Role.OTHER))
        self._router.add_ruling(span, ruling, self._router.find(*run.id))

    def records(self, trace_id: int) -> list[RunRecord]:
        """Those of a trace's runs that are still known."""
        return [run.record() for run in self._router.in_trace(trace_id)]

    def find(self, run_id: RunId) -> RunRecord | None:
        run = self._router.find(*run_id)
        return None if run is None else run.record()

    def job_ids(self, trace_id: int) -> list[int]:
        """Those of a trace's runs that are still known. The run that is no job has 0."""
        return [run.job_id for run in self._router.in_trace(trace_id)]

    def snapshot(self) -> Snapshot:
        self._runs.publish_progress()
        open_runs = [TaskKey(run.service, run.task_type) for run in self._runs.known_to_be_open()]
        context = self.context
        return take_snapshot(self._publisher, open_runs, context.settings, context.settings_for, self._runs.now)

    def _forget(self, run: Run) -> None:
        if not self._runs.has_trace(run.trace_id):
            self._calls.forget(run.trace_id)
        if self._on_forget is not None:
            self._on_forget(run.record())
