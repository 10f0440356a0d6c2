"""What is said to an agent in the user's role, and what it says itself."""

from __future__ import annotations

import re
from enum import Enum

from spinwatch.model.steps import ModelCall
from spinwatch.signals.repetition.features import ReplyFeatures
from spinwatch.signals.repetition.tally import Tally
from spinwatch.text.basics import CHARS_PER_TOKEN, ends
from spinwatch.text.masking import mask
from spinwatch.text.shingles import SeenShingles, repeated_share, shingles
from spinwatch.text.similarity import Similarity, identifiers, numbers, words

_SKETCH_BYTES = 2_048
_KEPT_CHARS = 400
_KEPT_REPLIES = 3
_EQUAL_SAMPLES = 5
# Shorter replies ("yes", a label) repeat in healthy work.
_MIN_REPLY_CHARS = 20
_DIGITS = re.compile(r"\d+")
_COUNT = re.compile(r"\b(\d{1,6}) ?(?:of|/|out of) ?(\d{1,6})\b")
# A long table repeats most of each row, but not this much.
_DEGENERATE_SHARE = 0.9
_DEGENERATE_SHINGLES = 300


class MessageKind(Enum):
    """What an incoming message is to the agent."""

    NONE = "none"
    NEW = "new"
    # An earlier one again.
    REPEATED = "repeated"
    # The one before with other numbers, such as a count of rounds.
    RENUMBERED = "renumbered"
    # Nothing but the agent's own words and those of the message before.
    ECHO = "echo"


class Messages:
    """One agent's memory of messages and of its own words. The public fields describe the latest model call."""

    __slots__ = (
        "_count",
        "_input",
        "_last_message",
        "_replies",
        "_requests",
        "_same_replies",
        "_seen",
        "afresh",
        "counted",
        "message",
        "message_share",
        "words_share",
    )

    def __init__(self) -> None:
        self.message = MessageKind.NONE
        self.message_share = 0.0
        self.words_share = 0.0
        # Whether the words count off one more of a stated number.
        self.counted = False
        # Whether the call begins a history of its own, as each sample of one prompt does.
        self.afresh = False
        self._seen = SeenShingles(_SKETCH_BYTES)
        self._requests = Tally()
        self._last_message = ""
        # The latest replies that called no tool, the newest first.
        self._replies: tuple[str, ...] = ("",)
        self._count: tuple[int, str] | None = None
        self._input = 0
        # How many calls in a row gave the very same reply to a request that was made before.
        self._same_replies = 0

    @property
    def is_sample(self) -> bool:
        """Whether the call may be one of several samples of a prompt. Those do not stay the same to the letter."""
        return self.afresh and self._same_replies < _EQUAL_SAMPLES

    def knows(self, turn: int) -> bool:
        return turn in self._requests

    def hear(self, call: ModelCall, own_arguments: str) -> None:
        """Take in a call's input. `own_arguments` are what the agent last gave its tools."""
        self.afresh = self._starts_afresh(call)
        self.message = MessageKind.NONE
        self.message_share = 0.0
        if call.prompt.turn is None:
            return
        text = call.prompt.user_text or ""
        before = self._last_message
        reply = self._replies[0]
        self._last_message = ends(text, _KEPT_CHARS)
        compared = _compare(text, before, f"{reply} {own_arguments}")
        if self._requests.add(call.prompt.turn)[0] > 1:
            self.message = MessageKind.ECHO if compared is MessageKind.ECHO else MessageKind.REPEATED
        elif call.prompt.attachments is not None:
            self.message = MessageKind.NEW  # whatever its words, they are about something else
            return
        elif reply and text.endswith(reply[-_KEPT_CHARS // 3 :]):
            return  # one agent's reply, handed whole to the next
        else:
            self.message = compared
        self.message_share = self._seen.share(shingles(text)) if len(text) <= _KEPT_CHARS else 0.0
        if self.message is not MessageKind.NEW:
            self.message_share = 1.0

    def say(self, call: ModelCall, similarity: Similarity, threshold: float) -> ReplyFeatures | None:
        """Take in a call's reply. Returns None if it has no words."""
        self.words_share = 0.0
        self.counted = False
        if not call.text:
            return None
        hashes = shingles(call.text)
        self.words_share = share = self._seen.share(hashes)
        text = ends(call.text, _KEPT_CHARS)
        self._count_off(text)
        if (
            len(hashes) >= _DEGENERATE_SHINGLES
            and call.finish_reason != "stop"
            and repeated_share(hashes) >= _DEGENERATE_SHARE
        ):
            return ReplyFeatures(degenerate=True)
        if call.requests_tools:
            return ReplyFeatures(message=self.message_share, words=share)
        replies = self._replies
        is_same = self.message is MessageKind.REPEATED and text == replies[0]
        self._same_replies = self._same_replies + 1 if is_same else 0
        self._replies = (text, *replies[: _KEPT_REPLIES - 1])
        if share < 1 and self.message is not MessageKind.ECHO and _names_something_new(text, replies[0]):
            return ReplyFeatures(new_shingles=len(hashes))
        likeness = max(similarity(text, earlier) for earlier in replies)
        if len(text) < _MIN_REPLY_CHARS:
            return ReplyFeatures(message=self.message_share)
        share = 1.0 if likeness >= threshold else share
        return ReplyFeatures(
            message=self.message_share, words=share, likeness=likeness, new_shingles=round(len(hashes) * (1 - share))
        )

    def _count_off(self, text: str) -> None:
        count = _COUNT.search(text) if "/" in text or " of " in text else None
        self.counted = count is not None and self._count == (int(count[1]) - 1, count[2])
        self._count = None if count is None else (int(count[1]), count[2])

    def _starts_afresh(self, call: ModelCall) -> bool:
        before = self._input
        self._input = call.usage.input if call.usage else call.prompt.characters // CHARS_PER_TOKEN
        if call.prompt.has_history:
            return False
        if call.prompt.turn is None:
            return self._input < before
        # Some senders record only the new messages. A history that goes on has grown by the last reply.
        return self._input - before <= len(self._replies[0]) // (2 * CHARS_PER_TOKEN)


def _compare(text: str, before: str, own_words: str) -> MessageKind:
    """Equal texts that are different messages differ in their instructions."""
    if len(text) > _KEPT_CHARS or text == before:
        return MessageKind.NEW
    if _DIGITS.sub("", text) == _DIGITS.sub("", before):
        return MessageKind.REPEATED if mask(text) == mask(before) else MessageKind.RENUMBERED
    said = words(text)
    own = words(own_words)
    return MessageKind.ECHO if said & own and said <= own | words(before) else MessageKind.NEW


def _names_something_new(text: str, before: str) -> bool:
    """However alike two replies read, one with another number, path or id is about something else."""
    return not (numbers(text) <= numbers(before) and identifiers(text) <= identifiers(before))
