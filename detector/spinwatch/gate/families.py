"""Which family a model belongs to. Models of one family share training data, and so blind spots."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

# By maker, not by host or generation. Each pattern starts a word, and a common word needs its version beside it.
_MODELS = {
    "openai": (
        r"(?:chat)?gpt[-_ ]?(?:[3-9](?!all)|oss|image|realtime|audio)",  # not GPTQ, GPT-J or GPT4All
        r"chatgpt",
        r"(?:^|(?<=openai[-._])|(?<=^ft:))o[1-9](?![a-z0-9])",  # not an id that holds "o3"
        r"codex(?![a-z])",
        r"davinci-\d",
    ),
    "anthropic": (r"claude(?![a-z])", r"(?:sonnet|opus|haiku)[-_ ]?\d"),  # not opus-mt
    "google": (r"gemini(?![a-z])", r"(?:code|med|pali)?gemma(?![a-z])", r"palm-?2", r"(?:chat|text)-bison"),
    "meta": (r"(?:code|meta)?llama(?![a-z]|[-_. ]?(?:cpp|server|index|stack|swap))",),  # not the programs that serve
    "mistral": (r"(?:mi[sx]|minis|codes|devs|magis|pix)tral",),
    "alibaba": (r"(?:code)?qwen", r"qwq(?![a-z])"),
    "deepseek": (r"deepseek",),
    "xai": (r"grok(?![a-z])",),
    "cohere": (r"command-(?:r|a|light|text|nightly)(?![a-z])", r"^(?:cohere\.)?command$"),
    "amazon": (r"nova-(?:\d|micro|lite|pro|premier|sonic)", r"titan-(?:text|tg1)"),
    "microsoft": (r"phi-?\d(?![a-z0-9])",),
    "moonshot": (r"kimi(?![a-z])", r"moonshot-v\d"),
    "zhipu": (r"(?:chat)?glm-?z?\d",),
    "minimax": (r"minimax(?![a-z])",),
    "ibm": (r"granite[-:]?(?:\d|code)",),
    "ai21": (r"jamba(?![a-z])",),
}
_PATTERNS = {family: re.compile(rf"(?<![a-z0-9])(?:{'|'.join(names)})") for family, names in _MODELS.items()}
# What people call a family, where that is no model's full name.
_ALIASES = {
    "gpt": "openai",
    "phi": "microsoft",
    "glm": "zhipu",
    "nova": "amazon",
    "titan": "amazon",
    "granite": "ibm",
    "palm": "google",
}
# Every DeepSeek-R1 but the largest is another maker's model, trained on its answers. The 8b has been both.
_R1 = re.compile(r"deepseek[-_.]?r1")
_R1_ITSELF = re.compile(r"671b|deepseek(?:-ai)?/deepseek-r1(?:-0528)?$|deepseek\.r1")
_R1_BASES = {"1.5": {"alibaba"}, "7": {"alibaba"}, "14": {"alibaba"}, "32": {"alibaba"}, "70": {"meta"}}
_SIZE = re.compile(r"(?<![\d.])(\d+(?:\.\d)?)b(?![a-z])")


def families(model: str | None, declared: Mapping[str, str], own: Collection[str] = ()) -> frozenset[str]:
    """The families that a model belongs to; none if any of them is unknown.

    `declared` maps parts of names to families, and `own` holds the families that only the user knows.
    """
    name = (model or "").lower()
    said = [family_named(family, own) for part, family in declared.items() if part and part.lower() in name]
    if not all(said):
        return frozenset()
    return _shown_by(name).union(*said)


def family_named(name: str, own: Collection[str] = ()) -> frozenset[str]:
    """What a declaration means. A misspelt family would differ from every judge's, so it means nothing."""
    word = name.strip().lower()
    if word in _PATTERNS or word in (each.strip().lower() for each in own):
        return frozenset({word})
    if word in _ALIASES:
        return frozenset({_ALIASES[word]})
    return _shown_by(word)


@lru_cache(maxsize=256)
def _shown_by(name: str) -> frozenset[str]:
    # What stands before a slash names a host or an uploader.
    model = name.rpartition("/")[2]
    found = {family for family, pattern in _PATTERNS.items() if pattern.search(model)}
    if len(found) == 1 and _R1.search(model) and not _R1_ITSELF.search(name):
        size = _SIZE.search(model)
        found |= _R1_BASES.get(size[1] if size else "", {"alibaba", "meta"})
    if len(found) == 1 and "distill" in model:
        return frozenset()  # it has a teacher and a base, and names only one of them
    return frozenset(found)
