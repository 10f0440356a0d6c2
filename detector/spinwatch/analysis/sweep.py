"""Replay runs under a range of thresholds, and note when each signal would have raised its alarm."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.baselines import Buckets, Key
from spinwatch.model.runs import RunRecord
from spinwatch.scan.replay import Replay
from spinwatch.scan.sorter import Sorter
from spinwatch.settings import Settings

# For each signal: the setting at which it warns, the one at which it is critical, and values to try for the first.
TUNED_SETTINGS: dict[str, tuple[str, str, tuple[float, ...]]] = {
    "repetition": ("warn_after", "critical_after", (2, 3, 4, 6, 9, 14)),
    "verifier": ("warn_after", "critical_after", (3, 4, 5, 7, 10, 14)),
    "cost": ("multiple", "critical_multiple", (4, 6, 10, 15, 25, 50)),
}
Thresholds = Mapping[str, float]
"""For each signal, where it warns."""


class Trial(Struct):
    """One run, and where each threshold would have raised its alarm."""

    trace_id: int
    conversation: str | None
    # By the run's independent verdicts, if it has any.
    succeeded: bool | None
    tokens: int
    # By signal and threshold: the run's tokens at the first finding.
    alarms: dict[tuple[str, float], int]
    # The same for the first critical finding, at the current settings.
    critical: int | None

    def alarm(self, thresholds: Thresholds) -> int | None:
        return min((self.alarms[key] for key in thresholds.items() if key in self.alarms), default=None)


def thresholds_of(settings: Settings) -> dict[str, float]:
    return {signal: getattr(getattr(settings, signal), warn) for signal, (warn, _, _) in TUNED_SETTINGS.items()}


def tables_for(thresholds: Thresholds, settings: Settings) -> dict[str, dict[str, float]]:
    """The thresholds as settings. A critical threshold only ever rises, to stay well above its warning."""
    tables = {}
    for signal, (warn, critical, _) in TUNED_SETTINGS.items():
        known = getattr(getattr(settings, signal), critical)
        tables[signal] = {warn: thresholds[signal], critical: max(known, 2 * thresholds[signal])}
    return tables


def run_trials(
    sorter: Sorter, settings: Settings, progress: Callable[[], object] = lambda: None
) -> tuple[list[Trial], dict[Key, Buckets]]:
    """Replay the input under every threshold. Returns a trial for each run, and the cost baselines that were learnt.

    Signals are independent, so each replay tries one threshold of every signal at once.
    """
    replay = Replay(sorter, settings)
    trials = {}
    for run in replay:
        verdict = {"passed": True, "admitted": False, "no_finding": False}.get(run.decision.reason)
        trials[run.trace_id, run.job_id] = Trial(
            run.trace_id,
            run.conversation,
            verdict,
            run.tokens.total,
            _alarms(run, thresholds_of(settings)),
            next((each.tokens for each in run.findings if each.severity == "critical"), None),
        )
        progress()
    for values in zip(*(tried for _, _, tried in TUNED_SETTINGS.values()), strict=True):
        thresholds = dict(zip(TUNED_SETTINGS, values, strict=True))
        tables = tables_for(thresholds, settings).items()
        changed = replace(settings, **{signal: replace(getattr(settings, signal), **table) for signal, table in tables})
        for run in Replay(sorter, changed):
            if (trial := trials.get((run.trace_id, run.job_id))) is not None:
                current = thresholds_of(settings).items()
                trial.alarms |= {key: at for key, at in _alarms(run, thresholds).items() if key not in current}
            progress()
    return list(trials.values()), {key: sketch.buckets for key, sketch in replay.engine.baselines.items()}


def _alarms(run: RunRecord, thresholds: Thresholds) -> dict[tuple[str, float], int]:
    return {(each.signal, thresholds[each.signal]): each.tokens for each in reversed(run.findings)}
