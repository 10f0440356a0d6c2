"""Group a run's steps and evaluations into attempts."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.engine.history import Scored, Trail, TrailStep
from spinwatch.settings import Verifier
from spinwatch.signals.verifier import good_enough, lower_is_better

_OUTPUT_CHARS = 4_000
_FIRST, _LAST = 5, 15
_SCORES = 16
_CALLS_SHOWN = 3


class Round(Struct):
    """One piece of work and the evaluations of it."""

    number: int
    output: str | None
    scores: list[Scored]
    # The run's latest step when the round began.
    step: int = 0
    repeat: bool = False

    @property
    def passed(self) -> bool:
        verdicts = [each.passed for each in self.scores if each.passed is not None or each.evaluation.errored]
        return bool(verdicts) and all(verdicts)

    @property
    def merit(self) -> tuple[int, float]:
        signed = (
            (each.evaluation.score or 0) * (-1 if lower_is_better(each.evaluation) else 1) for each in self.scores
        )
        return sum(each.passed is True for each in self.scores), sum(signed)


class Attempts(Trail):
    def __init__(self, settings: Verifier) -> None:
        super().__init__(_OUTPUT_CHARS)
        self._settings = settings
        self.rounds: list[Round] = []
        # Each evaluator's latest word.
        self.latest: dict[object, Scored] = {}
        # Whether the guard was asked since the last evaluation.
        self.asked = False
        self._spent_before = {True: 0, False: 0}

    def spent_rounds(self, *, must_pass: bool) -> int:
        """A loop that ends only on a pass also spends rounds on good scores that give no verdict."""
        last = self.rounds[-1] if self.rounds else None
        spent = last and (not last.passed if must_pass else any(map(self._falls_short, last.scores)))
        return self._spent_before[must_pass] + bool(spent)

    def score(self, scored: Scored) -> None:
        steps, key = list(self), _evaluator(scored)
        last, step = self.rounds[-1] if self.rounds else None, steps[-1].number if steps else 0
        if last is None or key in map(_evaluator, last.scores) or (self.asked and step > last.step):
            self._spent_before = {each: self.spent_rounds(must_pass=each) for each in (True, False)}
            since = [each for each in steps if last is None or each.number > last.step]
            output = _judged_work(since, scored) or (last.output if last else None)
            self._keep(last := Round(last.number + 1 if last else 1, output, [], step))
        last.step = step
        last.scores = [*last.scores[1 - _SCORES :], scored]
        if key in self.latest or len(self.latest) < _SCORES:
            self.latest[key] = scored
        self.asked = False

    def name_output(self, output: str) -> None:
        """The orchestrator knows better what the latest round judged."""
        if self.rounds:
            self.rounds[-1].output = self._clip(output)

    def shown(self) -> tuple[list[Round], int]:
        """The attempts to show, and how many there were. With no evaluation, each tool call or reply is one."""
        if self.rounds:
            return self.rounds, self.rounds[-1].number
        steps = [step for step in self if step.tool] or [step for step in self if step.output]
        rounds = [Round(n, _shown(step), [], repeat=step.staleness > 0) for n, step in enumerate(steps, 1)]
        return rounds[:_FIRST] + rounds[_FIRST:][-_LAST:], len(rounds)

    def _falls_short(self, scored: Scored) -> bool:
        given = scored.evaluation
        if scored.passed is not None or given.errored:
            return not scored.passed
        return not good_enough(given, self._settings)

    def _keep(self, newest: Round) -> None:
        self.rounds.append(newest)
        if len(self.rounds) > _FIRST + _LAST:
            best = max(self.rounds, key=lambda each: each.merit)
            del self.rounds[_FIRST + (self.rounds[_FIRST] is best)]


def _evaluator(scored: Scored) -> object:
    each = scored.evaluation
    return each.name, each.evaluator_id, each.evaluator_type, each.evaluator_model, each.authored_by_agent


def _judged_work(steps: list[TrailStep], scored: Scored) -> str | None:
    texts = [step for step in steps if not step.tool and step.output]
    if len(texts) > 1 and scored.evaluation.evaluator_type == "llm_judge":
        named = [step for step in texts if step.span_id == scored.evaluation.span_id]
        texts = named or texts[:-1]  # a judge whose call was not marked as one spoke last
    calls = [step for step in steps if step.tool][-_CALLS_SHOWN:]
    if texts and not (calls and calls[-1].number > texts[-1].number):
        return texts[-1].output
    return "\n\n".join(map(_shown, calls)) or None


def _shown(step: TrailStep) -> str:
    output = "(not recorded)" if step.output is None else step.output
    return f"{step.tool}({step.given or ''})\n→ {output}" if step.tool else output
