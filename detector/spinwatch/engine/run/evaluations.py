"""Tell a run's new evaluations from those that it has had."""

from __future__ import annotations

from collections.abc import Sequence

from spinwatch.bounded import BoundedDict
from spinwatch.gate.verdicts import with_settings
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Settings

# How far back a resent evaluation is recognised.
_EVALUATIONS = 256
_SPANS = 64


class SeenEvaluations:
    """The evaluations that a run has had. An open span shows all of its own again with every step below it."""

    __slots__ = ("_last_on", "_latest", "_since")

    def __init__(self, since: float) -> None:
        self._since = since
        self._latest: BoundedDict[int, None] = BoundedDict(_EVALUATIONS)
        # By span: the digest of the evaluation up to which all of its evaluations were taken.
        self._last_on: BoundedDict[int, int] = BoundedDict(_SPANS)

    def accept(self, evaluation: Evaluation, settings: Settings) -> Evaluation | None:
        """The evaluation with what the settings declare of it. None if it is not new, too early or to be ignored."""
        key = hash(evaluation)
        if key in self._latest or evaluation.time < self._since:
            return None
        self._latest.put(key, None)
        return with_settings(evaluation, settings)

    def take(self, span_id: int, evaluations: Sequence[Evaluation], until: float) -> list[Evaluation]:
        """Those on a span that were given by `until`, less the ones that were taken before."""
        last = self._last_on.get(span_id)
        start = len(evaluations)
        while start and hash(evaluations[start - 1]) != last:
            start -= 1
        rest = evaluations[start:]
        for evaluation in rest:
            if evaluation.time > until:
                break
            self._last_on.put(span_id, hash(evaluation))
        return [evaluation for evaluation in rest if evaluation.time <= until]
