"""Notice spans that seem to record an agent's work, although no dialect can read them."""

from __future__ import annotations

import re
from functools import lru_cache

from spinwatch.model.spans import Span

COMMON_KEYS = frozenset(
    {
        f"{prefix}{name}"
        for prefix in ("", "llm.", "ai.", "usage.", "llm.usage.", "gen_ai.usage.")
        for name in ("input_tokens", "prompt_tokens")
    }
    | {"tool.name", "tool_name", "llm.model", "llm.model_name", "gen_ai.system", "gen_ai.provider.name"}
)
"""Telling attributes that are common enough to be looked for on the host's thread, where a pattern costs too much."""

_MAX_CHARS = 200
_TELLING_KEY = re.compile(
    r"""(?:input|prompt|output|completion)[._]?tokens?(?:[._]?count)?$
    | token[._]?(?:count|usage)
    | (?:^|[._])tool[._]?(?:name|calls?|args|arguments|input|output|result)$
    | (?:^|\.)(?:llm|gen_?ai)[._](?:\w+[._])?(?:model|prompts?|messages|completions?)(?:$|[._])""",
    re.I | re.X,
)
_TELLING_NAME = re.compile(
    r"^(?:chat|execute_tool|invoke_agent) \S|chat[._ ]?completion|(?<![a-z])llm[._ ](?:call|request)"
    r"|(?<![a-z])tool[._ ]call$|agent\.a?run(?:_async)?$",
    re.I,
)


def looks_like_work(span: Span, *, in_dialect: bool) -> bool:
    """Whether a span's name or attributes suggest a model, a tool or an agent.

    A dialect knows what its own attributes mean, so a span that is in one is judged by its name alone.
    """
    if "embed" in span.name.lower():
        return False
    if _is_telling_name(span.name[:_MAX_CHARS]):
        return True
    return not in_dialect and any(_is_telling_key(key[-_MAX_CHARS:]) for key in span.attributes)


@lru_cache(maxsize=1_024)
def _is_telling_name(name: str) -> bool:
    return _TELLING_NAME.search(name) is not None


@lru_cache(maxsize=2_048)
def _is_telling_key(key: str) -> bool:
    return _TELLING_KEY.search(key) is not None
