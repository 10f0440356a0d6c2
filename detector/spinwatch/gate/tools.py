"""Whether an agent could have written a check: one coarse question for each tool that it used.

A tool could write files or run code unless it is known only to read. So a word that is missing from the list of
reading verbs costs its user one declaration, and admits nothing.
"""

from __future__ import annotations

import re
from functools import lru_cache

from spinwatch.model.steps import ToolCall
from spinwatch.settings import Settings
from spinwatch.text.basics import ends

_ARGUMENT_CHARS = 4_000
_FINAL_ANSWER = re.compile(r"final[_ -]?(?:answer|result|output|response)\w{0,40}|finish|submit(?:_answer)?", re.I)
_READING_VERB = re.compile(r"get|list|read|view|show|describe|find|search|look|lookup|fetch|retrieve|query|grep|glob")
# At a name's end, the others are nouns as often, as in `add_to_list`.
_LAST_READING_VERB = re.compile(r"get|read|find|search|lookup|fetch|retrieve|grep|glob")
# These outweigh a reading verb, as in `search_replace` and `find_or_create`.
_DOES_MORE = re.compile(
    r"and|or|then|write|edit|replace|patch|apply|save|create|update|append|run|exec\w*|eval|shell|bash|python|terminal"
)
_KEY_THAT_DOES_MORE = re.compile(
    r"""["'](?:code|contents?|dest\w{0,7}_?(?:path|file|dir)|(?:out|output|save|write)_?(?:path|file|dir|to|as)"""
    r"""|\w{0,20}(?:command|cmd|(?<!tran)script|patch|diff|replacement|exec)s?)["']\s?:""",
    re.I,
)


class Workspace:
    """What the runs of one conversation share: whatever one of them wrote is still there for the next."""

    __slots__ = ("may_be_written", "runs")

    def __init__(self) -> None:
        self.may_be_written = False
        self.runs = 0


@lru_cache(maxsize=512)
def is_final_answer(tool: str) -> bool:
    """Whether a tool only carries the agent's answer."""
    return _FINAL_ANSWER.fullmatch(tool) is not None


def is_declared_read_only(call: ToolCall, settings: Settings) -> bool:
    tool = settings.tools.get(call.name)
    return tool is not None and tool.read_only


def may_write(call: ToolCall, settings: Settings) -> bool:
    """Whether a tool could write files or run code, by its name and its arguments' keys."""
    if is_declared_read_only(call, settings) or is_final_answer(call.name):
        return False
    if not _is_named_for_reading(call.name):
        return True
    return _KEY_THAT_DOES_MORE.search(ends(call.arguments or "", _ARGUMENT_CHARS)) is not None


@lru_cache(maxsize=512)
def _is_named_for_reading(name: str) -> bool:
    """Whether its name begins or ends with a reading verb. A prefix such as `mcp__shop__` is no part of the name."""
    own_name = re.split(r"__|[./:]", name)[-1]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", own_name).lower())
    if not words or any(map(_DOES_MORE.fullmatch, words)):
        return False
    return bool(_READING_VERB.fullmatch(words[0]) or _LAST_READING_VERB.fullmatch(words[-1]))
