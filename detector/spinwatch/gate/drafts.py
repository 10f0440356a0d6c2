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
_SIGNING_OFF = re.compile(
    r"\b(?:sorry|unable|could ?n[o']t|can ?n?[o']t|g[ia]ve up|giving up|stopping"
    r"|done|finished|still fail\w*|let me know)\b",
    re.I,
)


class Reply(Struct, frozen=True, order=True, gc=False):
    """A model's reply that asked for no tool."""

    end: float
    # In tokens; 0 if unknown.
    size: int
    text: str


def reply_of(call: ModelCall, end: float) -> Reply:
    if call.text:
        return Reply(end, len(call.text) // CHARS_PER_TOKEN, ends(call.text, _KEPT_CHARS))
    return Reply(end, call.usage.output if call.usage else 0, "")


def only_closes(reply: Reply, draft: Reply) -> bool:
    if reply.text and draft.text and word_similarity(reply.text, draft.text) >= _SAME_DRAFT:
        return False
    return 0 < reply.size < draft.size / 2 or _SIGNING_OFF.search(reply.text) is not None
