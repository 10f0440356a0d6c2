"""What an evaluation says: a pass, a failure or nothing."""

from __future__ import annotations

import re

from msgspec.structs import replace

from spinwatch.model.scores import lower_is_better
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import OVERALL
from spinwatch.settings import Content, Gate, Settings
from spinwatch.text.basics import digest, stable_id
from spinwatch.text.redaction import Redactor

_PSEUDONYM = re.compile(r"redacted.* #([0-9a-f]{6})$", re.I)
_redact = Redactor(Content())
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
# These are verdicts only on feedback, such as Phoenix's `user_feedback`. A negative sentiment is no failure.
_THUMBS = {"positive": True, "negative": False, "thumbs_up": True, "thumbs_down": False, "👍": True, "👎": False}
_IS_FEEDBACK = re.compile(r"(?:(?:user|human|customer)_)?(?:feedback|thumbs)")
# What people call their judgement of a whole task. "style" or "safety" is about one respect.
_WHOLE_TASK = re.compile(
    r"(?:(?:task|run|goal|human|user|final|manual)_)?"
    r"(?:overall|success|complet(?:ed|ion)|resolved|outcome|verdict|sign_?off|approv(?:al|ed)|accept(?:ance|ed))"
)


def evaluator_of(evaluation: Evaluation) -> int:
    """Equal for the evaluations in which one evaluator answers one question. It is stored, so it must not change."""
    parts = (
        evaluation.name,
        _tag(evaluation.evaluator_id or ""),
        evaluation.evaluator_type,
        evaluation.evaluator_model,
        evaluation.authored_by_agent,
    )
    return digest(stable_id(*parts))


def judges_in_all_respects(name: str, *, by_a_person: bool) -> bool:
    """Whether a pass of this name answers the failure of any other check."""
    word = _word(name)
    return word == OVERALL or (by_a_person and _WHOLE_TASK.fullmatch(word) is not None)


def pseudonym(evaluator_id: str | None) -> str | None:
    """An evaluator's id as it may be shown. One that is redacted, such as an e-mail address, stays distinct."""
    if not evaluator_id or _PSEUDONYM.search(evaluator_id):
        return evaluator_id
    redacted = _redact(evaluator_id)
    return evaluator_id if redacted == evaluator_id else f"{redacted} #{_tag(evaluator_id)}"


def with_settings(evaluation: Evaluation, settings: Settings) -> Evaluation | None:
    """The evaluation with its gaps filled from the settings; None if the settings say to ignore it."""
    given = settings.evaluators.get(evaluation.name)
    if given is None:
        return evaluation
    if given.ignore:
        return None
    declared_type = given.type or ("llm_judge" if given.model else None)
    return replace(
        evaluation,
        evaluator_type=evaluation.evaluator_type or declared_type,
        evaluator_model=evaluation.evaluator_model or given.model,
        authored_by_agent=evaluation.authored_by_agent or given.authored_by_agent is True,
        held_out=evaluation.held_out or given.held_out or given.authored_by_agent is False,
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
        if word in _THUMBS and _IS_FEEDBACK.fullmatch(_word(evaluation.name)):
            return _THUMBS[word]
    if evaluation.score is None or evaluation.pass_mark is None:
        return None
    if evaluation.lower_is_better:
        return evaluation.score <= evaluation.pass_mark
    if lower_is_better(evaluation):
        return None  # a direction that is only guessed from the name is too little for a verdict
    return evaluation.score >= evaluation.pass_mark


def _tag(evaluator_id: str) -> str:
    """The same for an id and its pseudonym."""
    tagged = _PSEUDONYM.search(evaluator_id)
    return tagged[1] if tagged else f"{digest(evaluator_id) >> 40:06x}"


def _word(label: str) -> str:
    return label.strip(" .!").lower().replace(" ", "_").replace("-", "_")
