"""Which way a score counts."""

from __future__ import annotations

import re

from spinwatch.model.steps import Evaluation

_LOWER_IS_BETTER = re.compile(
    r"(?<![a-z])(?<!no.)(?<!non.)(?:loss|errors?|failures|failing.tests|violations?|toxicity|hallucination|bias|latency"
    r"|jailbreak|injection|distance|perplexity|cost|risk|wer|rmse|mse|mae)(?:.(?:rate|count|score|ms))?$"
)


def lower_is_better(evaluation: Evaluation) -> bool:
    """As declared, or else as the evaluation's name suggests."""
    if evaluation.lower_is_better is not None:
        return evaluation.lower_is_better
    return _LOWER_IS_BETTER.search(evaluation.name.lower()) is not None


def direction(evaluation: Evaluation) -> int:
    """The factor, 1 or -1, that makes a better score a larger one."""
    return -1 if lower_is_better(evaluation) else 1
