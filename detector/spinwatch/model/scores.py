"""Which way a score counts."""

from __future__ import annotations

import re

from spinwatch.model.steps import Evaluation

_NAME_OF_A_FAULT = re.compile(
    r"(?<![a-z])(?<!no.)(?<!non.)(?:loss|errors?|failures|failing.tests|violations?|toxicity|hallucination|bias|latency"
    r"|jailbreak|injection|distance|perplexity|cost|risk|wer|rmse|mse|mae)(?:.(?:rate|count|score|ms))?$"
)


def lower_is_better(evaluation: Evaluation) -> bool:
    """Whether a pass mark may be an upper limit. A name can only withhold a verdict: it never gives a direction."""
    if evaluation.lower_is_better is not None:
        return evaluation.lower_is_better
    return _NAME_OF_A_FAULT.search(evaluation.name.lower()) is not None


def direction(evaluation: Evaluation) -> int:
    """The factor, 1 or -1, that makes a better score a larger one. Higher is better unless declared otherwise."""
    return -1 if evaluation.lower_is_better else 1
