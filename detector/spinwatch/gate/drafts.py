"""Tell a closing message from a new draft. In doubt it is a draft, which keeps the gate closed."""

from __future__ import annotations

import re

from spinwatch.model.gate import Reply
from spinwatch.model.steps import ModelCall
from spinwatch.text.basics import CHARS_PER_TOKEN, ends

_KEPT_CHARS = 400
# In tokens. A longer reply has room for a draft, whatever else it says.
_MAX_SIGN_OFF = 60
# The agent says that its own work is at an end. "Sorry", "done" and whatever "we" cannot do are in many a draft.
_SIGNING_OFF = re.compile(
    r"(?:(?:and|so) )?(?:"
    r"(?:I|I am|I'm|I have to|I must) (?:g[ia]ve|giving) up(?: here| now)?"
    r"|(?:I(?: am|'m| have|'ve| will)?|have|am) stop(?:ped|ping)?(?: here| now)?"
    r"|(?:it|(?:the )?(?:tests?|checks?|build))(?: is| are)? still fail(?:s|ing)?"
    r"|I(?: am|'m| was)? (?:could ?n[o']t|can ?n?[o']t|unable to|not able to|failed to)"
    r" (?:get|fix|pass|meet|satisfy|finish|complete|solve|resolve|produce|improve)(?: [a-z']+){0,5})",
    re.I,
)
_APOLOGY = re.compile(r"(?:I am |I'm )?sorry|(?:my )?apologies|unfortunately", re.I)
_CLAUSE_END = re.compile(r"[.!?;:,\n]|\bbut\b|(?=\b(?:and|so) )")


def reply_of(call: ModelCall, end: float) -> Reply:
    if call.text:
        return Reply(end, len(call.text) // CHARS_PER_TOKEN, ends(call.text, _KEPT_CHARS))
    return Reply(end, call.usage.output if call.usage else 0, "")


def only_closes(reply: Reply, draft: Reply) -> bool:
    """Whether a reply says that the agent gives up, and nothing else. However short, any other may correct a draft."""
    if reply.closes is not None:
        return reply.closes == draft.end
    if reply.size > _MAX_SIGN_OFF:
        return False
    clauses = (clause.strip() for clause in _CLAUSE_END.split(reply.text.replace("’", "'")))
    statements = [clause for clause in clauses if clause and not _APOLOGY.fullmatch(clause)]
    return bool(statements) and all(map(_SIGNING_OFF.fullmatch, statements))
