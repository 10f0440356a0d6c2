"""Find, among a conversation's stored turns, those that a failed turn repeats."""

from __future__ import annotations

from collections.abc import Sequence

from spinwatch.engine.run import CONVERSATION_PAUSE_SECONDS
from spinwatch.model.runs import RunRecord


def turns_that_failed_alike(run: RunRecord, stored: Sequence[RunRecord]) -> list[RunRecord]:
    """The unbroken series of turns before a run that have its failure. `stored` has the latest first."""
    alike: list[RunRecord] = []
    for turn in stored:
        is_earlier_turn = (turn.service, turn.conversation) == (run.service, run.conversation) and turn.end <= run.start
        if turn.id == run.id or not is_earlier_turn:
            continue
        later = alike[-1] if alike else run
        if turn.failure != run.failure or not 0 <= later.start - turn.end <= CONVERSATION_PAUSE_SECONDS:
            break
        alike.append(turn)
    return alike
