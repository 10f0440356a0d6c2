"""What an evaluation says: a pass, a failure or nothing."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.scores import lower_is_better
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Gate, Settings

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


class Verdict(Struct, frozen=True):
    """An evaluation that passed or failed the work, and how far its evaluator can be trusted."""

    evaluation: Evaluation
    passed: bool
    independent: bool
    # Why the evaluator is independent, or why not.
    why: str


def evaluator_of(evaluation: Evaluation) -> tuple[object, ...]:
    """Equal for the evaluations in which one evaluator answers one question."""
    return (
        evaluation.name,
        evaluation.evaluator_id,
        evaluation.evaluator_type,
        evaluation.evaluator_model,
        evaluation.authored_by_agent,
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
        if word in map(_word, settings.pass_labels):
            return True
        if word in map(_word, settings.fail_labels):
            return False
        if word in _PASS or word in _FAIL:
            return word in _PASS
    if evaluation.score is None or evaluation.pass_mark is None:
        return None
    if evaluation.lower_is_better:
        return evaluation.score <= evaluation.pass_mark
    if lower_is_better(evaluation):
        return None  # a direction that is only guessed from the name is too little for a verdict
    return evaluation.score >= evaluation.pass_mark


def _word(label: str) -> str:
    return label.strip(" .!").lower().replace(" ", "_").replace("-", "_")
