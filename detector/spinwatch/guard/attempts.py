"""Group a run's steps and evaluations into attempts."""

from __future__ import annotations

import math
from collections import deque

from msgspec import Struct

from spinwatch.engine.run import Transcript
from spinwatch.gate.verdicts import evaluator_of
from spinwatch.model.scores import direction
from spinwatch.model.timeline import TimelineScore, TranscriptStep
from spinwatch.signals.base import Score

_OUTPUT_CHARS = 4_000
# Of more attempts, the first and the last are kept.
_FIRST = 5
_LAST = 15
_SCORES = 16
_CALLS_SHOWN = 3
_REVIEWS = 256


class Review(Struct):
    """When a `reviewing()` block began and ended."""

    start: float
    end: float = math.inf


class Reviews:
    """A guard's latest `reviewing()` blocks. The user's threads add to them, and the worker's reads them."""

    def __init__(self) -> None:
        self._latest: deque[Review] = deque(maxlen=_REVIEWS)

    def begin(self, now: float) -> Review:
        review = Review(now)
        self._latest.append(review)
        return review

    def include(self, time: float) -> bool:
        return any(each.start <= time <= each.end for each in self._latest.copy())


class Work(Struct):
    """One piece of work and the evaluations of it."""

    number: int
    output: str | None
    scores: list[Score]
    # The run's latest step when the round began.
    step: int = 0
    repeat: bool = False
    # Whether one of its evaluations was given inside `reviewing()`.
    reviewed: bool = False

    @property
    def failed(self) -> bool:
        return any(each.passed is False for each in self.scores)

    @property
    def is_known(self) -> bool:
        """Whether anything shows that there was work to judge. A check of the input comes before any."""
        return self.step > 0 or self.output is not None or self.reviewed or self.number > 1

    @property
    def passed(self) -> bool:
        verdicts = [each.passed for each in self.scores if each.passed is not None or each.evaluation.errored]
        return bool(verdicts) and all(verdicts)

    @property
    def merit(self) -> tuple[int, float]:
        signed = ((each.evaluation.score or 0) * direction(each.evaluation) for each in self.scores)
        return sum(each.passed is True for each in self.scores), sum(signed)


class Attempts(Transcript):
    """A run's transcript, with its evaluations grouped into rounds: one for each piece of work that was judged."""

    def __init__(self, reviews: Reviews) -> None:
        super().__init__(_OUTPUT_CHARS)
        self.reviews = reviews
        self.rounds: list[Work] = []
        # Each evaluator's latest word.
        self.latest: dict[object, Score] = {}
        # Whether the guard was asked since the last evaluation.
        self.asked = False
        # Among the rounds before the latest: those that were spent if the work must pass, and those that failed.
        self._not_passed = 0
        self._failed = 0

    def spent_rounds(self, *, must_pass: bool) -> int:
        """A failure spends a round. In a loop that ends only on a pass, so does a review that gives no verdict."""
        if not self.rounds:
            return 0
        last = self.rounds[-1]
        if must_pass:
            return self._not_passed + (last.failed or (last.reviewed and not last.passed))
        return self._failed + last.failed

    def add_score(self, score: Score, point: TimelineScore) -> None:
        evaluator = evaluator_of(score.evaluation)
        step = point.step
        if self._begins_a_round(evaluator, step):
            self._begin_round(score)
        last = self.rounds[-1]
        last.step = step
        last.reviewed = last.reviewed or self.reviews.include(score.evaluation.time)
        last.scores = [*last.scores[1 - _SCORES :], score]
        if evaluator in self.latest or len(self.latest) < _SCORES:
            self.latest[evaluator] = score
        self.asked = False

    def name_output(self, output: str) -> None:
        """The orchestrator knows better what the latest round judged."""
        if self.rounds:
            self.rounds[-1].output = self._clip(output)

    def shown(self) -> tuple[list[Work], int]:
        """The attempts to show, and how many there were. With no evaluation, each tool call or reply is one."""
        if self.rounds:
            return self.rounds, self.rounds[-1].number
        steps = [step for step in self if step.tool] or [step for step in self if step.output]
        rounds = [Work(n, _shown(step), [], repeat=step.repeat_weight > 0) for n, step in enumerate(steps, 1)]
        return rounds[:_FIRST] + rounds[_FIRST:][-_LAST:], len(rounds)

    def _begins_a_round(self, evaluator: object, step: int) -> bool:
        if not self.rounds:
            return True
        last = self.rounds[-1]
        has_spoken = any(evaluator_of(each.evaluation) == evaluator for each in last.scores)
        follows_new_work = step > last.step and (self.asked or not last.is_known)
        return has_spoken or follows_new_work

    def _begin_round(self, score: Score) -> None:
        self._not_passed = self.spent_rounds(must_pass=True)
        self._failed = self.spent_rounds(must_pass=False)
        last = self.rounds[-1] if self.rounds else Work(number=0, output=None, scores=[], step=-1)
        since = [step for step in self if step.number > last.step]
        self.rounds.append(Work(last.number + 1, _judged_work(since, score) or last.output, scores=[]))
        if len(self.rounds) > _FIRST + _LAST:
            best = max(self.rounds, key=lambda each: each.merit)
            del self.rounds[_FIRST + (self.rounds[_FIRST] is best)]


def _judged_work(steps: list[TranscriptStep], score: Score) -> str | None:
    texts = [step for step in steps if not step.tool and step.output]
    if len(texts) > 1 and score.evaluation.evaluator_type == "llm_judge":
        named = [step for step in texts if step.span_id == score.evaluation.span_id]
        texts = named or texts[:-1]  # a judge whose call was not marked as one spoke last
    calls = [step for step in steps if step.tool][-_CALLS_SHOWN:]
    if texts and not (calls and calls[-1].number > texts[-1].number):
        return texts[-1].output
    return "\n\n".join(map(_shown, calls)) or None


def _shown(step: TranscriptStep) -> str:
    output = "(not recorded)" if step.output is None else step.output
    return f"{step.tool}({step.arguments or ''})\n→ {output}" if step.tool else output
