"""Group a run's steps and evaluations into attempts."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.engine.history import History, HistoryStep
from spinwatch.gate.verdicts import evaluator_of
from spinwatch.model.scores import direction
from spinwatch.settings import Verifier
from spinwatch.signals.base import Score
from spinwatch.signals.scores import good_enough

_OUTPUT_CHARS = 4_000
# Of more attempts, the first and the last are kept.
_FIRST = 5
_LAST = 15
_SCORES = 16
_CALLS_SHOWN = 3


class Work(Struct):
    """One piece of work and the evaluations of it."""

    number: int
    output: str | None
    scores: list[Score]
    # The run's latest step when the round began.
    step: int = 0
    repeat: bool = False

    @property
    def passed(self) -> bool:
        verdicts = [each.passed for each in self.scores if each.passed is not None or each.evaluation.errored]
        return bool(verdicts) and all(verdicts)

    @property
    def merit(self) -> tuple[int, float]:
        signed = ((each.evaluation.score or 0) * direction(each.evaluation) for each in self.scores)
        return sum(each.passed is True for each in self.scores), sum(signed)


class Attempts(History):
    """A run's history, with its evaluations grouped into rounds: one for each piece of work that was judged."""

    def __init__(self) -> None:
        super().__init__(_OUTPUT_CHARS)
        # Those of the run's task type, once that is known.
        self.settings = Verifier()
        self.rounds: list[Work] = []
        # Each evaluator's latest word.
        self.latest: dict[object, Score] = {}
        # Whether the guard was asked since the last evaluation.
        self.asked = False
        # Among the rounds before the latest: those that did not pass, and those that fell short.
        self._not_passed = 0
        self._fell_short = 0

    def spent_rounds(self, *, must_pass: bool) -> int:
        """A loop that ends only on a pass also spends rounds on good scores that give no verdict."""
        if not self.rounds:
            return 0
        last = self.rounds[-1]
        if must_pass:
            return self._not_passed + (not last.passed)
        return self._fell_short + any(map(self._falls_short, last.scores))

    def add_score(self, score: Score) -> None:
        evaluator = evaluator_of(score.evaluation)
        step = max((each.number for each in self), default=0)
        if self._begins_a_round(evaluator, step):
            self._begin_round(score)
        last = self.rounds[-1]
        last.step = step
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

    def _falls_short(self, score: Score) -> bool:
        given = score.evaluation
        if score.passed is not None or given.errored:
            return not score.passed
        return not good_enough(given, self.settings)

    def _begins_a_round(self, evaluator: object, step: int) -> bool:
        if not self.rounds:
            return True
        last = self.rounds[-1]
        has_spoken = any(evaluator_of(each.evaluation) == evaluator for each in last.scores)
        return has_spoken or (self.asked and step > last.step)

    def _begin_round(self, score: Score) -> None:
        self._not_passed = self.spent_rounds(must_pass=True)
        self._fell_short = self.spent_rounds(must_pass=False)
        last = self.rounds[-1] if self.rounds else Work(number=0, output=None, scores=[], step=-1)
        since = [step for step in self if step.number > last.step]
        self.rounds.append(Work(last.number + 1, _judged_work(since, score) or last.output, scores=[]))
        if len(self.rounds) > _FIRST + _LAST:
            best = max(self.rounds, key=lambda each: each.merit)
            del self.rounds[_FIRST + (self.rounds[_FIRST] is best)]


def _judged_work(steps: list[HistoryStep], score: Score) -> str | None:
    texts = [step for step in steps if not step.tool and step.output]
    if len(texts) > 1 and score.evaluation.evaluator_type == "llm_judge":
        named = [step for step in texts if step.span_id == score.evaluation.span_id]
        texts = named or texts[:-1]  # a judge whose call was not marked as one spoke last
    calls = [step for step in steps if step.tool][-_CALLS_SHOWN:]
    if texts and not (calls and calls[-1].number > texts[-1].number):
        return texts[-1].output
    return "\n\n".join(map(_shown, calls)) or None


def _shown(step: HistoryStep) -> str:
    output = "(not recorded)" if step.output is None else step.output
    return f"{step.tool}({step.arguments or ''})\n→ {output}" if step.tool else output
