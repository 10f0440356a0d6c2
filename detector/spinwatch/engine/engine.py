"""The engine's front: it finds the run that each step or evaluation belongs to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.agents import Lane, Lanes
from spinwatch.engine.baselines import Baselines
from spinwatch.engine.client_loops import Stitcher
from spinwatch.engine.counters import OTHER, Baseline, Counters, Looping, Snapshot
from spinwatch.engine.deduplication import Accounts
from spinwatch.engine.events import Announcer
from spinwatch.engine.history import Trail
from spinwatch.engine.run import Run
from spinwatch.engine.run_table import Lifecycle
from spinwatch.engine.task_type import Place, place_of
from spinwatch.model.events import Event, iso_time
from spinwatch.model.spans import trace_hex
from spinwatch.model.steps import Ancestor, Evaluation, Role, Step
from spinwatch.settings import Settings
from spinwatch.text.similarity import Similarity, word_similarity

_CONVERSATIONS = 2_000
_CLOCK_SKEW_SECONDS = 0.01
_EARLY_TRACES = 2_000
_EARLY_EVALUATIONS = 64


class Engine:
    """Not thread-safe. `clock` never goes back; without a `wall_clock`, ages go by the data's own times."""

    def __init__(
        self,
        settings: Settings,
        emit: Callable[[Event], None],
        clock: Callable[[], float],
        *,
        wall_clock: Callable[[], float] | None = None,
        similarity: Similarity = word_similarity,
        retire: Callable[[Run], None] = lambda _: None,
        trail_for: Callable[[int], Trail | None] = lambda _: None,
        twin_seconds: float = 1.0,
        baselines: Baselines | None = None,
    ) -> None:
        limits = settings.limits
        self.stats = Counters(limits.max_task_types)
        self.baselines = baselines or Baselines(limits.max_baselines)
        self.announcer = Announcer(settings.content, emit)
        self.similarity = similarity
        self._settings, self._clock, self._trail_for = settings, clock, trail_for
        self._task_settings = {task_type: settings.for_task(task_type) for task_type in settings.tasks}
        self._runs = Lifecycle(settings, self.stats, self.baselines, self.announcer, wall_clock, retire)
        self._accounts = Accounts(self.stats, self.find)
        self._stitcher = Stitcher(limits.max_runs, twin_seconds)
        # These name runs by trace id, so that they keep no finished run alive.
        self._stitched: BoundedDict[int, int] = BoundedDict(limits.max_runs)
        self._conversations: BoundedDict[tuple[str, str], tuple[int, Lane]] = BoundedDict(_CONVERSATIONS)
        self._misleading: BoundedDict[tuple[str, str], None] = BoundedDict(limits.max_baselines)
        self._early: BoundedDict[int, list[Evaluation]] = BoundedDict(_EARLY_TRACES)

    def find(self, trace_id: int) -> Run | None:
        return self._runs.find(self._stitched.get(trace_id, trace_id))

    def add(self, step: Step, ancestors: Sequence[Ancestor] = ()) -> None:
        """Take in an ended span. `ancestors` are the known spans above it, nearest first."""
        run = self.find(step.trace_id)
        if run is None and step.root and step.identity.role is Role.MODEL and not step.identity.evaluating:
            self._stitcher.hold(step, self._clock())
            self._release(self._clock())
            return
        place = place_of(step, ancestors)
        if run is None and _is_work(step) and not place.evaluating:
            run = self._start(step, ancestors)
        if run is None:
            for evaluation in step.evaluations:
                self.evaluate(evaluation)
        elif step.span_id in run.case.spans:
            self.stats.duplicates += 1
        else:
            self._take(run, step, ancestors, place, ends=step.root)

    def evaluate(self, evaluation: Evaluation) -> None:
        """Take in an evaluation that came apart from its span: before it, or after its run ended."""
        run = self.find(evaluation.trace_id)
        if run is None and (answered := self._accounts.span_of(evaluation.response_id)):
            trace_id, span_id = answered
            run, evaluation = self.find(trace_id), replace(evaluation, trace_id=trace_id, span_id=span_id)
        if run is None and evaluation.conversation is not None:
            latest = [known[0] for key, known in self._conversations.items() if key[1] == evaluation.conversation]
            run = self.find(latest[-1]) if latest else None
        if run is None:
            waiting = self._early.get(evaluation.trace_id, [])
            lost = self._early.put(evaluation.trace_id, [*waiting[1 - _EARLY_EVALUATIONS :], evaluation])
            self.stats.drops["unmatched_evaluation"] += lost + (len(waiting) == _EARLY_EVALUATIONS)
        elif run.evaluate(evaluation):
            self._runs.review(run, self._clock())
            if run.trace_id not in self._runs.open:
                self._runs.end(run, self._clock())

    def begin(self, step: Step) -> Run:
        """Start a run before its first step."""
        run = self._start(step, ())
        self._runs.keep_open(run, self._clock())
        return run

    def catch_up(self, trace_id: int, ancestors: Sequence[Ancestor]) -> Run | None:
        """Take in the evaluations on a run's open spans now, instead of with its next step."""
        if (run := self.find(trace_id)) is not None:
            run.evaluate_enclosing(ancestors, math.inf)
            self._runs.review(run, self._clock())
        return run

    def finish(self, trace_id: int) -> None:
        """No more spans will come for this trace, although its root was not among them."""
        if (run := self._runs.open.get(trace_id)) is not None and trace_id not in self._stitched:
            self._runs.end(run, self._clock())

    def tick(self) -> None:
        """Let time pass."""
        self._release(self._clock())
        self._runs.tick(self._clock())

    def settle(self) -> None:
        """Have the gate decide now on the runs that have ended."""
        self._runs.settle_all()

    def flush(self) -> None:
        """Decide everything that only waits for time to pass."""
        self._release(math.inf)
        self._runs.settle_all()

    def close(self, reason: str) -> None:
        """End every run."""
        self._release(math.inf)
        self._runs.close(reason)
        self.stats.drops["unmatched_evaluation"] += sum(map(len, self._early.values()))
        self._early.clear()

    def snapshot(self) -> Snapshot:
        stats = self.stats
        open_runs = Counter(stats.label(run.names.task_type) for run in self._runs.open.values())
        baselines = (
            Baseline(service, task_type, sketch.runs, sketch.median if sketch.is_warm(min_runs) else None)
            for (service, task_type), sketch in self.baselines.items()
            for min_runs in [self._task_settings.get(task_type, self._settings).cost.min_runs]
            if stats.label(task_type) != OTHER
        )
        return Snapshot(
            tasks={label: task.copy() for label, task in stats.tasks.items()},
            open_runs=open_runs,
            looping=tuple(self._looping(run) for run in self._runs.open.values() if run.findings.active),
            baselines=tuple(baselines)[-self._settings.limits.max_task_types :],
            steps=stats.steps,
            duplicates=stats.duplicates,
            blind=stats.blind.copy(),
            drops=stats.drops.copy(),
            evictions=stats.evictions.copy(),
        )

    def _looping(self, run: Run) -> Looping:
        severity, wasted = run.severity or "warning", run.stalled_tokens
        details = {
            "trace_id": trace_hex(run.trace_id),
            "service": run.names.service,
            "task_type": run.names.task_type,
            "severity": severity,
            "started": iso_time(run.start),
            "last_step": iso_time(run.end),
            "steps": run.steps,
            "tokens": run.ledger.tokens,
            "wasted_tokens": wasted,
            "findings": [self.announcer.finding(each.current) for each in run.findings.active.values()],
        }
        seconds = 0.0 if run.critical_since is None else run.seen_at - run.critical_since
        return Looping(self.stats.label(run.names.task_type), severity, wasted, seconds, details)

    def _start(self, step: Step, ancestors: Sequence[Ancestor], earlier: Lane | None = None) -> Run:
        named = (*(each.identity.conversation for each in reversed(ancestors)), step.identity.conversation)
        key = (step.service, name) if (name := next(filter(None, named), None)) else None
        # With its input lost, a step cannot show that the user said something new.
        if key in self._conversations and key is not None and not step.dropped_attributes:
            before, lane = self._conversations[key]
            going = self._runs.open.get(before)
            follows = (going is None or going.end <= step.start) and lane.repetition.goes_on_at(step.start)
            earlier = lane if follows else None
        run = Run(step, self._settings, self.baselines, self.similarity, earlier)
        run.settings = self._task_settings.get(run.names.task_type, self._settings)
        run.trail = self._trail_for(step.trace_id)
        if key is not None and run.lanes is not None:
            self._conversations.put(key, (run.trace_id, run.lanes.main))
        return run

    def _release(self, now: float) -> None:
        for step in self._stitcher.release(now):
            call = step.model
            if self.find(step.trace_id) is not None:
                self.stats.duplicates += 1
                continue
            if call is None or self._accounts.is_twin(step, call):
                continue
            turn = call.prompt.turn
            trace_id, lane = self._stitcher.claim(step.service, call.prompt.continues)
            run = None if trace_id is None else self._runs.find(trace_id)
            if run is None or lane is None or (turn is not None and not lane.repetition.knows_turn(turn)):
                if run is not None and run.trace_id in self._runs.open:
                    self._runs.end(run, self._clock())
                run = self._start(step, (), lane)
            run.lanes = lanes = run.lanes or Lanes(lane)
            self._stitched.put(step.trace_id, run.trace_id)
            self._stitcher.expect(step.service, call.continuation, run.trace_id, lanes.main)
            goes_on = call.continuation is not None and (call.requests_tools or bool(run.findings.active))
            self._take(run, step, (), Place(0, False, False), ends=not goes_on)

    def _take(self, run: Run, step: Step, ancestors: Sequence[Ancestor], place: Place, *, ends: bool) -> None:
        now, role = self._clock(), step.identity.role
        if not place.evaluating:
            self._name(run, step, ancestors)
        if not run.counted or run.root_end is None:
            run.refresh_median()
        top = ancestors[-1] if ancestors else step
        if top.root and not run.case.root_id:
            run.case.root_id = top.span_id
        run.evaluate_enclosing(ancestors, step.start)
        run.position = step.trace_id, step.span_id
        if step.start < run.start:
            run.start = step.start
        if step.end > run.end:
            run.end = step.end
        run.case.spans.add(step.span_id, step.start, step.end)
        if (role is Role.AGENT or role is Role.TOOL or step.identity.evaluating) and not step.root:
            self._runs.resolved(run, run.agent_ended(step), "ended")
        if step.model is not None:
            self._accounts.model_call(run, step, step.model, place)
        if role is Role.TOOL and step.tool is not None:
            self._accounts.tool_call(run, step, step.tool, place)
        elif step.tool is not None and not place.evaluating:
            run.delegation(step, step.tool, place)
        elif role is not Role.MODEL and not step.root:
            self._accounts.wrapper(run, step)
            run.wrapper_ended(step, place)
        for evaluation in (*self._early.pop(step.trace_id, ()), *step.evaluations) if self._early else step.evaluations:
            if evaluation.trace_id == step.trace_id:
                run.evaluate(evaluation, run.lane(step, place) if role is Role.AGENT and not step.root else None)
            else:
                self.evaluate(evaluation)
        self._runs.review(run, now)
        if ends:
            run.root_end = step.end
        if ends or (run.root_end is not None and self._is_straggler(run, step, run.root_end)):
            self._runs.end(run, now)
        else:
            self._runs.keep_open(run, now)

    def _name(self, run: Run, step: Step, ancestors: Sequence[Ancestor]) -> None:
        names = run.names
        guess = names.task_type if names.guessed else None
        if names.learn(step, ancestors):
            run.settings = self._task_settings.get(names.task_type, self._settings)
            if guess is not None:
                self._misleading.put((names.service, guess), None)
        if self._misleading:
            names.doubted = (names.service, names.task_type) in self._misleading

    def _is_straggler(self, run: Run, step: Step, root_end: float) -> bool:
        """Whether a span that came after the root leaves the run ended. Later work, as in the background, does not."""
        was_ended = run.trace_id not in self._runs.open
        return was_ended and not (_is_work(step) and (step.root or step.end > root_end + _CLOCK_SKEW_SECONDS))


def _is_work(step: Step) -> bool:
    return step.model is not None or step.identity.role is Role.TOOL
