"""MLflow Tracing."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.genai import GenAI
from spinwatch.model.spans import Span
from spinwatch.model.steps import Role
from spinwatch.text.basics import parse_json

_TYPE = "mlflow.spanType"
_INPUTS = "mlflow.spanInputs"
_OUTPUTS = "mlflow.spanOutputs"
_ROLES = {"CHAT_MODEL": Role.MODEL, "LLM": Role.MODEL, "TOOL": Role.TOOL, "AGENT": Role.AGENT}
_ROLES |= dict.fromkeys(("EVALUATOR", "GUARDRAIL"), Role.EVALUATOR)


class MLflow(GenAI):
    """Typed spans with inputs and outputs. Every value is JSON text, so a string comes in quotes."""

    name = "MLflow"
    markers = (_TYPE,)
    content_remedy = "trace tools with @mlflow.trace(span_type='TOOL'), and switch on autolog() for the model's client"
    keys = GenAI.keys.preferring(
        conversation=("session.id", "mlflow.trace.session"),
        model=("mlflow.llm.model",),
        input=(_INPUTS,),
        output=(_OUTPUTS,),
        usage=("mlflow.chat.tokenUsage",),
        call_id=("tool_call_id",),
        arguments=(_INPUTS,),
        result=(_OUTPUTS,),
    )

    def normalised(self, span: Span) -> Span:
        attributes = dict(span.attributes)
        for key, value in span.attributes.items():
            if key not in (_INPUTS, _OUTPUTS) and type(value) is str and value[:1] == '"':
                attributes[key] = parse_json(value)
        return replace(span, attributes=attributes)

    def role(self, span: Span) -> Role:
        return _ROLES.get(str(span.attributes.get(_TYPE))) or super().role(span)

    def agent_in_name(self, name: str) -> str | None:
        return name
