"""Verifier: scores that go nowhere."""

from __future__ import annotations

import re
from bisect import insort
from itertools import pairwise
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.findings import Evidence
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Verifier as VerifierSettings
from spinwatch.signals.base import Moment, Score
from spinwatch.text.basics import clip
from spinwatch.text.similarity import numbers

_EVALUATORS = 16
_ROUNDS = 64
_SHOWN_SCORES = 24
_OBJECTION_CHARS = 500
# Scores within this share of the scale are one band. Fewer rounds than this cannot show a trend.
_BAND = 0.1
_MIN_BAND_ROUNDS = 8
# The same objection, or the same draft, this many times in a row needs no further patience.
_SAME_OBJECTIONS = 4
_SAME_DRAFTS = 3
_LOWER_IS_BETTER = re.compile(
    r"(?<![a-z])(?<!no.)(?<!non.)(?:loss|errors?|failures|failing.tests|violations?|toxicity|hallucination|bias|latency"
    r"|jailbreak|injection|distance|perplexity|cost|risk|wer|rmse|mse|mae)(?:.(?:rate|count|score|ms))?$"
)
_USUAL_SCALES = (1, 5, 10, 100)


class _Round(Struct, frozen=True):
    start: float
    end: float
    score: float | None
    objection: str | None
    draft: int | None
    step: int
    tokens: int
    # Whether the round brought anything that the agent had not seen.
    explored: bool
    # Whether no earlier round had its objection.
    new_objection: bool = False


class Verifier:
    __slots__ = ("_series", "_stalled")

    def __init__(self) -> None:
        self._series: BoundedDict[tuple[str, str | None], list[_Round]] = BoundedDict(_EVALUATORS)
        self._stalled: dict[tuple[str, str | None], Evidence] = {}

    def observe(self, moment: Moment) -> Evidence | None:
        if isinstance(moment.what, Score) and moment.settings.verifier.enabled:
            self._score(moment.what, moment)
        if not self._stalled:
            return None
        return max(self._stalled.values(), key=lambda evidence: evidence.prolonged)

    def _score(self, score: Score, moment: Moment) -> None:
        evaluation, settings = score.evaluation, moment.settings.verifier
        key = evaluation.name, evaluation.evaluator_id
        if evaluation.errored or (evaluation.score is None and score.passed is None):
            return
        sign = -1 if lower_is_better(evaluation) else 1
        if score.passed or (score.passed is None and good_enough(evaluation, settings)):
            moment.improved = self._series.pop(key, None) is not None
            self._stalled.pop(key, None)
            return
        rounds = self._series.get(key, [])
        if rounds and score.start < rounds[-1].end < score.end and score.start != rounds[-1].start:
            return  # candidates made side by side are one round
        objection = evaluation.explanation and clip(evaluation.explanation, _OBJECTION_CHARS)
        this = _Round(
            score.start, score.end, evaluation.score, objection, score.draft, moment.step, moment.tokens, score.explored
        )
        if objection and not any(each.score for each in rounds):
            known = {each.objection: each for each in rounds}.values()
            this = replace(this, new_objection=not any(_same_objection(this, old, moment) for old in known))
        insort(rounds, this, key=lambda each: each.end)
        del rounds[:-_ROUNDS]
        if self._series.put(key, rounds):
            self._stalled = {kept: evidence for kept, evidence in self._stalled.items() if kept in self._series}
        # A bare score on an unknown scale may count down as well as up.
        undirected = score.passed is None and evaluation.lower_is_better is None and _scale(rounds) > 1
        signs = (1, -1) if undirected else (sign,)
        best = max(_last_gain(rounds, each, moment) for each in signs)
        moment.improved = len(rounds) > 1 and best == len(rounds) - 1
        moment.no_gain = not moment.improved
        evidence = _stall(rounds, best, sign, evaluation, moment, held=key in self._stalled)
        if evidence is None:
            self._stalled.pop(key, None)
        else:
            self._stalled[key] = evidence


def lower_is_better(evaluation: Evaluation) -> bool:
    """As declared, or else as the evaluation's name suggests."""
    if evaluation.lower_is_better is not None:
        return evaluation.lower_is_better
    return _LOWER_IS_BETTER.search(evaluation.name.lower()) is not None


def good_enough(evaluation: Evaluation, settings: VerifierSettings) -> bool:
    """Whether a score that gives no verdict is still plainly good."""
    score, mark = evaluation.score, evaluation.pass_mark
    if score is None:
        return False
    if lower_is_better(evaluation):
        return score <= (1 - settings.good_enough if mark is None else mark) + 1e-9
    return any(settings.good_enough * scale <= score <= scale for scale in _USUAL_SCALES)


