"""Verifier: scores that go nowhere."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.model.findings import Evidence
from spinwatch.settings import Settings
from spinwatch.signals.base import Observation, Round, Score
from spinwatch.signals.scores import (
    EVALUATORS,
    SeriesKey,
    gaining_signs,
    good_enough,
    last_gain,
    same_objection,
    scale_of,
    series_of,
)

_SHOWN_SCORES = 24
# Scores within this share of the scale are one band. Fewer rounds than this cannot show a trend.
_BAND = 0.1
_MIN_BAND_ROUNDS = 8
# The same objection, or the same draft, this many times in a row needs no further patience.
_SAME_OBJECTIONS = 4
_SAME_DRAFTS = 3
# This many scores, each better than the last, are a recovery even below the peak.
_RECOVERY = 4


class _Stall(Struct, frozen=True):
    """A series that has stalled, with what it takes to judge it again."""

    rounds: Sequence[Round]
    latest: Score
    settings: Settings
    evidence: Evidence


class Verifier:
    """Holds while some evaluator's scores for one agent have stalled."""

    __slots__ = ("_stalled",)

    def __init__(self) -> None:
        self._stalled: BoundedDict[SeriesKey, _Stall] = BoundedDict(EVALUATORS)

    def observe(self, observation: Observation) -> Evidence | None:
        if self._stalled:
            self._apply_settings(observation)
        score = observation.step
        if observation.trend is not None and isinstance(score, Score):
            held = series_of(score.evaluation) in self._stalled
            self._judge(observation.trend.rounds, score, observation, held=held)
        if not (self._stalled and observation.settings.verifier.enabled):
            return None
        return max((stall.evidence for stall in self._stalled.values()), key=lambda evidence: evidence.prolonged)

    def _apply_settings(self, observation: Observation) -> None:
        """After a reload, a stall holds only if the new settings would have raised it."""
        settings = observation.settings
        for key, stall in list(self._stalled.items()):
            if stall.settings is settings:
                continue
            evaluation = stall.latest.evaluation
            # Its rounds were read under the old declaration, such as another pass mark, so they prove nothing now.
            is_redeclared = settings.evaluators.get(evaluation.name) != stall.settings.evaluators.get(evaluation.name)
            highest = max(_scores(stall.rounds), default=0.0)
            is_changed = stall.settings.verifier != settings.verifier
            is_lowered = settings.verifier.good_enough < stall.settings.verifier.good_enough
            is_good = is_lowered and stall.latest.passed is None and good_enough(evaluation, settings.verifier, highest)
            if is_redeclared or is_good:
                self._stalled.pop(key, None)
            else:
                self._judge(stall.rounds, stall.latest, observation, held=not is_changed)

    def _judge(self, rounds: Sequence[Round], latest: Score, observation: Observation, *, held: bool) -> None:
        key = series_of(latest.evaluation)
        self._stalled.pop(key, None)
        if evidence := _stall(rounds, latest, observation, held=held):
            self._stalled.put(key, _Stall(rounds, latest, observation.settings, evidence))


def _stall(rounds: Sequence[Round], latest: Score, observation: Observation, *, held: bool) -> Evidence | None:
    if not rounds:
        return None
    settings = observation.settings.verifier
    evaluation = latest.evaluation
    signs = gaining_signs(latest)
    scores = _scores(rounds)
    band_start = len(rounds) - min(_rounds_in_band(scores, scale_of(rounds), sign) for sign in signs)
    stalled = rounds[min(last_gain(rounds, latest, settings), band_start) :]
    if len(stalled) == 1:
        return None
    last = stalled[-1]
    fruitless = len(stalled) - 1
    if not (any(scores) or last.objection):
        # A check that has given nothing yet says little about an agent that is still looking around.
        fruitless -= sum(each.explored for each in stalled[1:])
    one_draft = _has_one_draft(stalled)
    one_objection = _has_one_objection(stalled, observation)
    plainly_stuck = one_objection or (one_draft and last.objection is not None)
    is_moving = any(_is_recovering(scores, sign) for sign in signs)
    long_enough = fruitless >= settings.warn_after and not is_moving
    if not (held or plainly_stuck or long_enough):
        return None
    kind, what = _describe(_scores(stalled), signs, one_draft=one_draft, one_objection=one_objection)
    peak = max(scores, key=lambda score: signs[0] * score, default=None)
    return Evidence(
        kind=kind,
        subject=evaluation.name,
        sentence=f"{evaluation.name} {what} for {len(stalled)} rounds{_figures(peak, scores, evaluation.pass_mark)}",
        prolonged=fruitless >= settings.critical,
        since_step=stalled[0].step,
        since_tokens=stalled[0].tokens,
        facts={
            "rounds": len(stalled),
            "scores": scores[-_SHOWN_SCORES:],
            "peak": peak,
            "pass_mark": evaluation.pass_mark,
        },
        content={"objection": last.objection} if last.objection else {},
    )


def _scores(rounds: Sequence[Round]) -> list[float]:
    return [each.score for each in rounds if each.score is not None]


def _rounds_in_band(scores: list[float], scale: float, sign: int) -> int:
    """For how many rounds the scores have kept to a narrow band with no trend; 1 if they have not."""
    count = 1
    while count < len(scores) and max(scores[-count - 1 :]) - min(scores[-count - 1 :]) <= _BAND * scale:
        count += 1
    if count < _MIN_BAND_ROUNDS:
        return 1
    band = scores[-count:]
    climb = sign * (fmean(band[count // 2 :]) - fmean(band[: count // 2]))
    return count if climb < (max(band) - min(band)) / 3 else 1


def _has_one_draft(rounds: Sequence[Round]) -> bool:
    drafts = {each.draft for each in rounds[-_SAME_DRAFTS:]}
    return len(rounds) >= _SAME_DRAFTS and len(drafts) == 1 and None not in drafts


def _has_one_objection(rounds: Sequence[Round], observation: Observation) -> bool:
    latest = rounds[-_SAME_OBJECTIONS:]
    return len(latest) == _SAME_OBJECTIONS and all(same_objection(each, latest[-1], observation) for each in latest)


def _is_recovering(scores: list[float], sign: int) -> bool:
    latest = scores[-_RECOVERY:]
    return len(latest) == _RECOVERY and all(sign * (after - before) > 0 for before, after in pairwise(latest))


def _describe(scores: list[float], signs: Sequence[int], *, one_draft: bool, one_objection: bool) -> tuple[str, str]:
    """The kind of stall, and the words for it."""
    if one_draft:
        return "unchanged_draft", "has been given the same draft again and again, with no gain"
    if one_objection:
        return "same_objection", "has raised the same objection, with no gain"
    moves = [after - before for before, after in pairwise(scores) if after != before]
    if not moves:
        return "flat", "has not moved" if scores else "has failed"
    if all(sign * move < 0 for move in moves for sign in signs):
        return "falling", "has been getting worse"
    return "oscillating", f"has swung between {min(scores):g} and {max(scores):g}"


def _figures(peak: float | None, scores: list[float], pass_mark: float | None) -> str:
    if peak is None:
        return ""
    mark = "" if pass_mark is None else f", pass mark {pass_mark:g}"
    return f" (peak {peak:g}, last {scores[-1]:g}{mark})"
