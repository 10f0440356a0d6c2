"""Which family a model belongs to. Models of one family share training data, and so blind spots."""

from __future__ import annotations

import re
from collections.abc import Mapping

# By maker, not by host or generation. A distilled model names two, and belongs to both.
_FAMILIES = {
    family: re.compile(rf"(?<![a-z])(?:{names})")
    for family, names in {
        "openai": r"gpt|chatgpt|o[1-9](?![a-z0-9])|codex|davinci",
        "anthropic": r"claude|sonnet|opus|haiku",
        "google": r"gemini|(?:code)?gemma|palm|(?:chat|text)-bison",
        "meta": r"(?:code|meta)?llama",
        "mistral": r"(?:mi[sx]|minis|codes|devs|magis|pix)tral",
        "alibaba": r"qwen|qwq",
        "deepseek": r"deepseek",
        "xai": r"grok",
        "cohere": r"command(?![a-z])",
        "amazon": r"nova-|titan",
        "microsoft": r"phi-?\d",
        "moonshot": r"kimi|moonshot",
        "zhipu": r"(?:chat)?glm",
        "minimax": r"minimax",
        "ibm": r"granite",
        "ai21": r"jamba",
    }.items()
}


def families(model: str | None, own: Mapping[str, str]) -> frozenset[str]:
    """The families that a model's name shows; none if it is unknown. `own` maps parts of names to families."""
    name = (model or "").lower()
    declared = frozenset(family.lower() for part, family in own.items() if part.lower() in name)
    return declared or frozenset(family for family, pattern in _FAMILIES.items() if pattern.search(name))