def _scale(rounds: list[_Round]) -> float:
    return max(1.0, *(abs(each.score or 0) for each in rounds))


def _last_gain(rounds: list[_Round], sign: int, moment: Moment) -> int:
    """The index of the last round that got somewhere."""
    if not any(each.score for each in rounds):
        # A plain pass or fail cannot show a gain, but a new objection shows that an old one was met.
        return max((index for index, each in enumerate(rounds) if each.new_objection), default=0)
    margin = moment.settings.verifier.min_gain * _scale(rounds) - 1e-9
    best, best_score = 0, float("-inf")
    for index, each in enumerate(rounds):
        if each.score is not None and sign * each.score - best_score >= max(margin, 1e-12):
            best, best_score = index, sign * each.score
    return best


def _same_objection(first: _Round, second: _Round, moment: Moment) -> bool:
    if not (first.objection and second.objection):
        return False
    alike = moment.similarity(first.objection, second.objection) >= moment.settings.repetition.similarity
    return alike and numbers(first.objection) == numbers(second.objection)


def _band_start(scores: list[float], scale: float, sign: int) -> int | None:
    """How many rounds ago the scores settled in a narrow band with no trend, if they did."""
    count = 1
    while count < len(scores) and max(scores[-count - 1 :]) - min(scores[-count - 1 :]) <= _BAND * scale:
        count += 1
    band = scores[-count:]
    if count < _MIN_BAND_ROUNDS:
        return None
    trend = sign * (fmean(band[count // 2 :]) - fmean(band[: count // 2]))
    return count - 1 if trend < (max(band) - min(band)) / 3 else None


def _stall(
    rounds: list[_Round], best: int, sign: int, evaluation: Evaluation, moment: Moment, *, held: bool
) -> Evidence | None:
    settings = moment.settings.verifier
    scores = [each.score for each in rounds if each.score is not None]
    start = min(best, len(rounds) - 1 - (_band_start(scores, _scale(rounds), sign) or 0))
    stalled = rounds[start:]
    count, last = len(stalled) - 1, rounds[-1]
    # A check that has given nothing yet says little about an agent that is still looking around.
    looking = 0 if any(scores) or last.objection else sum(each.explored for each in stalled[1:])
    weight = count - looking
    same_draft = count >= _SAME_DRAFTS - 1 and {each.draft for each in stalled[-_SAME_DRAFTS:]} - {None} == {last.draft}
    same_objection = count >= _SAME_OBJECTIONS - 1 and all(
        _same_objection(each, last, moment) for each in stalled[-_SAME_OBJECTIONS:]
    )
    recovering = len(scores) > 3 and all(sign * (after - before) > 0 for before, after in pairwise(scores[-4:]))
    early = (same_draft and last.objection is not None) or same_objection
    if not count or not (held or early or (weight >= settings.warn_after and not recovering)):
        return None
    kind, what = _shape([each.score for each in stalled if each.score is not None], sign)
    if same_draft:
        kind, what = "unchanged_draft", "has been given the same draft again and again, with no gain"
    elif same_objection:
        kind, what = "same_objection", "has raised the same objection, with no gain"
    sentence = f"{evaluation.name} {what} for {count + 1} rounds"
    peak = (max if sign > 0 else min)(scores, default=None)
    if peak is not None:
        sentence += f" (peak {peak:g}, last {scores[-1]:g}"
        sentence += ")" if evaluation.pass_mark is None else f", pass mark {evaluation.pass_mark:g})"
    return Evidence(
        kind=kind,
        subject=evaluation.name,
        sentence=sentence,
        prolonged=weight >= settings.critical_after,
        since_step=stalled[0].step,
        since_tokens=stalled[0].tokens,
        facts={"rounds": count + 1, "scores": scores[-_SHOWN_SCORES:], "peak": peak, "pass_mark": evaluation.pass_mark},
        content={"objection": last.objection} if last.objection else {},
    )


def _shape(scores: list[float], sign: int) -> tuple[str, str]:
    moves = [sign * (after - before) for before, after in pairwise(scores) if after != before]
    if not moves:
        return "flat", "has not moved" if scores else "has failed"
    if all(move < 0 for move in moves):
        return "falling", "has been getting worse"
    return "oscillating", f"has swung between {min(scores):g} and {max(scores):g}"
