"""When a run began and ended, and whether it is over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum

from spinwatch.engine.merged import Merged
from spinwatch.model.steps import Ancestor, Role, Step

# Spans that start or end together differ by less, even on two machines.
_CLOCK_SKEW_SECONDS = 0.01


class Silence(Enum):
    """What it means if no more spans come."""

    # A span around the run's steps is known to be open.
    WAITING = "waiting"
    # Nothing is left that could end: the root has ended, or the run has none by nature.
    FINISHED = "finished"
    # The root has not come. It may be open, or its process may have died.
    UNKNOWN = "unknown"


class Lifetime:
    """One run's first and last times, and what is known of its end."""

    __slots__ = (
        "_agent_ended",
        "_broke_off",
        "_last_call_failed",
        "_resumed_at",
        "_root_end",
        "_root_is_sound",
        "end",
        "finished",
        "silence",
        "start",
    )

    def __init__(self, step: Step) -> None:
        self.start = step.start
        self.end = step.end
        # When the work began that has gone on since the run last finished.
        self._resumed_at = step.start
        # Whether the run was seen to finish, and no work has followed.
        self.finished = False
        self.silence = Silence.UNKNOWN
        self._root_end: float | None = None
        # Whether an agent's span that holds the whole run has ended.
        self._agent_ended = False
        # Whether the root ended in an error, or a span around the calls did so after it, as on cancellation.
        self._broke_off = False
        self._root_is_sound = True
        self._last_call_failed = False

    @property
    def finished_cleanly(self) -> bool:
        """Whether the run is known to be whole, and did not end in an error."""
        return self.finished and self._root_is_sound and not self._last_call_failed

    @property
    def root_ended(self) -> bool:
        return self._root_end is not None

    def resumed_within(self, span: Step | Ancestor) -> bool:
        return span.start <= self._resumed_at + _CLOCK_SKEW_SECONDS

    def add(self, merged: Merged) -> None:
        step = merged.step
        if step.start < self.start:
            self.start = step.start
        if step.end > self.end:
            self.end = step.end
        if step.identity.role is Role.MODEL or step.identity.role is Role.TOOL:
            call = step.tool or step.model
            self._last_call_failed = call is not None and call.failed
        if step.root:
            self._root_end = step.end
            self._root_is_sound = not (step.failed or _may_be_a_fragment(step))
            self._broke_off = step.failed
            self.finish()
        elif self.finished and self._is_straggler(merged):
            self._broke_off |= step.failed and not merged.is_call
        else:
            self.finished = False
            self._resumed_at = min(self._resumed_at, step.start)
            self.silence = self._silence_after(step, merged.attribution.ancestors)

    def finish(self) -> None:
        self.finished = True
        self._resumed_at = math.inf
        self.silence = Silence.FINISHED

    def expect_more(self) -> None:
        """Keep open a run that ends only by going idle."""
        self.finished = False

    def _is_straggler(self, merged: Merged) -> bool:
        """Whether a span that came after the end leaves the run finished. Later work in the background does not.

        A call that was under way when the run broke off is no such work.
        """
        finished_at = -math.inf if self._root_end is None else self._root_end
        at_work_until = merged.step.start if self._broke_off else merged.step.end
        return not merged.is_call or at_work_until <= finished_at + _CLOCK_SKEW_SECONDS

    def _silence_after(self, step: Step, ancestors: Sequence[Ancestor]) -> Silence:
        holds_the_run = step.start <= self.start
        self._agent_ended = holds_the_run and (self._agent_ended or step.identity.role is Role.AGENT)
        for ancestor in ancestors:
            if ancestor.open:
                return Silence.WAITING
        if self.root_ended or (ancestors and ancestors[-1].root):
            return Silence.FINISHED
        # Where a sender does not say that a parent is remote, the top span of a service does not look like a root.
        if self._agent_ended and not step.local_parent:
            return Silence.FINISHED
        return Silence.UNKNOWN


def _may_be_a_fragment(root: Step) -> bool:
    """Whether a root is a lone model call that may be one of many in its run: nothing in it could join them."""
    if root.identity.role is not Role.MODEL or root.model is None or root.identity.conversation:
        return False
    return root.model.prompt.has_history is None or not root.model.has_reply
