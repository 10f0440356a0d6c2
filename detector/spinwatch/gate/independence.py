"""Whether an evaluator is independent of the agent."""

from __future__ import annotations

import re
from collections.abc import Collection

from msgspec.structs import replace

from spinwatch.gate.families import families
from spinwatch.gate.tool_texts import is_about_tests
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Gate

_NO_PERSON = re.compile(
    r"(?<![a-z])(?:llm|gpt|bot|self|script|actions|pipeline|nightly)(?![a-z])|^(?:the )?(?:agent|model|assistant)$",
    re.I,
)


def typed_by_name(evaluation: Evaluation, settings: Gate) -> Evaluation:
    """For a verdict that says only who gave it. That is a person, unless the name is a model's or a machine's."""
    name = evaluation.evaluator_id or ""
    is_address = "@" in name
    if not is_address and families(name, settings.model_families, settings.own_families):
        return replace(evaluation, evaluator_type="llm_judge", evaluator_model=name)
    if not is_address and _NO_PERSON.search(name):
        return evaluation
    # Whoever passes on the result of tests is no more independent than those tests are.
    from_tests = is_about_tests(evaluation.name) or (not is_address and is_about_tests(name))
    return replace(evaluation, evaluator_type="deterministic" if from_tests else "human")


def independence(
    evaluation: Evaluation, workers: Collection[str | None], settings: Gate, *, own_tests: bool = False
) -> tuple[bool, str]:
    """Whether the evaluator is independent of the models that did the work, and why or why not.

    `own_tests` says that the check may have run a test file that the agent wrote.
    """
    kind = (evaluation.evaluator_type or "").lower()
    if kind == "human":
        return True, "the evaluator is a person"
    if evaluation.authored_by_agent:
        return False, "the agent wrote the check itself"
    if kind == "deterministic" and own_tests:
        return False, f"{evaluation.name} may have run a test file that the agent wrote, and is not set as held_out"
    if kind == "deterministic":
        return True, "the evaluator is a program that the agent did not write"
    if kind != "llm_judge":
        return False, "the evaluator's type is not given as human, deterministic or llm_judge"
    judge = families(evaluation.evaluator_model, settings.model_families, settings.own_families)
    if not judge:
        return False, "the judging model's family is unknown"
    working = [families(model, settings.model_families, settings.own_families) for model in workers]
    if shared := judge & frozenset().union(*working):
        return False, f"the judge and the agent are both {min(shared)} models"
    if not working or not all(working):
        return False, "the family of a model that did the work is unknown"
    others = ", ".join(sorted(frozenset().union(*working)))
    return True, f"the judge's model family ({min(judge)}) did none of the work ({others})"
