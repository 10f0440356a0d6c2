"""Which run a step belongs to. A trace is usually one run, but it may hold many jobs, or reach into other services."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import attribute, is_evaluator, owns_steps
from spinwatch.engine.merged import Merged
from spinwatch.engine.routing.run_table import RunTable
from spinwatch.engine.run import Run
from spinwatch.model.steps import Ancestor, Step

_WORKER_TRACES = 1_000


class Boundaries:
    """Finds the root of each step's run."""

    def __init__(self, runs: RunTable) -> None:
        self._runs = runs
        # Traces in which jobs were seen to run side by side, below spans that have not arrived.
        self._side_by_side: BoundedDict[int, None] = BoundedDict(_WORKER_TRACES)

    def locate(self, merged: Merged) -> tuple[Merged, int]:
        """The step as its run sees it, and the root of its job, or 0 if the trace is the run.

        Its ancestors then end at the run's root, and no other span is marked as a root.
        """
        step = merged.step
        ancestors = merged.attribution.ancestors
        top = ancestors[-1] if ancestors else step
        if not top.parent_id and owns_steps(top):
            return merged, 0  # the usual case: an agent is the root of its trace
        spans: list[Step | Ancestor] = [step, *ancestors]
        depth = _depth_of_job(spans)
        if depth is not None and self._is_separate(spans[depth], step, top):
            return _placed(merged, *_inside_job(step, ancestors, depth)), spans[depth].span_id
        if step.trace_id in self._side_by_side and not top.root:
            return merged, self._unknown_job(step, top)
        if top.root and top.parent_id and self._is_downstream(step.trace_id, top):
            return _placed(merged, *_without_root(step, ancestors)), 0
        return merged, 0

    def _is_downstream(self, trace_id: int, span: Step | Ancestor) -> bool:
        """Whether a span with a remote parent serves a call of the run, such as a tool's call to an HTTP server."""
        run = self._runs.find(trace_id)
        return run is not None and not run.began_within(span)

    def _is_separate(self, job: Step | Ancestor, step: Step, top: Step | Ancestor) -> bool:
        """Whether a span that could be a job is one. Above the top known span there may still be an agent."""
        everything_is_known = not top.parent_id
        shared = self._runs.find(step.trace_id)
        if everything_is_known or shared is None or shared.finished or self._runs.find(step.trace_id, job.span_id):
            return True
        return job is step and self._split_off(step, shared)

    def _split_off(self, job: Step, shared: Run) -> bool:
        """A job's span came after its steps, which went to the trace's run. Returns whether that run was the job."""
        others = shared.other_agents_last_steps(job.span_id)
        if not others and shared.began_within(job):
            self._runs.make_job(shared, job.span_id)
            return True
        if others and min(others) > job.start:
            # No agent waited for this one, so the run is several jobs. It cannot be taken apart again.
            self._side_by_side.put(job.trace_id, None)
            self._runs.make_job(shared, job.span_id)
            self._runs.evict(shared)
            return True
        return False

    def _unknown_job(self, step: Step, top: Step | Ancestor) -> int:
        """Take the nearest span that has not arrived for the job, until it turns out to be only a part of one."""
        part = self._runs.find(step.trace_id, step.span_id)
        if part is not None and self._runs.find(step.trace_id, top.parent_id) is None:
            self._runs.make_job(part, top.parent_id)
        elif part is not None:
            self._runs.evict(part)
        return top.parent_id


def _depth_of_job(spans: Sequence[Step | Ancestor]) -> int | None:
    """The index of the outermost agent, if it declares a task type of its own and is not the whole trace."""
    top = spans[-1]
    for depth in reversed(range(len(spans))):
        span = spans[depth]
        if is_evaluator(span):
            return None
        if span.identity.job:
            inherited = span is not top and top.root and span.identity.task_type == top.identity.task_type
            return depth if span.parent_id and not inherited else None
        if owns_steps(span):
            return None
    return None


def _placed(merged: Merged, step: Step, ancestors: Sequence[Ancestor]) -> Merged:
    return replace(merged, step=step, attribution=attribute(step, ancestors))


def _inside_job(step: Step, ancestors: Sequence[Ancestor], depth: int) -> tuple[Step, Sequence[Ancestor]]:
    job = ancestors[depth - 1] if depth else step
    identity = job.identity
    for outer in ancestors[depth:]:
        conversation = identity.conversation or outer.identity.conversation
        identity = replace(identity, conversation=conversation, scope=identity.scope or outer.identity.scope)
    if not depth:
        return replace(step, root=True, identity=identity, tool=None), ()
    root = replace(ancestors[depth - 1], root=True, identity=identity)
    return step, [*ancestors[: depth - 1], root]


def _without_root(step: Step, ancestors: Sequence[Ancestor]) -> tuple[Step, Sequence[Ancestor]]:
    if not ancestors:
        return replace(step, root=False), ()
    return step, [*ancestors[:-1], replace(ancestors[-1], root=False)]
