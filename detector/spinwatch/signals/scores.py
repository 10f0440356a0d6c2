"""Follow each evaluator's scores, and say whether the latest one was a gain."""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.scores import direction
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Verifier
from spinwatch.signals.base import LatestWork, Observation, Round, Score, Trend
from spinwatch.text.basics import clip
from spinwatch.text.similarity import numbers

EVALUATORS = 64
# An evaluator that has been silent for this many steps may give its place to a new one.
_SILENT_STEPS = 20
_ROUNDS = 64
_OBJECTION_CHARS = 500
_USUAL_SCALES = (1, 5, 10, 100)

SeriesKey = tuple[str, str | None]


class _Series(Struct):
    """What one evaluator has said of one agent's work."""

    # The rounds since the evaluator was last satisfied.
    rounds: list[Round] = []
    # Its highest score so far, which shows its scale.
    highest: float = 0.0


class ScoreMeter:
    """The rounds that one agent has fallen short in, by evaluator."""

    __slots__ = ("_series",)

    def __init__(self) -> None:
        self._series: BoundedDict[SeriesKey, _Series] = BoundedDict(EVALUATORS)

    def measure(self, score: Score, observation: Observation, work: LatestWork) -> Trend | None:
        """Remember a score. Returns None if it is no round: it says nothing, or is one of several candidates.

        The score of another item begins a new series, since it is no revision of the work before.
        """
        work.scored = True
        evaluation = score.evaluation
        settings = observation.settings.verifier
        key = series_of(evaluation)
        if evaluation.errored or (evaluation.score is None and score.passed is None):
            return None
        if not self._make_room_for(key, observation.number):
            return None
        series = self._series.get(key) or _Series()
        series.highest = max(series.highest, evaluation.score or 0)
        self._series.put(key, series)
        # Zero may be the best score or the worst. Either way it has not moved, which counts while the work repeats.
        only_zeros = evaluation.score == series.highest == 0 and len(gaining_signs(score)) > 1
        is_good = score.passed is None and good_enough(evaluation, settings, series.highest)
        if score.passed or (is_good and not (only_zeros and evaluation.pass_mark is None)):
            fell_short_before = bool(series.rounds)
            series.rounds = []
            return Trend(rounds=(), last_gain=0, improved=fell_short_before)
        if work.other_item or (only_zeros and not work.repeated):
            series.rounds = []
        rounds = series.rounds
        if rounds and _side_by_side(observation, rounds[-1]):
            return None
        insort(rounds, _round(score, observation, rounds, explored=work.explored), key=lambda each: each.end)
        del rounds[:-_ROUNDS]
        gain = last_gain(rounds, score, settings)
        return Trend(tuple(rounds), gain, improved=0 < gain == len(rounds) - 1)

    def _make_room_for(self, key: SeriesKey, step: int) -> bool:
        """With more evaluators than places, those that are not satisfied keep theirs. Taking turns would lose all."""
        if key in self._series or len(self._series) < EVALUATORS:
            return True
        for other, series in self._series.items():
            if not series.rounds or step - series.rounds[-1].step > _SILENT_STEPS:
                self._series.pop(other, None)
                return True
        return False


def series_of(evaluation: Evaluation) -> SeriesKey:
    return evaluation.name, evaluation.evaluator_id


def gaining_signs(score: Score) -> tuple[int, ...]:
    """The ways in which a score may move and be a gain: 1 for up, -1 for down. Both, if nothing says which."""
    if score.passed is None and score.evaluation.lower_is_better is None:
        return 1, -1
    return (direction(score.evaluation),)


def good_enough(evaluation: Evaluation, settings: Verifier, highest: float = 0.0) -> bool:
    """Whether a score that gives no verdict may be as good as it gets. `highest` is the highest of its series.

    With no direction, either end of the scale may be the good one.
    """
    score = evaluation.score
    if score is None:
        return False
    if evaluation.pass_mark is not None:
        return score <= evaluation.pass_mark  # a mark gives no verdict only where it may be an upper limit
    near_zero = round(1 - settings.good_enough, 9)
    if evaluation.lower_is_better:
        return score <= near_zero
    if evaluation.lower_is_better is None and 0 <= score < near_zero:
        return True
    scale = next((top for top in _USUAL_SCALES if top >= max(score, highest)), None)
    return scale is not None and score >= settings.good_enough * scale


def last_gain(rounds: Sequence[Round], latest: Score, settings: Verifier) -> int:
    """The index of the last round that got somewhere."""
    return max(_last_gain(rounds, sign, settings) for sign in gaining_signs(latest))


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
