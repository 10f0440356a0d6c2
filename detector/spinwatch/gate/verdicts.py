"""What an evaluation says, and whether the one who said it is independent of the agent."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from spinwatch.gate.families import families
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Gate, Settings
from spinwatch.signals.verifier import lower_is_better

_PASS = frozenset(
    {"pass", "passed", "passing", "correct", "success", "succeeded", "successful", "approved", "accepted"}
)
_FAIL = frozenset(
    {
        "fail",
        "failed",
        "failing",
        "failure",
        "incorrect",
        "wrong",
        "unsuccessful",
        "rejected",
        "not_correct",
        "not_passed",
    }
)


def with_settings(evaluation: Evaluation, settings: Settings) -> Evaluation | None:
    """The evaluation with its gaps filled from the settings; None if the settings say to ignore it."""
    given = settings.evaluators.get(evaluation.name)
    if given is None:
        return evaluation
    if given.ignore:
        return None
    return replace(
        evaluation,
        evaluator_type=evaluation.evaluator_type or given.type,
        evaluator_model=evaluation.evaluator_model or given.model,
        authored_by_agent=evaluation.authored_by_agent or given.authored_by_agent,
        pass_mark=given.pass_mark if evaluation.pass_mark is None else evaluation.pass_mark,
        lower_is_better=given.lower_is_better if evaluation.lower_is_better is None else evaluation.lower_is_better,
    )


def passed(evaluation: Evaluation, settings: Gate) -> bool | None:
    """The verdict, or None if the evaluation gives none."""
    if evaluation.errored:
        return None
    if evaluation.label is not None:
        word = _word(evaluation.label)
        for verdict, labels in ((True, settings.pass_labels), (False, settings.fail_labels)):
            if word in map(_word, labels):
                return verdict
        if word in _PASS or word in _FAIL:
            return word in _PASS
    if evaluation.score is None or evaluation.pass_mark is None:
        return None
    if lower_is_better(evaluation):
        # A direction that is only guessed from the name is too little for a verdict.
        return None if evaluation.lower_is_better is None else evaluation.score <= evaluation.pass_mark
    return evaluation.score >= evaluation.pass_mark


def independence(evaluation: Evaluation, workers: Collection[str | None], settings: Gate) -> tuple[bool, str]:
    """Whether the evaluator is independent of the models that did the work, and why or why not."""
    kind = (evaluation.evaluator_type or "").lower()
    if kind == "human":
        return True, "the evaluator is a person"
    if evaluation.authored_by_agent:
        return False, "the agent wrote the check itself"
    if kind == "deterministic":
        return True, "the evaluator is a program that the agent did not write"
    if kind != "llm_judge":
        return False, "the evaluator's type is not given as human, deterministic or llm_judge"
    judge = families(evaluation.evaluator_model, settings.model_families)
    if not judge:
        return False, "the judging model's family is unknown"
    working = [families(model, settings.model_families) for model in workers]
    if shared := judge & frozenset().union(*working):
        return False, f"the judge and the agent are both {min(shared)} models"
    if not working or not all(working):
        return False, "the family of a model that did the work is unknown"
    others = ", ".join(sorted(frozenset().union(*working)))
    return True, f"the judge's model family ({min(judge)}) did none of the work ({others})"


def _word(label: str) -> str:
    return label.strip(" .!").lower().replace(" ", "_").replace("-", "_")
