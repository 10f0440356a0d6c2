"""Whether an evaluator is independent of the agent."""

from __future__ import annotations

from collections.abc import Collection

from spinwatch.gate.families import families
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Gate


def independence(
    evaluation: Evaluation, workers: Collection[str | None], settings: Gate, *, may_have_written: bool = False
) -> tuple[bool, str]:
    """Whether the evaluator is independent of the models that did the work, and why or why not.

    `may_have_written` says that the agent may have used a tool that can write files or run code.
    """
    kind = (evaluation.evaluator_type or "").lower()
    if kind == "human":
        return True, "the evaluator is a person"
    if evaluation.authored_by_agent:
        return False, "the agent wrote the check itself"
    if kind == "deterministic" and may_have_written and not evaluation.held_out:
        return False, (
            f"the agent may have used a tool that can write files or run code; if it did not write {evaluation.name}, "
            "say so with authored_by_agent=False, --held-out, or held_out in the settings"
        )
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
