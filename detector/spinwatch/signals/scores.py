"""Follow each evaluator's scores, and say whether the latest one was a gain."""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.scores import direction, lower_is_better
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Verifier
from spinwatch.signals.base import Observation, Round, Score, Trend
from spinwatch.text.basics import clip
from spinwatch.text.similarity import numbers

EVALUATORS = 64
# An evaluator that has been silent for this many steps may give its place to a new one.
_SILENT_STEPS = 20
_ROUNDS = 64
_OBJECTION_CHARS = 500
_USUAL_SCALES = (1, 5, 10, 100)

SeriesKey = tuple[str, str | None]


class ScoreMeter:
    """The rounds that one agent has fallen short in, by evaluator."""

    __slots__ = ("_series",)

    def __init__(self) -> None:
        self._series: BoundedDict[SeriesKey, list[Round]] = BoundedDict(EVALUATORS)

    def measure(self, score: Score, observation: Observation, *, explored: bool, other_item: bool) -> Trend | None:
        """Remember a score. Returns None if it is no round: it says nothing, or is one of several candidates.

        The score of an `other_item` begins a new series, since it is no revision of the work before.
        """
        evaluation = score.evaluation
        key = series_of(evaluation)
        if evaluation.errored or (evaluation.score is None and score.passed is None):
            return None
        if score.passed or (score.passed is None and good_enough(evaluation, observation.settings.verifier)):
            fell_short_before = self._series.pop(key, None) is not None
            return Trend(rounds=(), last_gain=0, improved=fell_short_before)
        if not self._has_room_for(key, observation.number):
            return None
        rounds = [] if other_item else self._series.get(key, [])
        if rounds and _side_by_side(observation, rounds[-1]):
            return None
        insort(rounds, _round(score, observation, rounds, explored=explored), key=lambda each: each.end)
        del rounds[:-_ROUNDS]
        self._series.put(key, rounds)
        # A bare score on an unknown scale may count down as well as up.
        undirected = score.passed is None and evaluation.lower_is_better is None and scale_of(rounds) > 1
        signs = (1, -1) if undirected else (direction(evaluation),)
        last_gain = max(_last_gain(rounds, sign, observation.settings.verifier) for sign in signs)
        return Trend(tuple(rounds), last_gain, improved=0 < last_gain == len(rounds) - 1)

    def _has_room_for(self, key: SeriesKey, step: int) -> bool:
        """With more evaluators than places, those that have one keep it. Taking turns would lose them all."""
        if key in self._series or len(self._series) < EVALUATORS:
            return True
        return step - next(iter(self._series.values()))[-1].step > _SILENT_STEPS


def series_of(evaluation: Evaluation) -> SeriesKey:
    return evaluation.name, evaluation.evaluator_id


def good_enough(evaluation: Evaluation, settings: Verifier) -> bool:
    """Whether a score that gives no verdict is still plainly good."""
    score = evaluation.score
    if score is None:
        return False
    if lower_is_better(evaluation):
        mark = 1 - settings.good_enough if evaluation.pass_mark is None else evaluation.pass_mark
        return score <= mark + 1e-9
    return any(settings.good_enough * scale <= score <= scale for scale in _USUAL_SCALES)


def scale_of(rounds: Sequence[Round]) -> float:
    return max(1.0, *(abs(each.score or 0) for each in rounds))


def same_objection(first: Round, second: Round, observation: Observation) -> bool:
    if not (first.objection and second.objection):
        return False
    alike = observation.similarity(first.objection, second.objection) >= observation.settings.repetition.similarity
    return alike and numbers(first.objection) == numbers(second.objection)


def _side_by_side(observation: Observation, last: Round) -> bool:
    return observation.start < last.end < observation.end and observation.start != last.start


def _round(score: Score, observation: Observation, earlier: Sequence[Round], *, explored: bool) -> Round:
    explanation = score.evaluation.explanation
    this = Round(
        start=observation.start,
        end=observation.end,
        score=score.evaluation.score,
        objection=explanation and clip(explanation, _OBJECTION_CHARS),
        draft=score.draft,
        step=observation.number,
        tokens=observation.tokens,
        explored=explored,
    )
    if not explanation or any(each.score for each in earlier):
        return this
    distinct = {each.objection: each for each in earlier}.values()
    return replace(this, new_objection=not any(same_objection(this, old, observation) for old in distinct))


def _last_gain(rounds: Sequence[Round], sign: int, settings: Verifier) -> int:
    if not any(each.score for each in rounds):
        # A plain pass or fail cannot show a gain, but a new objection shows that an old one was met.
        return max((index for index, each in enumerate(rounds) if each.new_objection), default=0)
    margin = max(settings.min_gain * scale_of(rounds) - 1e-9, 1e-12)
    best_index = 0
    best = float("-inf")
    for index, each in enumerate(rounds):
        if each.score is not None and sign * each.score - best >= margin:
            best_index = index
            best = sign * each.score
    return best_index
