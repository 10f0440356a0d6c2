"""Choose thresholds for a false-alarm budget, and estimate by grouped cross-validation how they will do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from sklearn.model_selection import ParameterGrid, StratifiedGroupKFold

from spinwatch.analysis.intervals import Rate, wilson
from spinwatch.analysis.sweep import TUNED_SETTINGS, Thresholds, Trial

FOLDS = 5
MIN_FAILURES = 20
_MIN_SUCCESSES = 30
_RESAMPLES = 1_000
# One huge run must not decide alone, so a run's tokens count up to this percentile.
_CAP_PERCENTILE = 95


class LabelledRun(Struct, frozen=True):
    """A run whose outcome is known."""

    trial: Trial
    succeeded: bool
    # Runs of one task stay on one side of every split.
    group: str


class Performance(Struct, frozen=True):
    """What a set of thresholds does on labelled runs."""

    false_alarms: Rate
    tokens_saved: Rate


class ThresholdChoice(Struct, frozen=True):
    """The thresholds that were chosen, and how they did."""

    budget: float
    # None if even the most patient thresholds exceed the budget.
    thresholds: Thresholds | None
    # On runs that the choice had not seen.
    expected: Performance


def min_successes(budget: float) -> int:
    """How many successful runs calibration needs. With fewer, one false alarm would exceed the budget."""
    return max(_MIN_SUCCESSES, math.ceil(1 / budget - 1e-9))


def is_enough(runs: Sequence[LabelledRun], budget: float) -> bool:
    successes = sum(each.succeeded for each in runs)
    groups = (len({each.group for each in runs if each.succeeded == outcome}) for outcome in (True, False))
    return successes >= min_successes(budget) and len(runs) - successes >= MIN_FAILURES and min(groups) >= FOLDS


class Calibration:
    """Chooses thresholds on labelled runs, within a budget of false alarms."""

    def __init__(self, runs: Sequence[LabelledRun], current: Thresholds) -> None:
        self._runs = runs
        self._current = current
        self._succeeded = np.array([each.succeeded for each in runs])
        self._groups = np.unique([each.group for each in runs], return_inverse=True)[1]
        self._tokens = np.array([each.trial.tokens for each in runs], dtype=float)
        cap = np.percentile(self._tokens[~self._succeeded], _CAP_PERCENTILE)
        self._weights = np.where(self._succeeded, 0, np.minimum(self._tokens, cap))
        grid = {signal: sorted({*tried, current[signal]}) for signal, (_, _, tried) in TUNED_SETTINGS.items()}
        # Among equals the first wins: the one that changes least.
        self._candidates: list[Thresholds] = sorted(ParameterGrid(grid), key=self._distance)
        times = {(signal, value): self._times({signal: value}) for signal, values in grid.items() for value in values}
        self._alarms = np.array([np.min([times[key] for key in each.items()], axis=0) for each in self._candidates])

    def at_current(self) -> Performance:
        return self._performance(self._times(self._current))

    def critical_at_current(self) -> Performance:
        return self._performance(_with_never([each.trial.critical for each in self._runs]))

    def choose(self, budget: float) -> ThresholdChoice:
        unseen = np.empty(len(self._runs))
        splits = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(unseen, self._succeeded, self._groups)
        for seen, held_out in splits:
            unseen[held_out] = self._alarms[self._best(seen, budget)[0], held_out]
        best, meets = self._best(np.arange(len(self._runs)), budget)
        return ThresholdChoice(budget, self._candidates[best] if meets else None, self._performance(unseen))

    def _best(self, rows: Any, budget: float) -> tuple[int, bool]:
        """The best candidate's index, and whether it meets the budget.

        The best saves most tokens within the budget or, if none is within it, has the fewest false alarms.
        """
        alarms = self._alarms[:, rows]
        succeeded = self._succeeded[rows]
        false_alarms = np.isfinite(alarms[:, succeeded]).sum(axis=1) / max(succeeded.sum(), 1)
        excess = np.maximum(false_alarms - budget - 1e-12, 0)
        best = int(np.lexsort((false_alarms, -self._saved(alarms, rows).sum(axis=1), excess))[0])
        return best, not excess[best]

    def _saved(self, alarms: Any, rows: Any) -> Any:
        return self._weights[rows] * np.clip(1 - alarms / np.maximum(self._tokens[rows], 1), 0, 1)

    def _performance(self, alarms: Any) -> Performance:
        flagged = int(np.isfinite(alarms[self._succeeded]).sum())
        successes = int(self._succeeded.sum())
        saved, spent = (np.bincount(self._groups, each) for each in (self._saved(alarms, slice(None)), self._weights))
        random = np.random.default_rng(0)
        draws = (random.integers(len(spent), size=len(spent)) for _ in range(_RESAMPLES))
        low, high = np.percentile([saved[draw].sum() / max(spent[draw].sum(), 1) for draw in draws], [2.5, 97.5])
        share = float(saved.sum() / max(spent.sum(), 1))
        return Performance(Rate(flagged / successes, *wilson(flagged, successes)), Rate(share, float(low), float(high)))

    def _times(self, thresholds: Thresholds) -> Any:
        return _with_never([each.trial.alarm(thresholds) for each in self._runs])

    def _distance(self, thresholds: Thresholds) -> float:
        return sum(abs(math.log(value / self._current[signal])) for signal, value in thresholds.items())


def _with_never(alarms: Sequence[int | None]) -> Any:
    return np.array([math.inf if each is None else each for each in alarms], dtype=float)
