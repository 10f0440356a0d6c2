"""Precision and recall on runs that are labelled as stuck or healthy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.analysis.intervals import Rate, wilson
from spinwatch.analysis.labels import Label
from spinwatch.analysis.sweep import Thresholds, Trial

# With fewer runs behind it, an interval is over a third of the scale wide.
MIN_RUNS = 20


class LoopAccuracy(Struct, frozen=True):
    """What one set of thresholds does on the labelled runs."""

    stuck: int
    healthy: int
    flagged: int
    # None if no run was flagged, or none was stuck.
    precision: Rate | None
    recall: Rate | None
    too_few: bool


def without_cost(trial: Trial) -> Trial:
    """The trial without the cost signal's alarms, since an expensive run need not be a stuck one."""
    return replace(trial, alarms={key: at for key, at in trial.alarms.items() if key[0] != "cost"})


def loop_accuracy(trials: Sequence[Trial], labels: Mapping[int, Label], thresholds: Thresholds) -> LoopAccuracy:
    labelled = labels.keys() & {trial.trace_id for trial in trials}
    stuck = {trace_id for trace_id in labelled if not labels[trace_id].good}
    flagged = labelled & {trial.trace_id for trial in trials if without_cost(trial).alarm(thresholds) is not None}
    healthy = len(labelled) - len(stuck)
    return LoopAccuracy(
        stuck=len(stuck),
        healthy=healthy,
        flagged=len(flagged),
        precision=_rate(len(flagged & stuck), len(flagged)),
        recall=_rate(len(flagged & stuck), len(stuck)),
        too_few=min(len(stuck), healthy) < MIN_RUNS,
    )


def _rate(hits: int, count: int) -> Rate | None:
    return Rate(hits / count, *wilson(hits, count)) if count else None
