"""The `gen_ai.evaluation.result` event, which may be on a span of any dialect or a log record."""

from __future__ import annotations

from spinwatch.dialects.content import known
from spinwatch.dialects.values import as_flag, as_number, as_text
from spinwatch.model.spans import Attributes
from spinwatch.model.steps import Evaluation
from spinwatch.text.basics import clip, label

EVENT = "gen_ai.evaluation.result"
NAME = "gen_ai.evaluation.name"
SCORE = "gen_ai.evaluation.score.value"
LABEL = "gen_ai.evaluation.score.label"
EXPLANATION = "gen_ai.evaluation.explanation"
EVALUATOR_TYPE = "gen_ai.evaluation.evaluator.type"
EVALUATOR_ID = "gen_ai.evaluation.evaluator.id"
EVALUATOR_MODEL = "spinwatch.evaluator.model"
AUTHORED_BY_AGENT = "spinwatch.evaluator.authored_by_agent"
PASS_MARK = "spinwatch.evaluation.pass_mark"  # noqa: S105 - an attribute name
LOWER_IS_BETTER = "spinwatch.evaluation.lower_is_better"
ERROR = "error.type"

# On a span, any of these marks it and everything inside it as an evaluator's work.
EVALUATOR_MARKERS = frozenset({NAME, EVALUATOR_TYPE, EVALUATOR_ID, EVALUATOR_MODEL})
_MAX_EXPLANATION_CHARS = 4_000


def read_evaluation(fields: Attributes, time: float, trace_id: int, span_id: int) -> Evaluation:
    explanation = known(as_text(fields.get(EXPLANATION)), None)
    verdict = fields.get(LABEL)
    direction = fields.get(LOWER_IS_BETTER)
    authored = fields.get(AUTHORED_BY_AGENT)
    return Evaluation(
        name=label(fields.get(NAME)) or "evaluation",
        time=time,
        trace_id=trace_id,
        span_id=span_id,
        score=as_number(fields.get(SCORE)),
        label=str(verdict).lower() if isinstance(verdict, bool) else label(verdict),
        explanation=clip(explanation, _MAX_EXPLANATION_CHARS) if explanation else None,
        errored=bool(fields.get(ERROR)),
        evaluator_type=label(fields.get(EVALUATOR_TYPE)),
        evaluator_id=label(fields.get(EVALUATOR_ID)),
        evaluator_model=label(fields.get(EVALUATOR_MODEL)),
        authored_by_agent=as_flag(authored),
        held_out=str(authored).strip().lower() in ("false", "0", "no"),
        pass_mark=as_number(fields.get(PASS_MARK)),
        lower_is_better=None if direction is None else as_flag(direction),
        response_id=label(fields.get("gen_ai.response.id")),
    )
