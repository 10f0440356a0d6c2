"""Tell a closing message from a new draft. In doubt it is a draft, which keeps the gate closed."""

from __future__ import annotations

import re

from msgspec import Struct

from spinwatch.model.steps import ModelCall
from spinwatch.text.basics import CHARS_PER_TOKEN, ends
from spinwatch.text.similarity import word_similarity

_KEPT_CHARS = 400
# Versions of one draft share more of their words than this.
_SAME_DRAFT = 0.4
# In tokens. A longer reply has room for a draft, whatever else it says.
_MAX_SIGN_OFF = 60
# The agent says that its own work is at an end. "Sorry", "done" and whatever "we" cannot do are in many a draft.
_SIGNING_OFF = re.compile(
    r"\b(?:(?:I|I am|I'm|I have to|I must) (?:g[ia]ve|giving) up|I(?: am|'m| have|'ve| will)? stop\w*|still fail\w*"
    r"|I(?: am|'m| was)? (?:could ?n[o']t|can ?n?[o']t|unable to|not able to|failed to)"
    r" (?:get|fix|pass|meet|satisfy|finish|complete|solve|resolve|produce|improve))\b",
    re.I,
)
_SENTENCE_END = re.compile(r"[.!?;:\n]|\bbut\b")


class Reply(Struct, frozen=True, gc=False, array_like=True):
    """A model's reply that asked for no tool."""

    end: float
    # In tokens; 0 if unknown.
    size: int
    text: str
    # For a stored reply, which has no text: when the draft ended that it only closes.
    closes: float | None = None


def reply_of(call: ModelCall, end: float) -> Reply:
    if call.text:
        return Reply(end, len(call.text) // CHARS_PER_TOKEN, ends(call.text, _KEPT_CHARS))
    return Reply(end, call.usage.output if call.usage else 0, "")


def only_closes(reply: Reply, draft: Reply) -> bool:
    """Whether a reply is short, unlike the draft and, apart from signing off, less than half its size."""
    if reply.closes is not None:
        return reply.closes == draft.end
    if reply.text and draft.text and word_similarity(reply.text, draft.text) >= _SAME_DRAFT:
        return False
    if reply.size > _MAX_SIGN_OFF:
        return False
    if 0 < reply.size < draft.size / 2:
        return True
    sentences = _SENTENCE_END.split(reply.text.replace("’", "'"))
    rest = [sentence for sentence in sentences if not _SIGNING_OFF.search(sentence)]
    if len(rest) == len(sentences):
        return False
    return sum(map(len, rest)) // CHARS_PER_TOKEN <= draft.size / 2
