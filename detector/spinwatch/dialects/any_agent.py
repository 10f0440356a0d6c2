"""Mozilla AI's any-agent."""

from __future__ import annotations

from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.values import as_items, as_structure, dig
from spinwatch.model.spans import Span

_ARGUMENTS = "gen_ai.tool.args"
_OUTPUT = "gen_ai.output"


class AnyAgent(GenAI):
    """GenAI's names, with its own for a tool's arguments and for what a tool or a model put out."""

    name = "any-agent"
    markers = (_ARGUMENTS, _OUTPUT)
    content_remedy = "keep any-agent's default callbacks"
    keys = GenAI.keys.preferring(output=(_OUTPUT,), arguments=(_ARGUMENTS,), result=(_OUTPUT,))

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        """The output is either a list of tool calls or the model's words, which may be JSON too."""
        items = as_items(as_structure(fields.output))
        if dig(items, 0, "tool.name") is not None:
            calls = [{"name": dig(item, "tool.name"), "arguments": dig(item, "tool.args")} for item in items]
            return read_response({"role": "assistant", "tool_calls": calls})
        if fields.output is None:
            return Response()
        return read_response({"role": "assistant", "content": fields.output})
