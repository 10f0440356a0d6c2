"""Which family a model belongs to. Models of one family share training data, and so blind spots."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

# By maker, not by host or generation. Each pattern starts a word. These name a model wherever they stand.
_MODELS = {
    "openai": (
        r"(?:chat)?gpt[-_ ]?(?:[3-9](?!all)|oss|image|realtime|audio)",  # not GPTQ, GPT-J or GPT4All
        r"(?:^|(?<=openai[-._])|(?<=^ft:))o[1-9](?=$|[:@]|[-_](?:mini|pro|preview|deep|high|low|20\d\d))",  # not an id
        r"davinci-\d",
    ),
    "anthropic": (r"(?:sonnet|opus|haiku)[-_ ]?\d",),  # not opus-mt
    "google": (r"palm-?2", r"(?:chat|text)-bison"),
    "cohere": (r"command-(?:r|a|light|text|nightly)(?![a-z])", r"^(?:cohere\.)?command$"),
    "amazon": (r"nova-(?:\d|micro|lite|pro|premier|sonic)", r"titan-(?:text|tg1)"),
    "microsoft": (r"phi-?\d(?![a-z0-9])",),
    "moonshot": (r"moonshot-v\d",),
    "zhipu": (r"(?:chat)?glm-?z?\d",),
    "ibm": (r"granite[-:]?(?:\d|code)",),
}
# These are also names of people, products and programs. So each needs a version or a tier after it, or stands alone.
_BRANDS = {
    "openai": r"chatgpt|codex",
    "anthropic": r"claude",
    "google": r"gemini|(?:code|med|pali)?gemma",
    "meta": r"(?:code|meta)?llama(?![-_. ]?(?:cpp|server|index|stack|swap|factory))",
    "mistral": r"(?:mi[sx]|minis|codes|devs|magis|pix)tral",
    "alibaba": r"(?:code)?qwen|qwq",
    "deepseek": r"deepseek",
    "xai": r"grok",
    "moonshot": r"kimi",
    "minimax": r"minimax",
    "ai21": r"jamba",
}
_TIERS = (
    "sonnet|opus|haiku|instant|pro|flash|ultra|nano|exp|live|mini|tiny|small|medium|large|nemo|saba|max|plus|turbo|long"
    "|chat|instruct|coder|code-fast|reasoner|math|guard|vl|vision|omni|text|llm|beta|dev|thinking|latest"
)
_VERSION = rf"[-_. ]?[kmrv]?\d|[-_. ](?:{_TIERS})(?![a-z])"
_SURE = {family: re.compile(rf"(?<![a-z0-9])(?:{'|'.join(names)})") for family, names in _MODELS.items()}
_MENTIONS = {family: re.compile(rf"(?<![a-z0-9])(?:{names})(?![a-z])") for family, names in _BRANDS.items()}
_ANY_BRAND = "|".join(_BRANDS.values())
_BRAND_OF_A_MODEL = re.compile(rf"^(?:{_ANY_BRAND})(?:$|[:@])|(?<![a-z0-9])(?:{_ANY_BRAND})(?:{_VERSION})")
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
_R1 = re.compile(r"deepseek[-_.: ]?r1")
_R1_ITSELF = re.compile(r"671b|deepseek(?:-ai)?/deepseek-r1(?:-0528)?$|deepseek\.r1")
_R1_BASES = {"1.5": {"alibaba"}, "7": {"alibaba"}, "14": {"alibaba"}, "32": {"alibaba"}, "70": {"meta"}}
_SIZE = re.compile(r"(?<![\d.])(\d+(?:\.\d)?)b(?![a-z])")
# Other models whose names do not show their base.
_BASES = {
    re.compile(r"kimi-dev"): "alibaba",
    re.compile(r"alpaca|vicuna"): "meta",
}
# These makers publish no weights but those of gpt-oss and Gemma. A model with a size and their name imitates theirs.
_CLOSED = frozenset({"openai", "anthropic", "google"})
_SIZED_BY_ITS_MAKER = re.compile(r"gpt[-_ ]?oss|gemma|flash-8b")


def families(model: str | None, declared: Mapping[str, str], own: Collection[str] = ()) -> frozenset[str]:
    """The families that a model belongs to; none if any of them is unknown.

    `declared` maps parts of names to families, and `own` holds the families that only the user knows.
    """
    name = (model or "").lower()
    said = [family_named(family, own) for part, family in declared.items() if part and part.lower() in name]
    if not said:
        return _shown_by(name)
    if not all(said):
        return frozenset()
    return _suggested_by(name).union(*said)


def family_named(name: str, own: Collection[str] = ()) -> frozenset[str]:
    """What a declaration means. A misspelt family would differ from every judge's, so it means nothing."""
    word = name.strip().lower()
    if word in _MODELS or word in _BRANDS:
        return frozenset({word})
    if word in _ALIASES:
        return frozenset({_ALIASES[word]})
    if word in (each.strip().lower() for each in own):
        return _suggested_by(word) | {word}
    return _shown_by(word)


@lru_cache(maxsize=256)
def _shown_by(name: str) -> frozenset[str]:
    """All that a name suggests, if it is surely a model's and hides no base."""
    model = _last_part(name)
    if not (_BRAND_OF_A_MODEL.search(model) or any(pattern.search(model) for pattern in _SURE.values())):
        return frozenset()
    found = _suggested_by(name)
    names_only_its_teacher = found <= _CLOSED and _SIZE.search(model) and not _SIZED_BY_ITS_MAKER.search(model)
    names_one_of_two = len(found) == 1 and "distil" in model
    return frozenset() if names_only_its_teacher or names_one_of_two else found


def _suggested_by(name: str) -> frozenset[str]:
    """A family too many only keeps a judge out, so any mention counts here."""
    model = _last_part(name)
    found = {family for family, pattern in (*_SURE.items(), *_MENTIONS.items()) if pattern.search(model)}
    if len(found) == 1 and _R1.search(model) and not _R1_ITSELF.search(name):
        size = _SIZE.search(model)
        found |= _R1_BASES.get(size[1] if size else "", {"alibaba", "meta"})
    found |= {base for pattern, base in _BASES.items() if pattern.search(model)}
    return frozenset(found)


def _last_part(name: str) -> str:
    """What stands before a slash names a host, an uploader or a folder."""
    return name.replace("\\", "/").rpartition("/")[2].strip()
