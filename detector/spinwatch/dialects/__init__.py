"""Dialects turn spans into steps. No later stage knows an attribute's name.

A dialect says where a stack puts things (`base.Dialect`). To add one, write its file and list it below.

`reader.Reader` is the way in. For each span, `layout` picks the dialect and its fields, `identity` reads the span's
place in its run, and `calls` builds the model call or tool call, with `messages` for the providers' forms.
"""

from __future__ import annotations

from spinwatch.dialects.agent_framework import AgentFramework
from spinwatch.dialects.anthropic import Anthropic
from spinwatch.dialects.any_agent import AnyAgent
from spinwatch.dialects.autogen import AutoGen
from spinwatch.dialects.base import Dialect
from spinwatch.dialects.claude_code import ClaudeCode
from spinwatch.dialects.codex import Codex
from spinwatch.dialects.gemini_cli import GeminiCLI
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langfuse import Langfuse
from spinwatch.dialects.langsmith import LangSmith
from spinwatch.dialects.litellm import LiteLLM
from spinwatch.dialects.logfire import Logfire
from spinwatch.dialects.mlflow import MLflow
from spinwatch.dialects.openinference import OpenInference
from spinwatch.dialects.openllmetry import OpenLLMetry
from spinwatch.dialects.vercel import Vercel

# The first dialect that recognises a span reads it. The others extend GenAI, so it comes last.
DIALECTS: tuple[Dialect, ...] = (
    Logfire(),
    OpenInference(),
    Langfuse(),
    MLflow(),
    LangSmith(),
    LiteLLM(),
    OpenLLMetry(),
    Vercel(),
    ClaudeCode(),
    Codex(),
    GeminiCLI(),
    Anthropic(),
    AgentFramework(),
    AutoGen(),
    AnyAgent(),
    GenAI(),
)
